// What was proven or handed in, its files, and each check behind it.

/** @import { Bounty, Check, CheckedVersion, Coordinates, EvidenceFile } from "#api" */

import { fileUrl } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, key, size, theirs, time } from "../core/format.js";
import { download } from "../core/forms.js";
import { card, dotted, note, problem } from "../core/parts.js";
import { siteAnswer } from "./answer.js";
import { outcomeMark } from "./page_parts.js";

const OUTCOMES = { passed: "Passed", failed: "Failed", not_shown: "Not checked here" };

/** @param {Coordinates} spot */
export const coordinates = ({ lat, lon }) => `${lat.toFixed(5)}, ${lon.toFixed(5)}`;

/** @param {Check} one */
function check({ claim, outcome, reasons }) {
  const says = OUTCOMES[outcome];
  return h(
    "li",
    outcomeMark(outcome, says),
    h(
      "div",
      theirs(capital(claim)),
      outcome === "not_shown" && h("p.hint", says),
      reasons.map((reason) => h("p.hint", theirs(capital(reason)))),
    ),
  );
}

/** @param {CheckedVersion} version */
function checks(version) {
  const witness = [
    version.time && ["Fetched ", time(version.time)],
    version.notary_key && ["notary ", key(version.notary_key)],
  ].filter(Boolean);
  return [h("ul.checks", version.checks.map(check)), witness.length > 0 && h("p.hint", dotted(...witness))];
}

/** @param {string} href */
function image(href) {
  const element = h("img", { alt: "The image that the Worker handed in" });
  for (const event of ["load", "error"]) element.addEventListener(event, () => URL.revokeObjectURL(element.src));
  fileUrl(href).then(
    (url) => element.setAttribute("src", url),
    (failure) => element.replaceWith(problem(failure)),
  );
  return element;
}

/** @param {EvidenceFile} one */
export function file({ href, name, size: bytes, is_image, time: taken, gps, distance_km, signer }) {
  const signed = [
    taken && time(taken),
    gps && coordinates(gps),
    distance_km != null && `${distance_km.toFixed(2)} km from the spot`,
    signer && ["signed by ", theirs(signer)],
  ].filter(Boolean);
  return h(
    "figure.file",
    is_image && image(href),
    h(
      "figcaption",
      download(h("span", "Save ", theirs(name)), href, name),
      h("span.hint", ` ${size(bytes)}`),
      signed.length > 0 && h("p.hint", dotted(...signed)),
    ),
  );
}

/**
 * A page's files are its proof and then, if that holds, the site's answer.
 * @param {CheckedVersion} version
 * @param {Bounty} bounty
 */
function pageFiles(version, { query_id, proven, state }) {
  const answer = version.body_sha256 == null ? undefined : version.files.at(-1);
  const proofFile = version.files.at(answer ? -2 : -1);
  const hasReport = version.agreed && proven && state != null;
  const report = `/api/v1/bounties/${query_id}/report`;
  return [
    answer?.is_image && h("figure.file", image(answer.href)),
    h(
      ".actions",
      hasReport && download("Save the report", report, `${query_id.slice(0, 8)}.report.html`, "primary"),
      proofFile && download("Save the proof", proofFile.href, proofFile.name),
      answer && download("Save the answer", answer.href, answer.name),
    ),
    hasReport && h("p.hint", "The report is one page for anyone to read. It holds the whole address and the proof."),
  ];
}

/**
 * @param {CheckedVersion} version
 * @param {Bounty} bounty
 */
function contents(version, bounty) {
  return [
    siteAnswer(version, version.other_body ?? (version.agreed ? bounty.body : null)),
    version.notes && h("blockquote.prose", h("p.hint", "The Worker’s note"), theirs(version.notes)),
    bounty.kind === "web" ? pageFiles(version, bounty) : version.files.map(file),
  ];
}

/**
 * A version besides the one that the Oracles agree on.
 * @param {CheckedVersion} version
 * @param {Bounty} bounty
 */
function otherVersion(version, bounty) {
  return card(
    ["Judged by ", version.oracles.map((oracle, place) => [place > 0 && " and ", key(oracle)])],
    !version.accepted
      ? note("bad", "This evidence fails the checks here. Do not rely on it.")
      : !version.agreed && note("warn", "Too few Oracles vouch for this version."),
    contents(version, bounty),
    checks(version),
  );
}

/** @param {Bounty} bounty */
function titleOf({ kind, proven, decide_by }) {
  if (decide_by || !proven) return "The Worker’s result";
  return kind === "web" ? "Proven answer" : "Approved result";
}

/** @param {Bounty} bounty */
export function proof(bounty) {
  const { evidence, differs, warnings, state, pages } = bounty;
  const agreed = evidence.find((version) => version.agreed);
  const isMissing = state === "approved" && evidence.length === 0 && pages == null;
  return [
    warnings.map((warning) => note("warn", "An Oracle warns: ", theirs(warning))),
    isMissing && note("warn", "The proof was approved, but it has not arrived. It is still being fetched."),
    differs &&
      note("warn", "The Oracles’ evidence differs. A site may answer each request differently, or an Oracle may lie."),
    agreed && card(titleOf(bounty), contents(agreed, bounty)),
    agreed && agreed.checks.length > 0 && card("Checks", checks(agreed)),
    evidence.filter((version) => version !== agreed).map((version) => otherVersion(version, bounty)),
  ];
}
