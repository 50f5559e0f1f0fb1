// A notice that goes away by itself.

/** @import { Tone } from "./parts.js" */

import { fill, fixed, h } from "./dom.js";

let timer = 0;

/**
 * Shows the text in front of everything. An open dialog has its own place for it, as it covers the page's.
 * @param {string} text
 * @param {Tone} [tone]
 */
export function toast(text, tone = "") {
  clearToast();
  const place = [...document.querySelectorAll("dialog[open] > .toast")].at(-1) ?? fixed("aside > .toast");
  fill(place, h(`p.${tone}`, text));
  timer = setTimeout(clearToast, tone === "bad" ? 12_000 : 4000);
}

export function clearToast() {
  clearTimeout(timer);
  for (const place of document.querySelectorAll(".toast")) fill(place);
}
