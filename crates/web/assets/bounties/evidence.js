// What was proven, and each check behind it.

import { fileUrl } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, key, size, theirs, time } from "../core/format.js";
import { action } from "../core/forms.js";
import { card, dotted, facts, note, problem } from "../core/parts.js";

const MOST_CHARACTERS = 100_000;
/** Some browsers read a download's URL only after they have asked where to save it. */
const DOWNLOAD_START_MS = 60_000;
const OUTCOMES = {
  passed: ["✓", "Passed", "good"],
  failed: ["✕", "Failed", "bad"],
  not_shown: ["–", "Not checked here", ""],
};

export const coordinates = ({ lat, lon }) => `${lat.toFixed(5)}, ${lon.toFixed(5)}`;

/** @param {{ country: string | null, asn: number | null }} place */
const workersPlace = ({ country, asn }) => [
  h(
    "p",
    dotted(country && `${new Intl.DisplayNames("en", { type: "region" }).of(country)} (${country})`, asn && `AS${asn}`),
  ),
  h("p.hint", "The Worker has an address there. It could have reached the site by another way."),
];

// As it was sent: parsing JSON to indent it could change its numbers and drop repeated keys.
const body = (text) => [
  h(
    "pre.answer",
    { tabindex: 0, role: "group", "aria-label": "The site’s answer" },
    theirs(text.slice(0, MOST_CHARACTERS)),
  ),
  text.length > MOST_CHARACTERS && h("p.hint", "This is its beginning. The file below has all of it."),
];

/**
 * What stands in for an answer that is not text.
 * @param {{ body_size: number, body_type: string | null, body_sha256: string }} version
 * @returns {HTMLElement[]}
 */
const otherData = ({ body_size, body_type, body_sha256 }) => [
  h("p", "The answer is not text. Its exact bytes are in the last file below."),
  facts({ Type: theirs(body_type), Size: size(body_size), "SHA-256": key(body_sha256) }),
];

function check({ claim, outcome, reasons }) {
  const [mark, says, tone] = OUTCOMES[outcome];
  return h(
    "li",
    h(`span.mark.${tone}`, { role: "img", "aria-label": says }, mark),
    h(
      "div",
      theirs(capital(claim)),
      outcome === "not_shown" && h("p.hint", says),
      reasons.map((reason) => h("p.hint", theirs(capital(reason)))),
    ),
  );
}

/**
 * @param {string} href
 * @returns {HTMLImageElement}
 */
function image(href) {
  const release = () => URL.revokeObjectURL(element.src);
  const element = h("img", { alt: "The image that the Worker handed in", onload: release, onerror: release });
  fileUrl(href).then(
    (url) => (element.src = url),
    (failure) => element.replaceWith(problem(failure)),
  );
  return element;
}

/**
 * @param {string} href
 * @param {string} name
 */
async function save(href, name) {
  const url = await fileUrl(href);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_START_MS);
}

function file({ href, name, size: bytes, is_image, time: taken, gps, distance_km, signer }) {
  const signed = dotted(
    taken && time(taken),
    gps && coordinates(gps),
    distance_km != null && `${distance_km.toFixed(2)} km from the spot`,
    signer && ["signed by ", theirs(signer)],
  );
  return h(
    "figure.file",
    is_image && image(href),
    h(
      "figcaption",
      action(`Save ${name}`, () => save(href, name)),
      h("span.hint", ` ${size(bytes)}`),
      signed.length > 0 && h("p.hint", signed),
    ),
  );
}

/**
 * The picked values, the status, and the way to the answer.
 * @param {{ values: Object<string, string>, status: number | null, url: string, redirects: { url: string, status: number }[], place: object | null }} version
 */
function pageFacts({ values, status, url, redirects, place }) {
  const picked = Object.entries(values).map(([name, value]) => h("div", h("dt", theirs(name)), h("dd", theirs(value))));
  const hop = (from) => h("p", `${from.status} from `, h("code", theirs(from.url)));
  return [
    picked.length > 0 && h("dl.facts.values", picked),
    status != null &&
      facts({
        Redirects: redirects.length > 0 && redirects.map(hop),
        Status: hop({ status, url }),
        Place: place && workersPlace(place),
      }),
  ];
}

/**
 * @param {object} version One entry of a bounty's `evidence`.
 * @param {string | null} text Its answer, if that is text.
 */
const contents = (version, text) => [
  pageFacts(version),
  version.agreed &&
    version.other_body != null &&
    note("warn", "The Oracles agree on the status and the values. Too few of them saw just this text."),
  text != null && body(text),
  text == null && version.body_sha256 != null && otherData(version),
  version.notes && h("blockquote.prose", h("p.hint", "The Worker’s note"), theirs(version.notes)),
  version.files.map(file),
];

function checks(version) {
  const witness = dotted(
    version.time && ["Fetched ", time(version.time)],
    version.notary_key && ["notary ", key(version.notary_key)],
  );
  return [h("ul.checks", version.checks.map(check)), witness.length > 0 && h("p.hint", witness)];
}

export function proof({ body: text, evidence, differs, warnings, decide_by, kind, state }) {
  const agreed = evidence.find((version) => version.agreed);
  const by = (version) => version.oracles.map((oracle, place) => [place > 0 && " and ", key(oracle)]);
  const textOf = (version) => version.other_body ?? (version.agreed ? text : null);
  const other = (version) =>
    card(
      ["Judged by ", by(version)],
      !version.accepted
        ? note("bad", "This evidence fails the checks here. Do not rely on it.")
        : !version.agreed && note("warn", "Too few Oracles vouch for this version."),
      contents(version, textOf(version)),
      checks(version),
    );
  return [
    warnings.map((warning) => note("warn", "An Oracle warns: ", theirs(warning))),
    state === "approved" &&
      evidence.length === 0 &&
      note("warn", "The proof was approved, but it has not arrived. It is still being fetched."),
    differs &&
      note("warn", "The Oracles’ evidence differs. A site may answer each request differently, or an Oracle may lie."),
    agreed &&
      card(
        decide_by ? "The Worker’s result" : kind === "web" ? "Proven answer" : "Approved result",
        contents(agreed, textOf(agreed)),
      ),
    agreed?.checks.length > 0 && card("Checks", checks(agreed)),
    evidence.filter((version) => version !== agreed).map(other),
  ];
}
