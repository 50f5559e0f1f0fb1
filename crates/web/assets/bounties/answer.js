// What a site answered: the picked values, the way to the answer, and its text.

/** @import { CheckedVersion, Place } from "#api" */

import { h } from "../core/dom.js";
import { key, size, theirs } from "../core/format.js";
import { dotted, facts, note } from "../core/parts.js";
import { hop, picked } from "./page_parts.js";

const MOST_CHARACTERS = 100_000;

/** @param {Place} place */
function workersPlace({ country, asn }) {
  const name = country && `${new Intl.DisplayNames("en", { type: "region" }).of(country)} (${country})`;
  return [
    h("p", dotted(name, asn && `AS${asn}`)),
    h("p.hint", "The Worker has an address there. It could have reached the site by another way."),
  ];
}

/**
 * The text as it was sent: parsing JSON to indent it could change its numbers and drop repeated keys.
 * @param {string} text
 * @param {boolean} isFolded Values that were picked from it matter more.
 */
function wholeText(text, isFolded) {
  const attributes = { tabindex: 0, role: "group", "aria-label": "The site’s answer" };
  const shown = [
    h("pre.answer", attributes, theirs(text.slice(0, MOST_CHARACTERS))),
    text.length > MOST_CHARACTERS && h("p.hint", "This is its beginning. The saved answer has all of it."),
  ];
  return isFolded ? h("details", h("summary", "The whole answer"), shown) : shown;
}

/** @param {CheckedVersion} version */
function otherData({ body_size, body_type, body_sha256 }) {
  if (body_sha256 == null) return null;
  return [
    h("p", "The answer is not text. You can save its exact bytes."),
    facts({ Type: theirs(body_type), Size: size(body_size ?? 0), "SHA-256": key(body_sha256) }),
  ];
}

/**
 * @param {CheckedVersion} version
 * @param {string | null | undefined} text Its answer, if that is text.
 */
export function siteAnswer(version, text) {
  const { values, status, url, redirects, place } = version;
  const way = {
    Redirects: redirects.length > 0 && redirects.map(hop),
    Status: status != null && url != null && hop({ status, url }),
    Place: place && workersPlace(place),
  };
  return [
    picked(values),
    status != null && facts(way),
    version.agreed &&
      version.other_body != null &&
      note("warn", "The Oracles agree on the status and the values. Too few of them saw just this text."),
    text == null ? otherData(version) : wholeText(text, Object.keys(values).length > 0),
  ];
}
