// The pieces that every page shows things with.

/** @import { Child } from "./dom.js" */
/** @import { Session } from "#api" */

import { h } from "./dom.js";
import { sentence, theirs } from "./format.js";

/** @typedef {"good" | "warn" | "bad" | "info" | ""} Tone The text always says the same as the colour. */

/**
 * What a page is drawn for.
 * @typedef {object} Visit
 * @property {string} id What follows the section's name in the address, still percent-encoded. It may be empty.
 * @property {URLSearchParams} query
 * @property {Session} session
 * @property {AbortSignal} signal It ends when the page is left.
 */

/** @typedef {(visit: Visit) => Child} Page */

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);

/**
 * @param {Tone} tone
 * @param {Child[]} content
 */
export const note = (tone, ...content) => h(`.note.${tone}`, content);

/**
 * A link that looks like a button.
 * @param {string} href
 * @param {Child} text
 */
export const link = (href, text, kind = "") => h(`a.button.${kind}`, { href }, text);

/**
 * @param {string} href
 * @param {string} text
 */
export const back = (href, text) => h("a.back", { href }, `← ${text}`);

/**
 * @template Item
 * @param {ReadonlyArray<Item>} items
 * @param {(item: Item) => Child} row
 */
export const rows = (items, row) =>
  h(
    "ul.rows",
    items.map((item) => h("li", row(item))),
  );

/**
 * @param {Child} title
 * @param {Child[]} content
 */
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);

/**
 * @param {Child} title
 * @param {Child} text
 * @param {Child[]} action
 */
export const empty = (title, text, ...action) => h(".empty", h("p.title", title), h("p", text), action);

/**
 * @param {Child[]} items
 * @returns {Child}
 */
export const dotted = (...items) => items.filter(Boolean).map((item, place) => [place > 0 && " · ", item]);

/**
 * @param {Child} label
 * @param {Child} value
 * @param {Child} [hint]
 */
export const stat = (label, value, hint) =>
  h(".stat", h("p.label", label), h("p.value", value), hint && h("p.hint", hint));

/**
 * @param {Child} title
 * @param {Child} [lead]
 * @param {Child[]} actions
 */
export function heading(title, lead, ...actions) {
  return h("header.heading", h("div", h("h1", title), lead && h("p.lead", lead)), h(".actions", actions));
}

/**
 * A list of names and values. One without a value is left out.
 * @param {Record<string, Child>} pairs
 */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/**
 * @param {{ message: string }} failure Its message can quote other people.
 * @param {() => unknown} [retry]
 */
export function problem(failure, retry) {
  const again = retry && h("button", { type: "button", onclick: retry }, "Try again");
  return h(".note.bad.problem", { role: "alert" }, h("p", theirs(sentence(failure.message))), again);
}
