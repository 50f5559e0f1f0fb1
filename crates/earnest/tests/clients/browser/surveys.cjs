// Surveys of the sandbox's shop, by Workers in Germany and Japan.

const assert = require("node:assert/strict");
const fs = require("node:fs/promises");
const { backstage, given, inspect, open, run } = require("./harness.cjs");

const item = (name) => `${given.site}shop/${name}`;
const line = (user, name) => user.locator("tbody tr", { hasText: `/shop/${name}` });
const show = (user, label) => user.getByLabel("Show").selectOption({ label });
const hasLines = (user, count) =>
  user.waitForFunction((n) => document.querySelectorAll("tbody tr").length === n, count);

async function saved(user, button) {
  const [download] = await Promise.all([user.waitForEvent("download"), user.push(button)]);
  return download.path();
}

async function fillInTheForm(user) {
  await user.go("Surveys");
  await user.see("No surveys yet");
  await inspect(user, "surveys-empty");
  await user.go("New survey");
  await user.enter("Addresses", `${item("sencha")}\nhttp://shop.example.com/tea`);
  await user.enter("Bid for each page", "5");
  await user.getByText("Trusted").first().waitFor();
  await user.push("See the cost");
  await user.locator(".field", { hasText: "Addresses" }).getByText("line 2").waitFor();
  await inspect(user, "survey-bad-list");

  await user.getByLabel("Or a file").setInputFiles(given.list);
  await user.enter("Fetched from", "DE, JP");
  await user.enter("Values to pick", "price=css:.price\nstock=css:.stock");
  await user.enter(/^Name/, "Tea prices");
  // Without this, the survey would wait only 25 seconds for the Worker in Japan.
  await user.getByText("Workers and time").click();
  await user.enter("Minutes allowed", "5");
  // What was typed and chosen outlasts a visit to another page.
  await user.go("Wallet");
  await user.goBack();
  await user.push("Try the first page");
  await Promise.all([user.see("The list has 5 pages"), user.see("$12.50")]);
  await inspect(user, "survey-form");
  await user.push("See the cost");
  await user.see("5 pages from Germany and Japan");
  await inspect(user, "survey-cost");
  const most = await user.locator("dialog .amount").innerText();
  await user.push("Start the survey");
  await user.locator(".stat", { hasText: "Cost limit" }).getByText(most).waitFor();
}

async function readTheTable(user) {
  await Promise.all([user.see("5 of 10 answers done"), line(user, "matcha").getByText("$31.00").waitFor()]);
  assert.equal(await user.getByText("Waiting").count(), 5);
  await inspect(user, "survey-running");
  await backstage("start the Worker in Japan");
  await user.getByText("Finished", { exact: true }).waitFor();
  await user.getByText("Waiting").first().waitFor({ state: "detached" });
  await hasLines(user, 5);
  assert.deepEqual(await line(user, "matcha").locator("mark").allInnerTexts(), ["≠ $31.00", "≠ $19.00"]);
  assert.equal(await user.locator("mark").count(), 6);
  await user.locator(".stat", { hasText: "Workers 45" }).waitFor();
  await user.locator(".card", { hasText: "Why some failed" }).getByText("451").waitFor();
  await inspect(user, "survey");

  await line(user, "matcha").getByRole("button", { name: "Proof" }).last().click();
  await user.see("Japan, AS2516");
  await inspect(user, "survey-proof");
  const proof = await backstage("verify", { file: await saved(user, "Download the proof"), url: item("matcha") });
  assert.match(proof.body, /\$19\.00/);
  await user.push("Close");
  const table = await backstage("read the table", await saved(user, "Download CSV"));
  assert.deepEqual(table.slice(2, 4), ["Grüner Tee DE $31.00", "Grüner Tee JP $19.00"]);
  assert.match(await fs.readFile(await saved(user, "Download report"), "utf8"), /What 5 pages answered from 2 places/);

  await show(user, "With a failure");
  await hasLines(user, 1);
  await user.push("Details");
  await inspect(user, "survey-failure");
  await user.push("Close");
}

async function pageThroughALongOne(user) {
  await backstage("lengthen", user.url().match(/surveys\/(\w+)/)[1]);
  await user.reload();
  await hasLines(user, 1);
  await show(user, "Different between places");
  // The teapot is now the last of 10,000 pages.
  await Promise.all([line(user, "teapot").waitFor(), hasLines(user, 2)]);
  await show(user, "All pages");
  await user.see("Pages 1 to 50 of 10,000");
  await user.push("Next");
  await user.see("Pages 51 to 100 of 10,000");
  await user.enter("Go to page", "9998");
  await user.keyboard.press("Enter");
  await hasLines(user, 3);
  await inspect(user, "survey-long");
  await user.push("Previous");
  await user.see("Pages 9,948 to 9,997 of 10,000");
}

async function repeatAndStop(user) {
  await user.go("Surveys");
  await user.go("New survey");
  assert.equal(await user.getByLabel("Bid for each page").inputValue(), "");
  await user.enter("Addresses", `${given.site}shop`);
  await user.enter("Bid for each page", "5");
  // The form offers no period that a test could wait for.
  await user.getByLabel(/^Repeat/).evaluate((periods) => periods.add(new Option("Soon", "3")));
  await user.getByLabel(/^Repeat/).selectOption("3");
  await user.getByText("Trusted").first().waitFor();
  await user.push("See the cost");
  await user.locator(".field", { hasText: "Budget" }).getByText("repeats needs a budget").waitFor();
  await user.enter(/^Budget/, "25");
  await user.push("See the cost");
  await user.see("A round costs at most");
  await user.push("Start the survey");
  await user.see("left of the budget of 25");
  await user.push("Raise the budget");
  await user.enter(/^New budget/, "5000");
  await inspect(user, "survey-budget");
  await user.push("Go on");
  await user.see("Changed: content");
  await user.push("Stop");
  await user.push("Stop for good");
  await user.getByText("Stopped", { exact: true }).waitFor();
  await inspect(user, "survey-rounds");
  await user.enter(/^Round/, "1");
  await user.keyboard.press("Enter");
  await user.locator("tbody:not(:has(.badge))").getByText("Proof").waitFor();
  assert.match(user.url(), /round=1$/);
  await user.go("Surveys");
  await user.locator("a.row", { hasText: "Stopped" }).getByText("every 3 seconds").waitFor();
  await inspect(user, "surveys");
}

async function fitTheTabs(user) {
  for (const width of [320, 770, 1000]) {
    await user.setViewportSize({ width, height: 800 });
    const fits = () =>
      document.documentElement.scrollWidth <= innerWidth &&
      [...document.querySelectorAll("nav a")].every((tab) => tab.offsetHeight < 60);
    assert.ok(await user.evaluate(fits), `the tabs do not fit into ${width}`);
  }
}

run(async () => {
  const user = await open(given.link);
  await fillInTheForm(user);
  await readTheTable(user);
  await pageThroughALongOne(user);
  await repeatAndStop(user);
  await fitTheTabs(user);
});
