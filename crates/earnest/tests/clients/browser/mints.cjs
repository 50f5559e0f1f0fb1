// The directory's pages. The mints `mint`, `old` and `unlisted` all have the same name, and `old` had it first.

const assert = require("node:assert/strict");
const { backstage, given, inspect, open, run } = require("./harness.cjs");

const visit = (page, hash) => page.goto(new URL(`/${hash}`, page.url()).href);
const pageOf = (mint) => `#/mints/${encodeURIComponent(mint)}`;
const rowOf = (page, mint) => page.locator(`a.mint[href="${pageOf(mint)}"]`);
const untilRows = (page, count) =>
  page.waitForFunction((count) => document.querySelectorAll("a.mint").length === count, count);

async function keepThePlace(user) {
  await visit(user, "#/mints");
  await user.enter("Search", "mint1");
  await user.locator("a.mint").first().getByText("mint1.test").waitFor();
  await user.push("Show more");
  await untilRows(user, 100);
  for (const goBack of [() => user.goBack(), () => user.go("← All mints")]) {
    const row = user.locator("a.mint").nth(80);
    await row.scrollIntoViewIfNeeded();
    const place = await user.evaluate(() => scrollY);
    assert.ok(place > 1000);
    await row.click();
    await user.see("The mint has not been checked");
    assert.equal(await user.evaluate(() => scrollY), 0);
    await goBack();
    await user.waitForFunction((place) => Math.abs(scrollY - place) < 2, place);
    assert.equal(await user.getByLabel("Search").inputValue(), "mint1");
  }
  await user.enter("NUTs", "seven");
  await user.locator(".field", { hasText: "NUTs" }).getByText("Give the NUTs as numbers").waitFor();
  await inspect(user, "mints-mistyped");
  await user.enter("NUTs", "");
}

async function tellNamesakesApart(user) {
  await user.enter("Search", "backwards");
  assert.equal(await rowOf(user, "https://backwards.test").locator("bdi").first().textContent(), "éfaC");
  await user.enter("Search", "127.0.0.1");
  await rowOf(user, given.old).getByText("Shared name, seen first").waitFor();
  await rowOf(user, given.old).getByText("Last checked 40 days ago").waitFor();
  assert.doesNotMatch(await rowOf(user, given.old).innerText(), /Online|%/);
  await rowOf(user, given.mint).getByText("Shared name, seen later").click();
  await user.see(/6 hours online, 2 hours offline, 4 hours not checked/);
  await user.push("Trust this mint");
  await user.locator("dialog").getByText(`${given.old} was seen with it first`).waitFor();
  await inspect(user, "mint-trust");
  await user.push("Trust it");
  await user.see("✓ Trusted: open the wallet");
  await user.go("← All mints");
  await rowOf(user, given.mint).getByText("✓ Trusted").waitFor();
  await untilRows(user, 2);
  await inspect(user, "mints-namesakes");
  await rowOf(user, given.old).click();
  await user.see("It was last checked 40 days ago");
  await inspect(user, "mint-old");
}

async function trustAnUnlistedMint(user) {
  await user.go("Wallet");
  await user.push("Add by address");
  await user.enter("Its address", "not a url");
  await user.push("Continue");
  await user.locator(".field").getByText("That is not a mint’s address").waitFor();
  await user.enter("Its address", given.unlisted);
  await user.push("Continue");
  await user.see("The directory has nothing on this mint");
  await user.push("Trust it");
  await user.locator("dialog").getByText("It shares its name with 2 other mints").waitFor();
  await user.push("Done");
  await visit(user, pageOf(given.unlisted));
  await user.see("Nobody has listed this mint");
  await inspect(user, "mint-unlisted");
}

async function review(user) {
  await visit(user, pageOf(given.mint));
  await user.push("Write a review");
  await user.getByLabel("2 ★").check();
  await user.enter("Your experience", "x".repeat(2001));
  await user.push("Publish");
  await user.locator(".field").getByText("2000 characters at most").waitFor();
  await user.enter("Your experience", "It was down for two hours.");
  await user.reload();
  await user.push("Write a review");
  await user.push("Publish");
  const own = user.locator(".row", { hasText: "Your review" }).filter({ hasText: "It was down for two hours." });
  await own.getByRole("img", { name: "2 of 5" }).waitFor();
  await user.push("Change your review");
  await user.getByLabel("4 ★").check();
  await inspect(user, "mint-review");
  await user.push("Publish");
  await own.getByRole("img", { name: "4 of 5" }).waitFor();
  await inspect(user, "mint-reviewed");
}

async function visitThePublicDirectory() {
  const visitor = await open(`${given.public}/#/mints?search=cafe`);
  await untilRows(visitor, 1);
  await visitor.locator("a.mint").click();
  await visitor.see("This directory’s host");
  await visitor.see("This key, not the mint, says");
  assert.doesNotMatch(await visitor.locator("main").innerText(), /\b(your?|About)\b/i);
  await inspect(visitor, "mint-public");
  await visit(visitor, "#/mints?limit=950");
  await visitor.getByText("Show more").click();
  await visitor.see("This list stops at the best 1,000");
}

run(async () => {
  const user = await open(given.link);
  await user.getByRole("button", { name: "Sign out" }).waitFor();
  await keepThePlace(user);
  await tellNamesakesApart(user);
  await trustAnUnlistedMint(user);
  await review(user);
  await user.go("X-ray");
  await user.getByText("Read", { exact: true }).nth(1).waitFor();
  await backstage("stop a relay");
  await user.see("Failing");
  await inspect(user, "xray-failing");
  await visitThePublicDirectory();
});
