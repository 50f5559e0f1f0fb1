// The list of bounties and a bounty's page. Nothing is reloaded: an open page has to keep up by itself.

const assert = require("node:assert/strict");
const fs = require("node:fs/promises");
const { backstage, given, inspect, open, run } = require("./harness.cjs");

const LONG_TASK = "Walk to the north pier, count the swans that are on the water, and say which of them have a ring on";

/** Opens a user's link, and then a bounty's page. */
async function openBounty(link, id) {
  const page = await open(link);
  await page.see("Spendable");
  await show(page, id);
  return page;
}

const show = (page, id) => page.evaluate((id) => location.assign(`#/bounties/${id}`), id);

const stands = (page, badge) => page.locator(".standing .badge").getByText(badge, { exact: true }).waitFor();

/** Inspects a page, which has to be free of the protocol's own words. */
async function look(page, name) {
  await inspect(page, name);
  assert.doesNotMatch(await page.locator("main").innerText(), /locktime|releas/i);
}

async function assertWholeOnAPhone(page) {
  await page.setViewportSize({ width: 320, height: 700 });
  const title = page.getByRole("heading", { name: LONG_TASK });
  const isCut = (heading) => [...heading.children].some((part) => part.scrollHeight > part.clientHeight + 8);
  assert.equal(await title.evaluate(isCut), false);
}

async function saved(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.push(button)]);
  return fs.readFile(await download.path());
}

async function task() {
  await backstage("have the relays refuse", true);
  const id = await backstage("post", { task: LONG_TASK });
  const user = await openBounty(given.requester, id);
  await stands(user, "Not yet sent");
  await backstage("have the relays refuse", false);
  await look(user, "bounty-unsent");
  await stands(user, "Open");
  await user.see("Open until");

  await backstage("hire", id);
  const worker = await openBounty(given.worker, id);
  await worker.enter("Note", "Four, one with a ring");
  await assertWholeOnAPhone(worker);
  await worker.go("Bounties");
  await worker.see("Waiting for you");
  await look(worker, "bounties-waiting");
  await worker.locator("a.row").click();
  assert.equal(await worker.getByLabel("Note").inputValue(), "Four, one with a ring");
  await look(worker, "bounty-hired");
  await worker.push("Check and hand in");

  const judge = await openBounty(given.judge, id);
  await judge.see("Your verdict");
  await assertWholeOnAPhone(judge);
  await backstage("stop the Oracle");
  await judge.push("Approve");
  await judge.see("the Worker gets 150 sats");
  await judge.push("Approve it");
  await Promise.all([stands(judge, "Not yet sent"), judge.see("Your Oracle is not running")]);
  await look(judge, "verdict-unsent");
  await backstage("start the Oracle");
  await Promise.all([stands(judge, "Approved"), stands(user, "Paid"), stands(worker, "Paid")]);
  await judge.see("Four, one with a ring");

  await user.see("150 sats paid");
  await user.see("of a bid of 200 sats");
  await look(user, "bounty-paid");
  await user.go("Bounties");
  await user.locator("a.row", { hasText: /150 sats paid.*with fees/ }).waitFor();
}

async function pageAndQuorum() {
  await backstage("start a Worker");
  const url = `${given.site}redirect/301?to=/shop`;
  const user = await openBounty(
    given.requester,
    await backstage("post", { url, private: true, pick: ["title=css:h1"] }),
  );
  await stands(user, "Paid");
  await user.getByRole("heading", { name: url }).waitFor();
  await user.see("Private page");
  await user.see(`301 from ${url}`);
  const report = (await saved(user, "Save the report")).toString();
  assert.match(report, /Green tea &(amp|#38); a cup/);
  assert.ok((await saved(user, "Save the proof")).includes("GET /shop HTTP/1.1"));
  assert.match((await saved(user, "Save the answer")).toString(), /<h1/);
  await look(user, "bounty-private");

  const oracles = [given.oracle, await backstage("start another Oracle")];
  const id = await backstage("post", { task: "Count the swans", oracles, quorum: 2 });
  await show(user, id);
  await backstage("hire before both", id);
  await backstage("deliver", id);
  await stands(user, "Delivered");
  const judge = await openBounty(given.judge, id);
  await judge.push("Approve");
  await judge.push("Approve it");
  await user.locator(".row .badge", { hasText: "Approved" }).waitFor();
  await stands(user, "Delivered");
  await look(user, "bounty-quorum");
  await user.go("Bounties");
  await user.see(url);
  await look(user, "bounties-listed");

  await user.evaluate(() => location.assign("#/bounties?surveys=true"));
  await user.locator("a.row", { hasText: url }).click();
  await user.locator("a.back").click();
  await user.waitForURL(/#\/bounties\?surveys=true$/);
}

async function expiry() {
  const [user, judge] = await Promise.all([open(given.requester), open(given.judge)]);
  await Promise.all([user.see("Spendable"), judge.see("Spendable")]);
  const id = await backstage("post", { task: "Count the swans", deadline: 30 });
  await backstage("hire", id);
  await backstage("deliver", id);
  await backstage("stop the Oracle");
  await backstage("stop the mint");
  await Promise.all([show(user, id), show(judge, id)]);
  await judge.see("Your verdict");

  await stands(judge, "Expired");
  assert.equal(await judge.getByRole("button", { name: "Approve" }).count(), 0);
  await stands(user, "Refund due");
  await user.locator(".note.warn", { hasText: given.mint }).waitFor();
  await look(user, "refund-due");
}

run({ task, pageAndQuorum, expiry }[given.scene]);
