// Who has announced a mint, and whether any of them speaks for it.

/** @import { Binding, Detail, Lister } from "#api" */
/** @import { Tone } from "../core/parts.js" */

import { h } from "../core/dom.js";
import { day, key, number, theirs } from "../core/format.js";
import { badge, card, rows } from "../core/parts.js";

const MOST_SHOWN = 20;
/** @type {Record<Binding["verdict"], [string, Tone]>} */
const BINDINGS = { bound: ["Bound", "info"], not_bound: ["Third party", ""], unknown: ["Unknown", "warn"] };
const CAVEAT =
  "A binding does not prove that a mint is honest, solvent or the first to use its name. An impostor can bind its own address.";

/**
 * Anyone can take any name, so it never stands without its key.
 * @param {string} hex
 * @param {string | null | undefined} name
 */
export const person = (hex, name) => h("span", name && [h("strong", theirs(name)), " "], key(hex));

/**
 * @param {Lister} one
 * @param {Detail} mint
 */
function lister(one, { description, operator }) {
  const isQuoted = one.description && !description && !operator;
  return h(
    ".row.block",
    h(
      "p.byline",
      person(one.signer, one.signer_name),
      one.binding && badge(...BINDINGS[one.binding.verdict]),
      h("span.hint", day(one.created_at)),
    ),
    isQuoted && [h("p.hint", "This key, not the mint, says:"), h("blockquote.prose", theirs(one.description))],
    one.invites.map((invite) => h("code", invite)),
  );
}

/** @param {Detail} mint */
function whoSpeaksForIt({ kind, operator, listed_by, checked_at, is_stale }) {
  if (listed_by.length === 0) return "Nobody has announced it, so no key is known to speak for it.";
  if (kind === "fedimint") {
    return "A federation cannot be asked whose it is, so nothing ties these listings to its guardians.";
  }
  if (operator) {
    const meaning = "So whoever holds the key speaks for the mint.";
    return ["The key ", key(operator), ` announced this address, and the mint there names that key. ${meaning}`];
  }
  if (listed_by.every((one) => one.binding?.verdict !== "unknown")) {
    return "The mint names no key that announced it. That is usual, as most mints are listed by other people.";
  }
  const unknown = "so it is not known whether it names any of these keys.";
  if (checked_at == null) return `The mint has not been checked, ${unknown}`;
  return is_stale
    ? `The mint has not been checked lately, ${unknown}`
    : `No check of the last day was answered, ${unknown}`;
}

/** @param {Detail} mint */
export function listersCard(mint) {
  return card(
    "Who lists it",
    h("p", whoSpeaksForIt(mint)),
    mint.listers > 0 && h("p.hint", CAVEAT),
    mint.listers > MOST_SHOWN && h("p.hint", `Only ${MOST_SHOWN} of the ${number(mint.listers)} keys are shown.`),
    mint.listers > 0 && rows(mint.listed_by.slice(0, MOST_SHOWN), (one) => lister(one, mint)),
  );
}
