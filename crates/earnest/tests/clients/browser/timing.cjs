// Times the pages for the benchmark: those of the tabs, and those that it names.

const assert = require("node:assert/strict");
const { backstage, given, open, run } = require("./harness.cjs");

const RUNS = 5;

/** Runs in the page before its own scripts. Its content is there once it has a heading and nothing is loading. */
function watchForContent() {
  performance.setResourceTimingBufferSize(10_000);
  window.drawn = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector("main h1") || document.querySelector("main .loading")) return;
      observer.disconnect();
      const builtAt = performance.now();
      // A task that is queued from an animation frame runs once that frame has been laid out and painted.
      requestAnimationFrame(() => setTimeout(() => resolve({ builtAt, drawnAt: performance.now() })));
    });
    observer.observe(document, { childList: true, subtree: true });
  });
}

/** Runs in the page. */
async function readTimes() {
  const { builtAt, drawnAt } = await window.drawn;
  const calls = performance.getEntriesByType("resource").filter(({ name }) => name.includes("/api/v1/"));
  const arrivals = calls.map(({ responseEnd }) => responseEnd).filter((time) => time <= builtAt);
  return { afterData: drawnAt - Math.max(...arrivals), inAll: drawnAt };
}

const median = (times) => times.toSorted((one, other) => one - other)[Math.floor(times.length / 2)];

run(async () => {
  const user = await open(given.link);
  await user.locator("nav a").first().waitFor();
  const tabs = await user.locator("nav a").evaluateAll((links) => links.map((link) => [link.textContent, link.hash]));
  await user.addInitScript(watchForContent);
  for (const [name, hash] of [...tabs, ...Object.entries(given.pages)]) {
    const runs = [];
    while (runs.length < RUNS) {
      // Only a new document has a navigation to measure from.
      await user.goto("about:blank");
      await user.goto(new URL(hash, given.link).href);
      await user.locator("main:has(h1):not(:has(.loading))").waitFor();
      runs.push(await user.evaluate(readTimes));
      assert.deepEqual(await user.locator("main .problem").allInnerTexts(), [], name);
    }
    const [afterData, inAll] = ["afterData", "inAll"].map((time) => median(runs.map((times) => times[time])));
    await backstage(name, { afterData, inAll });
  }
});
