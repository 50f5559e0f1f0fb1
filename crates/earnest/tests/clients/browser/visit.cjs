// One visit by a new user, with a Worker and an Oracle's operator in other tabs.

const assert = require("node:assert/strict");
const fs = require("node:fs/promises");
const http = require("node:http");
const { given, inspect, open, run } = require("./harness.cjs");

async function chooseAMint(user) {
  await user.push("Make a wallet");
  await user.getByLabel("I have written").check();
  await user.push("Continue");
  await user.see("No mint is trusted yet");
  await inspect(user, "wallet-empty");
  await user.go("See the mints");
  await user.getByText("Online").nth(2).waitFor();
  await inspect(user, "mints");
  await user.enter("Search", new URL(given.impostor).host);
  await user.locator("a.mint", { hasText: given.mint }).waitFor({ state: "detached" });
  await user.locator("a.mint").click();
  await user.see(given.markup);

  await user.go("Mints");
  await user.locator("a.mint", { hasText: given.mint }).press("Enter");
  await user.see("whoever holds the key speaks for the mint");
  await user.push("Write a review");
  await user.getByLabel("4 ★").check();
  await user.enter("Your experience", "It works for me.");
  await user.push("Publish");
  await user.locator(".row", { hasText: "It works for me." }).waitFor();
  await inspect(user, "mint");
  await user.getByRole("button", { name: "Trust this mint" }).press("Enter");
  await user.front.getByRole("button", { name: "Trust it" }).press("Enter");
  await user.go("✓ Trusted: open the wallet");
  await user.go("See the Oracles");
  await user.see("Sandbox Oracle");
  await user.go("Wallet");
}

async function useTheWallet(user) {
  const balance = (label, value) =>
    user.locator(".stat", { hasText: label }).getByText(value, { exact: true }).waitFor();
  const receive = async (text, outcome) => {
    await user.push("Receive");
    await user.enter("Token", text);
    await user.push("Receive");
    await user.see(outcome);
    await user.push("Done");
  };
  await receive(`Thanks! cashu:${given.tokens[0]}`, "too small to be worth");
  await balance("Waiting", "1 sat");
  await inspect(user, "wallet-deferred");
  await receive(given.tokens[1], "too small to be worth");
  await user.push("Redeem now");
  await Promise.all([balance("Waiting", "0 sats"), balance("Spendable", "1 sat")]);
  await receive(given.tokens[2], "Received 63 sats");
  await user.push("Receive");
  await user.enter("Token", given.tokens[2]);
  await user.push("Receive");
  await user.locator("dialog .note.bad", { hasText: /received/ }).waitFor();
  await user.push("Close");

  await user.push("Top up");
  await user.enter("Amount in sats", "1000");
  await user.push("Get an invoice");
  await user.see("1,000 sats are in your wallet");
  await user.keyboard.press("Escape");
  await balance("Spendable", "1,064 sats");

  await user.push("Send");
  await user.enter("Amount", "40");
  await user.push("Make the token");
  await user.getByRole("img", { name: "Token as a QR code" }).waitFor();
  await user.push("Close");
  await user.push("Take back");
  await user.see("fee for that is 1 sat.");
  await user.push("Take it back");
  await user.see("Taken back");

  await user.push("Pay");
  await user.enter("Invoice, Lightning address", `lightning:${given.invoice}`);
  await user.push("Continue");
  await user.getByRole("button", { name: "Pay 21 sats" }).click();
  await user.see("Paid 21 sats");
  await user.push("Close");
}

async function post(user, kind, fields) {
  await user.go("Bounties");
  await user.go("Post a bounty");
  await user.getByRole("radio", { name: kind }).check();
  await user.getByLabel("Sandbox Oracle").check();
  for (const [label, text] of Object.entries({ ...fields, "Bid in sats": "100" })) await user.enter(label, text);
  await inspect(user, `post-${kind.slice(2)}`);
  await user.push("Post the bounty");
}

const isPaid = (page) => page.locator(".standing").getByText("Paid", { exact: true }).waitFor();

async function takeTheJob(worker, description) {
  await worker.go("Jobs");
  await worker.see(description);
  await inspect(worker, "jobs");
  await worker.locator(".row", { hasText: description }).getByRole("button", { name: "Quote" }).click();
  await worker.push("Send the quote");
  await worker.getByRole("heading", { name: "You are hired" }).waitFor();
}

/**
 * A web server on another port of the host is sent nothing by the browser, and its pages can read nothing.
 * @param {import("playwright-core").Page} user
 */
async function visitANeighbour(user) {
  const heard = [];
  const neighbour = http.createServer((request, response) => {
    heard.push(request.headers.cookie, request.headers.authorization);
    response.end("A neighbour");
  });
  await new Promise((listening) => neighbour.listen(0, "127.0.0.1", listening));
  const tab = await user.context().newPage();
  await tab.goto(`http://127.0.0.1:${neighbour.address().port}/api/v1/session`);
  assert.deepEqual([...new Set(heard)], [undefined]);
  assert.equal(await tab.evaluate(() => localStorage.length), 0);
  await tab.close();
  neighbour.close();
}

/** A page whose calls are refused has the same words in its errors, before it reloads. */
const isSignedOut = (page) => page.getByRole("heading", { name: "Not signed in" }).waitFor();

/**
 * Signing out reaches the other tabs and the server, and the link signs the open tab in again.
 * @param {import("playwright-core").Page} user
 */
async function signOutAndIn(user) {
  const wallet = new URL("/#/wallet", given.link).href;
  const tab = await user.context().newPage();
  await tab.goto(wallet);
  await tab.getByText("Spendable").first().waitFor();
  const token = await user.evaluate(() => localStorage.getItem("session"));
  assert.ok(!given.link.includes(token) && !user.url().includes("token"));

  await user.go("Wallet");
  await user.push("Sign out");
  await Promise.all([isSignedOut(user), isSignedOut(tab)]);
  const refused = await fetch(new URL("/api/v1/wallet/balance", given.link), {
    headers: { authorization: `Bearer ${token}` },
  });
  assert.equal(refused.status, 401);
  await user.goto(given.link);
  await user.see("Spendable");
}

run(async () => {
  const user = await open(given.link);
  await chooseAMint(user);
  await useTheWallet(user);

  await post(user, "A page", { Address: `${given.site}price`, "Fetched from": "fr, de" });
  await isPaid(user);
  await user.see("Germany (DE) · AS3320");
  await user.see("DE or FR");
  assert.match(await user.locator(".answer").innerText(), /12\.5/);
  assert.equal(await user.locator(".checks .mark:not(.good)").count(), 0);
  await inspect(user, "bounty-page");

  await post(user, "A page", {
    Address: `${given.site}redirect/301?to=/shop`,
    "Values to pick": "title=css:h1\nmarkup=regex:<em>.*</em>",
  });
  await isPaid(user);
  assert.deepEqual(await user.locator(".values dd").allInnerTexts(), ["Green tea & a cup", "<em>cup</em>"]);
  await user.see(`301 from ${given.site}redirect/301`);
  await user.see(`200 from ${given.site}shop`);
  await inspect(user, "bounty-values");

  await post(user, "A page", { Address: `${given.site}pixel.png` });
  await user.see("The answer is not text");
  await user.waitForFunction(() => document.querySelector(".file img")?.naturalWidth === 1);
  const [download] = await Promise.all([
    user.waitForEvent("download"),
    user.getByRole("button", { name: "Save the answer" }).click(),
  ]);
  assert.equal((await fs.readFile(await download.path())).toString("hex"), given.pixel);
  await inspect(user, "bounty-image");

  const worker = await open(given.workerLink);
  const oracle = await open(given.oracleLink);
  await post(user, "A photo", {
    "What the photo is to show": "The harbour at noon",
    Near: "53.54, 9.98",
    Within: "1km",
  });
  await takeTheJob(worker, "The harbour at noon");
  await worker.getByLabel("Photos").setInputFiles(given.photo);
  await inspect(worker, "hired");
  await worker.push("Check and hand in");
  // A photo is judged unless the form's tick is taken away.
  await oracle.go("Bounties");
  await oracle.locator("a.row", { hasText: "Your turn" }).click();
  await oracle.waitForFunction(() => document.querySelector(".file img")?.naturalWidth > 0);
  await oracle.push("Approve");
  await oracle.push("Approve it");
  await Promise.all([isPaid(worker), isPaid(user)]);
  await user.waitForFunction(() => document.querySelector(".file img")?.naturalWidth > 0);
  await inspect(user, "bounty-photo");
  const [photo] = await Promise.all([
    user.waitForEvent("download"),
    user.getByRole("button", { name: /^Save .*jpg$/ }).click(),
  ]);
  assert.ok((await fs.readFile(await photo.path())).equals(await fs.readFile(given.photo)), "the photo has changed");

  await post(user, "A task", { "What is to be done": "Say when the ferry leaves" });
  await takeTheJob(worker, "Say when the ferry leaves");
  await worker.enter("Note", `At six. ${given.markup}`);
  await worker.push("Check and hand in");
  await oracle.go("Bounties");
  await oracle.locator("a.row", { hasText: "Your turn" }).click();
  await oracle.see(given.markup);
  await inspect(oracle, "judge");
  await oracle.push("Approve");
  await oracle.push("Approve it");
  await Promise.all([isPaid(worker), isPaid(user), user.see(given.markup)]);

  for (const name of ["Bounties", "Wallet", "X-ray"]) {
    await user.go(name);
    await user.getByRole("heading", { name, exact: true }).waitFor();
    await inspect(user, name.toLowerCase());
  }
  await visitANeighbour(user);
  await signOutAndIn(user);
  const stranger = await open(new URL("/#/wallet", given.link).href);
  await isSignedOut(stranger);
  await inspect(stranger, "signed-out");
});
