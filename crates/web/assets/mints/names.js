// How a mint is named and linked to, and the warning that others have the same name.

/** @import { Entry, Namesake, SharedName } from "#api" */

import { h } from "../core/dom.js";
import { counted, host, theirs, time } from "../core/format.js";
import { badge, note } from "../core/parts.js";

/** @param {string} id */
export const mintLink = (id) => `#/mints/${encodeURIComponent(id)}`;

/** @param {Pick<Entry, "id" | "name" | "kind">} mint */
export const titleOf = ({ id, name, kind }) =>
  theirs(name ?? (kind === "cashu" ? host(id) : `Federation ${id.slice(0, 12)}…`));

/** @param {Entry} mint */
export function sharedNameBadge({ id, shared_name }) {
  if (!shared_name) return null;
  if (!shared_name.seen_first) return badge("Shared name", "warn");
  return badge(`Shared name, seen ${shared_name.seen_first === id ? "first" : "later"}`, "warn");
}

/**
 * @param {string} id
 * @param {SharedName["seen_first"]} first
 */
function whichWasFirst(id, first) {
  if (!first) return "It is not known which had it first.";
  if (first === id) return "This one was seen with it first, which does not prove it genuine.";
  return [h("strong", host(first)), " was seen with it first."];
}

/**
 * @param {string} id
 * @param {SharedName} shared
 */
export function sharedNameWarning(id, { others, seen_first, earliest }) {
  /** @param {Namesake} namesake */
  const item = (namesake) =>
    h(
      "li",
      namesake.id === id ? [host(id), " (this one)"] : h("a", { href: mintLink(namesake.id) }, host(namesake.id)),
      namesake.seen_at != null && [", since ", time(namesake.seen_at)],
    );
  const warning = `It shares its name with ${counted(others, "other mint")}, so go by the address. `;
  return note("warn", h("p", warning, whichWasFirst(id, seen_first)), h("ul.namesakes", earliest.map(item)));
}
