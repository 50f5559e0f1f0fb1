// A wallet from its first run on, behind a TLS proxy and at mints that charge Lightning fees.

const assert = require("node:assert/strict");
const fs = require("node:fs/promises");
const jsQR = require("jsqr");
const { PNG } = require("pngjs");
const { backstage, given, inspect, open, run } = require("./harness.cjs");

const PHONE = { width: 360, height: 740 };

const balance = (page, value) => page.locator(".stat.hero").getByText(value, { exact: true }).waitFor();
const row = (page, text) => page.locator(".row", { hasText: text }).first();
const fault = (page, text) => page.locator(".field .fault", { hasText: text }).waitFor();

/** Reads the QR code off screenshots at a phone's size, until the texts that it has given are enough. */
async function scan(page, isEnough = async () => true) {
  await page.setViewportSize(PHONE);
  const texts = new Set();
  for (let tries = 0; tries < 500; tries++) {
    const { data, width, height } = PNG.sync.read(await page.screenshot());
    const code = jsQR(new Uint8ClampedArray(data), width, height);
    const isNew = code && !texts.has(code.data);
    if (isNew && (await isEnough([...texts.add(code.data)].join("\n")))) return [...texts].join("\n");
  }
  assert.fail(`only ${texts.size} frames could be read`);
}

async function firstRun(user) {
  await user.see("Welcome to Earnest");
  await inspect(user, "welcome");
  await user.enter("Recovery words", "one two three");
  await user.push("Restore the wallet");
  await fault(user, "words are not valid");
  await user.push("Make a wallet");
  await user.see("Your recovery words");
  const words = (await user.locator(".words li").allInnerTexts()).join(" ");
  await inspect(user, "words");
  await user.getByLabel("I have written").check();
  await user.push("Continue");
  await user.see("Getting started");
  await inspect(user, "guide");
  for (const mint of [given.mint, given.secondMint]) await backstage("trust", mint);
  await user.locator(".checks li", { hasText: "Choose a mint" }).getByLabel("Done").waitFor();
  return words;
}

async function topUp(user) {
  await user.push("Get an invoice");
  await user.enter("Amount in sats", "5000");
  await user.push("Get an invoice");
  await user.getByRole("img", { name: "Invoice as a QR code" }).waitFor();
  await backstage("pay", await scan(user));
  await user.see("5,000 sats are in your wallet");
  await user.push("Close");
}

async function openAnotherBrowser() {
  const other = await open(given.link, { ignoreHTTPSErrors: true });
  await balance(other, "0 sats");
  return other;
}

/** Three more browsers are on the empty wallet's page while `addMoney` runs, and each can send when it is over. */
async function sendAsMoneyArrives(addMoney) {
  const behind = await openAnotherBrowser();
  await behind.route("**/api/v1/events", (route) => route.abort());
  await behind.reload();
  await balance(behind, "0 sats");

  const waiting = await openAnotherBrowser();
  await waiting.push("Send");
  await waiting.see("There is nothing to send yet");

  const pressing = await openAnotherBrowser();
  await pressing.see("Getting started");
  await pressing.getByRole("button", { name: "Send" }).hover();
  await pressing.mouse.down();
  const hasMoney = async (response) =>
    response.url().endsWith("/wallet/balance") && (await response.json()).balances.some((one) => one.spendable > 0);
  await Promise.all([pressing.waitForResponse(hasMoney), addMoney()]);

  await balance(behind, "0 sats");
  await behind.push("Send");
  await pressing.mouse.up();
  await balance(pressing, "5,000 sats");
  for (const other of [behind, waiting, pressing]) {
    await other.enter("Amount", "8");
    await other.see("A token of 8 sats");
    await other.context().close();
  }
}

async function sendAndCheck(user) {
  await user.push("Send");
  await user.enter("Amount", "9000");
  await user.push("Make the token");
  await fault(user, "5000 can be spent");
  await user.enter("Amount", "1023");
  await user.see("A token of 1,023 sats, with no fee");
  await user.push("Make the token");
  await user.see("This code moves");
  await inspect(user, "send");
  await user.context().grantPermissions(["clipboard-write"]);
  await user.push("Copy");
  await user.locator("dialog .toast", { hasText: "Copied." }).getByText("Copied.").waitFor();
  const frames = await scan(user, (texts) => backstage("is whole", texts));
  assert.equal(await backstage("receive", frames), 1023);
  await user.push("Close");
  await row(user, "Not seen claimed").getByRole("button", { name: "Check" }).click();
  await row(user, "Claimed").getByText("−1,023 sats").waitFor();
}

async function beginPayment(user, payee) {
  await user.push("Pay");
  await user.enter("Invoice, Lightning address", payee);
  await user.push("Continue");
}

async function pay(user) {
  await beginPayment(user, given.address);
  await user.enter("Amount in sats", "1000");
  await user.push("Continue");
  await user.see("At most 1,021 sats");
  await inspect(user, "pay");
  await backstage("delay payments");
  await user.push("Pay 1,000 sats");
  await user.see("It is on its way");
  await user.see("Paid 1,000 sats, with a fee of 6 sats");
  const proof = await user.getByLabel("Proof of payment").inputValue();
  await user.push("Close");
  await user.push("Lightning payment");
  assert.equal(await user.getByLabel("Proof of payment").inputValue(), proof);
  await inspect(user, "payment");
  await user.push("Close");

  await beginPayment(user, given.expiredInvoice);
  await fault(user, "it has expired");
  await user.enter("Invoice, Lightning address", given.unroutableInvoice);
  await user.push("Continue");
  await user.push("Pay 100 sats");
  await user.see("The payment failed");
  await user.push("Close");
  await row(user, "Lightning payment").getByText("Failed", { exact: true }).waitFor();
}

async function withTheMintDown(user) {
  await backstage("mint down", true);
  await user.push("Check now");
  await user.see(/cannot be reached: Connection refused\.$/);
  await user.push("Close");
  await beginPayment(user, given.unroutableInvoice);
  await user.see(/cannot be reached.*Nothing was paid/);
  await user.push("Close");
  await backstage("mint down", false);
}

async function moveAndRequest(user) {
  await user.push("Move money");
  await user.enter("Amount in sats", "500");
  await user.push("Continue");
  await user.push("Move 500 sats");
  await user.see(/Moved 500 sats to .*, with a fee of 4 sats/);
  await user.push("Close");

  await user.push("Request");
  await user.enter("Amount in sats", "100");
  await user.enter("What it is for", "Green tea");
  await user.push("Make the request");
  await user.getByRole("img", { name: "Request as a QR code" }).waitFor();
  await inspect(user, "request");
  await backstage("pay request", await scan(user));
  await user.see("Paid. 100 sats are in your wallet");
  await user.push("Close");
}

async function letATopUpExpire(user) {
  await backstage("trust", given.hastyMint);
  await user.see(new URL(given.hastyMint).host);
  await user.push("Top up");
  await user.enter("Amount in sats", "77");
  await user.front.getByLabel(/^At/).selectOption(given.hastyMint);
  await user.push("Get an invoice");
  await user.see("This invoice has expired");
  assert.equal(await user.locator("svg.qr").count(), 0);
  await user.push("Close");
  await row(user, "Expired").getByRole("button", { name: "Dismiss" }).click();
  await row(user, "77 sats").getByText("Cancelled").waitFor();
}

async function restoreElsewhere(words) {
  const other = await open(given.secondLink);
  await other.enter("Recovery words", words);
  await other.push("Restore the wallet");
  await other.enter("A mint’s address", "not a url");
  await other.push("Search this mint");
  await fault(other, "address");
  await other.enter("A mint’s address", given.secondMint);
  await other.push("Search this mint");
  await other.see("Found 500 sats");
  await inspect(other, "restore");
  await other.push("Open the wallet");
  await balance(other, "500 sats");
  return other;
}

async function repeatASendWhoseAnswerWasLost(user) {
  const send = async () => {
    await user.push("Send");
    await user.enter("Amount", "7");
    await user.push("Make the token");
  };
  await user.route("**/wallet/send", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await send();
  await user.see("It may have gone through");
  await user.reload();
  await send();
  await user.see(/This is the token that you asked for on .* No second one was made/);
  await user.push("Close");
  await user.reload();
  await row(user, "Token sent").waitFor();
  assert.equal(await user.locator(".row", { hasText: "Token sent" }).count(), 1);
}

async function repeatAPaymentWhoseAnswerWasLost(user) {
  const begin = async () => {
    await beginPayment(user, given.secondAddress);
    await user.enter("Amount in sats", "50");
    await user.push("Continue");
  };
  await user.route("**/wallet/pay", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await begin();
  await user.push("Pay 50 sats");
  await user.see("It may have gone through");
  await user.reload();
  // A new preview could name another mint or fee, and so make another payment of it.
  await user.route("**/wallet/pay/preview", (route) =>
    route.request().postDataJSON().amount ? route.abort() : route.continue(),
  );
  await begin();
  await user.see("You confirmed this on");
  await inspect(user, "unsettled");
  await user.push("Finish this payment");
  await user.see("No second one was made");
  await user.see("Paid 50 sats");
  await user.push("Close");
}

async function payNoMoreThanWasShown(user) {
  await beginPayment(user, given.fickleAddress);
  await user.push("Pay 1 sat");
  await user.see("takes from 2 to 2 sats, and not 1");
  await user.push("Close");
}

async function deliverARequestsTokenAgain(user) {
  const request = await backstage("request");
  await backstage("relays refuse", true);
  await beginPayment(user, request);
  for (let tries = 0; tries < 2; tries++) {
    await Promise.all([user.waitForResponse("**/wallet/pay"), user.push("Pay 20 sats")]);
    await user.front.getByRole("alert").waitFor();
  }
  await user.push("Close");
  await backstage("relays refuse", false);
  await beginPayment(user, request);
  await user.see(/the token of operation \d+ again/);
  await user.push("Pay 20 sats");
  await user.see("Sent 20 sats to the payee");
  await user.push("Close");
}

run(async () => {
  const user = await open(given.link, { ignoreHTTPSErrors: true, deviceScaleFactor: 2 });
  const words = await firstRun(user);
  await sendAsMoneyArrives(() => topUp(user));
  await sendAndCheck(user);
  await pay(user);
  await withTheMintDown(user);
  await moveAndRequest(user);
  await letATopUpExpire(user);
  await balance(user, "3,067 sats");
  await inspect(user, "wallet-used");

  const [table] = await Promise.all([user.waitForEvent("download"), user.push("Download as CSV")]);
  assert.match(await fs.readFile(await table.path(), "utf8"), /Sats for alice/);
  await user.push("Show the words");
  await user.push("Show them");
  await user.locator(".words").waitFor();
  assert.equal((await user.locator(".words li").allInnerTexts()).join(" "), words);
  await user.push("Close");
  await payNoMoreThanWasShown(user);
  await deliverARequestsTokenAgain(user);

  const elsewhere = await restoreElsewhere(words);
  await repeatASendWhoseAnswerWasLost(elsewhere);
  await repeatAPaymentWhoseAnswerWasLost(elsewhere);
});
