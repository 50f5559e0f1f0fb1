// The form that posts a bounty, and the page of Oracles.

const assert = require("node:assert/strict");
const { backstage, given, inspect, open, run } = require("./harness.cjs");

const earnest = (...words) => backstage("earnest", words);
const cost = (user, text) => user.locator(".cost").getByText(text).first().waitFor();
const fault = (user, name, text) => user.locator(`[name=${name}] + .fault`).getByText(text).waitFor();
const unfold = (user, title) => user.locator("details:not([open]) > summary", { hasText: title }).click();

async function trustAnOracle(user) {
  await user.go("Bounties");
  await user.go("Post a bounty");
  await user.enter("Bid in sats", "100");
  await cost(user, "Choose an Oracle");
  await inspect(user, "posting-new");
  await user.go("Trust one for good");
  await user.see("You trust no Oracle yet");
  await user.see(/3% fee · judges pages, photos and tasks · tells countries and networks/);
  await user.enter("Its key", "npub1mistyped");
  await user.push("Trust this key");
  await fault(user, "oracles", "mistyped");
  await user.enter("Its key", given.other);
  await user.push("Trust this key");
  await user.see("No announcement of it has been seen");
  await inspect(user, "posting-oracles");
  await user.push("Drop");
  await user.see("You trust no Oracle yet");
  await user.push("Trust");
  await inspect(user, "posting-trust");
  await user.push("Trust it");
  await user.see("No other Oracle has been found");
  assert.deepEqual((await earnest("oracles")).trusted, [given.oracle]);
  await user.go("Post a bounty");
}

async function followTheHome(user) {
  await cost(user, "106 sats");
  await cost(user, "100 for the Worker, 3 for Oracles, 3 for the mint");
  await cost(user, "Up to 10 sats lost in fees");
  // One that announces no fee counts with the most that is allowed.
  await earnest("oracles", "trust", given.other);
  await cost(user, "113 sats");
  await earnest("oracles", "untrust", given.other);
  await cost(user, "106 sats");

  await user.enter("Address", `${given.site}shop`);
  await user.enter("Bid in sats", "990");
  await user.push("Post the bounty");
  await fault(user, "bid", "the largest bid that would do is 96");
  await user.getByRole("button", { name: /^Bid 96\d sats$/ }).waitFor();
  await inspect(user, "posting-short");
  await earnest("wallet", "topup", "500");
  await cost(user, "where you have 1,500 sats");
  await user.locator(".fault").waitFor({ state: "detached" });
  await user.locator("option", { hasText: "1,500 sats" }).waitFor({ state: "attached" });
  await user.enter("Bid in sats", "9000");
  await user.getByRole("button", { name: /^Bid 1,45\d sats$/ }).click();
  await user.locator(".cost .note").waitFor({ state: "detached" });
  await user.enter("Bid in sats", "100");
}

async function demandAUnit(user) {
  await user.getByRole("radio", { name: "A photo" }).check();
  await cost(user, "Up to 6 sats lost in fees");
  await user.enter("What the photo is to show", "The harbour");
  await user.enter("Near", "53.54, 9.98");
  await user.push("Post the bounty");
  await fault(user, "within", "how far");
  await user.getByRole("textbox", { name: "Within" }).fill("1");
  await user.push("Post the bounty");
  await fault(user, "within", "with its unit");
  await inspect(user, "posting-photo");
  await user.getByRole("radio", { name: "A page" }).check();
}

async function tryThePage(user) {
  await user.enter("Values to pick", "price=json:a[");
  await user.push("Try it from here");
  await fault(user, "pick", "should read like");
  await user.enter("Address", `${given.site}redirect/301?to=/shop`);
  await user.enter("Values to pick", "price=css:.price");
  await unfold(user, "Redirects");
  await user.getByLabel("Follow no redirect").check();
  await user.push("Try it from here");
  await user.see(/The bounty would fail: .*301/);
  await user.getByLabel("Follow no redirect").uncheck();
  await user.see("The form has changed since this try");
  await user.push("Try it from here");
  await user.see("It would be approved");
  assert.equal(await user.locator(".values dd").innerText(), "12.50 €");

  await user.enter("Fetched from", "fr");
  await user.see("No Worker of your Oracles is listed as online there");
  await user.push("Germany (1)");
  await user.see("1 Worker online there, for bids from 5 sats. None is listed in FR.");
  for (const title of ["Pay only if", "Workers and time", "Mint, fees"]) await unfold(user, title);
  await inspect(user, "posting-unfolded");
}

async function postTheDraft(user) {
  await user.enter("Login headers", "Cookie: hunter2");
  await user.getByRole("spinbutton", { name: "Tries" }).fill("2");
  await user.reload();
  await cost(user, "If it takes all 2 tries");
  assert.equal(await user.locator("[name=from]").inputValue(), "FR, DE");
  assert.doesNotMatch(await user.evaluate(() => JSON.stringify({ ...sessionStorage })), /hunter2/);
  await user.push("Post the bounty");
  await user.waitForURL(/bounties\/[0-9a-f]{64}$/);
  await user.locator(".values").getByText("12.50 €").waitFor();
  assert.equal((await earnest("bounty", "show", user.url().slice(-64))).cost.total, 106);
  await user.go("Bounties");
  await user.go("Post a bounty");
  assert.equal(await user.locator("[name=url]").inputValue(), "");
}

async function loseTheSession(user) {
  await user.getByText("Trusted").first().waitFor();
  const endSession = () =>
    fetch("/api/v1/sign-out", { method: "POST", headers: { authorization: `Bearer ${localStorage.session}` } });
  await user.evaluate(endSession);
  await user.locator("fieldset", { hasText: "Oracles" }).getByText("not signed in any more").first().waitFor();
  assert.ok(await user.locator("[name=trusted_oracle]").first().isChecked());
}

run(async () => {
  const user = await open(given.link);
  for (const step of [trustAnOracle, followTheHome, demandAUnit, tryThePage, postTheDraft, loseTheSession])
    await step(user);
});
