// What all browser tests share. With EARNEST_SCREENSHOTS, each page that one inspects is saved in that folder.

const assert = require("node:assert/strict");
const readline = require("node:readline");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

/** What the Rust side of the test has set up. */
const given = JSON.parse(process.env.GIVEN);
/** @type {string[]} */
const problems = [];
const replies = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
/** @type {import("playwright-core").Browser} */
let browser;

/**
 * Chromium logs every call that the API refuses, which the pages have to show and the tests look for.
 * @param {import("playwright-core").ConsoleMessage} message
 */
function isProblem(message) {
  const isOfACall = message.text().startsWith("Failed to load resource") && message.location().url.includes("/api/v1/");
  return ["error", "warning"].includes(message.type()) && !isOfACall;
}

/**
 * Runs in the page, and holds back each answer for a random time, as a slow machine would.
 * @param {number} longestMs
 */
function delayAnswers(longestMs) {
  const fetchAtOnce = fetch;
  globalThis.fetch = async (...request) => {
    const response = await fetchAtOnce(...request);
    await new Promise((resume) => setTimeout(resume, Math.random() * longestMs));
    return response;
  };
}

/**
 * Opens a link as a user of its own.
 * @param {string} link
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
async function open(link, options) {
  const page = await (await browser.newContext(options)).newPage();
  page.setDefaultTimeout(Number(process.env.EARNEST_PATIENCE_MS ?? 90_000));
  page.on("console", (message) => isProblem(message) && problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on(
    "request",
    (request) => new URL(request.url()).origin === new URL(link).origin || problems.push(request.url()),
  );
  if (process.env.EARNEST_LAG_MS) await page.addInitScript(delayAnswers, Number(process.env.EARNEST_LAG_MS));
  await page.goto(link);
  // A dialog covers the page.
  const front = page.locator("dialog[open], body:not(:has(dialog[open]))").last();
  return Object.assign(page, {
    front,
    go: (name) => page.getByRole("link", { name, exact: true }).first().click(),
    push: (name) => front.getByRole("button", { name, exact: true }).first().click(),
    enter: (label, text) => front.getByLabel(label).first().fill(text),
    see: (text) => page.getByText(text).first().waitFor(),
  });
}

/**
 * At both widths and in both themes: no barrier that axe can find, and nothing wider than the screen.
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
async function inspect(page, name) {
  await page.locator(".loading").first().waitFor({ state: "detached" });
  await page.evaluate(axe.source);
  for (const [width, height, colorScheme] of [
    [390, 844, "dark"],
    [1280, 800, "light"],
  ]) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    problems.push(...violations.map(({ id, nodes }) => `${name} at ${width}: ${id} in ${nodes[0].html}`));
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
      problems.push(`${name} is wider than ${width}`);
    const folder = process.env.EARNEST_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name}-${width}.png`, fullPage: true, caret: "initial" });
  }
}

/**
 * Has the Rust side do something that a browser cannot, such as stopping a mint, and gives its answer.
 * @param {string} name
 * @param {unknown} [detail]
 */
async function backstage(name, detail = null) {
  console.log(JSON.stringify({ name, detail }));
  return JSON.parse((await replies.next()).value);
}

/**
 * Runs a test. If it fails, the text of each open page is printed.
 * @param {() => Promise<void>} test
 */
async function run(test) {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
  let status = 0;
  try {
    await test();
    assert.deepEqual(problems, []);
  } catch (error) {
    status = 1;
    console.error(error, problems);
    for (const page of browser.contexts().flatMap((context) => context.pages())) {
      console.error(
        `\n${page.url()}\n${(await page.locator("body").innerText()).replace(/\n+/g, " | ").slice(0, 2000)}`,
      );
    }
  }
  await browser.close();
  process.exit(status);
}

module.exports = { backstage, given, inspect, open, run };
