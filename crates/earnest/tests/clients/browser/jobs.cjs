// A person quotes for jobs, does one, and looks at the earnings and at the Workers that are online.

const assert = require("node:assert/strict");
const fs = require("node:fs/promises");
const { backstage, given, inspect, open, run } = require("./harness.cjs");

const PHONE = { width: 390, height: 844 };

const jobRow = (page, text) => page.locator(".row", { hasText: text });
const stands = (page, stage) => page.locator(".standing").getByText(stage, { exact: true }).waitFor();

async function openQuote(page, text) {
  await page.go("Jobs");
  await jobRow(page, text).getByRole("button", { name: "Quote" }).click();
}

async function save(page, name) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name }).click()]);
  return { name: download.suggestedFilename(), text: await fs.readFile(await download.path(), "utf8") };
}

/** Neither the text nor anything around it cuts it off on a phone. */
async function isWhole(page, text) {
  await page.setViewportSize(PHONE);
  const isCut = (element) => [element, element.parentElement].some((box) => box.scrollHeight > box.clientHeight + 4);
  const shown = page.front.getByText(text);
  await shown.first().waitFor();
  assert.equal(await shown.last().evaluate(isCut), false);
}

async function readTheList(page) {
  await page.go("Jobs");
  await jobRow(page, "Water my plants").getByText("Your own").waitFor();
  assert.equal(await jobRow(page, "Water my plants").getByRole("button").count(), 0);
  await isWhole(page, given.task);
  await inspect(page, "jobs");

  const error = { code: "no_relay", message: "no relay could be read" };
  await page.route("**/api/v1/jobs", (route) => route.fulfill({ status: 502, json: { error } }));
  await page.push("Refresh");
  await page.see("This may be out of date");
  await inspect(page, "jobs-out-of-date");
  await page.unroute("**/api/v1/jobs");
  await page.getByText("This may be out of date").waitFor({ state: "detached" });
}

async function quoteInVain(page) {
  await openQuote(page, "The harbour at noon");
  await page.enter("Your price", "80");
  for (const text of ["camera that signs", "expect 60 minutes", "judges whether the photo", "You get 80 sats"]) {
    await page.see(text);
  }
  await inspect(page, "quote-photo");
  await page.push("Send the quote");
  await page.see("it ends by itself");
  await inspect(page, "quoted");
  await backstage("withdraw the photo");
  await stands(page, "Withdrawn");
  await page.see("The Requester withdrew the job");

  await openQuote(page, "Wave");
  await page.push("Send the quote");
  await page.push("Withdraw your quote");
  await page.push("Withdraw it");
  await page.see("You withdrew your quote");
  await page.go("Jobs");
  await jobRow(page, "Wave").getByText("Withdrawn").waitFor();
}

async function doTheTask(page) {
  await openQuote(page, given.task);
  await isWhole(page, given.task);
  await page.push("Send the quote");
  await page.getByRole("heading", { name: "You are hired" }).waitFor();
  await isWhole(page, given.task);
  await page.getByLabel("Files").setInputFiles([
    { name: "Report.docx", mimeType: "application/octet-stream", buffer: Buffer.from("At six") },
    { name: "Timetable.png", mimeType: "image/png", buffer: Buffer.from(given.pixel, "hex") },
  ]);
  await page.enter("Note", "It is <b>12 euros</b>.");
  await page.push("Check and hand in");
  await page.see("What you handed in");
  await backstage("approve the task");
  await stands(page, "Paid");
  await page.see("It is <b>12 euros</b>.");
  await page.waitForFunction(() => document.querySelector(".file img")?.naturalWidth === 1);
  assert.deepEqual(await save(page, /Report\.docx/), { name: "Report.docx", text: "At six" });
  await inspect(page, "handed-in");
}

async function lookAround(page) {
  await page.go("Jobs");
  await page.go("Your earnings");
  await page.locator(".stat", { hasText: "In all" }).getByText("120 sats").waitFor();
  await jobRow(page, "/price").getByText("Connected to localhost").waitFor();
  await jobRow(page, given.task).getByText("100 sats").waitFor();
  assert.equal((await save(page, "Download as CSV")).text.trim().split("\n").length, 3);
  await inspect(page, "earnings");

  await page.go("Jobs");
  await page.go("Workers online");
  await jobRow(page, "Germany (DE)").getByText("Asks the whole bid").waitFor();
  await inspect(page, "workers");
}

run(async () => {
  const page = await open(given.link);
  await readTheList(page);
  await quoteInVain(page);
  await doTheTask(page);
  await lookAround(page);
});
