// The cells of a survey's table, and all that is known of one.

/** @import { Aspect, ComparedPage, ComparedRow, Survey, SurveyRow } from "#api" */

import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { host, money, sentence, theirs, time } from "../core/format.js";
import { action, download } from "../core/forms.js";
import { badge, facts, link, note } from "../core/parts.js";
import { isOpen, placeName } from "./words.js";

/** @type {Record<string, string>} What a row's `changed` can name, other than a pick. */
const CHANGES = { state: "outcome", code: "cause of failure", final_url: "address", body: "content" };
const PROOF_EXTENSIONS = { cose: "cose", tlsnotary: "tlsn" };

/** @typedef {{ name: string, text: string, isOdd: boolean }} Reading */

/**
 * What a proven cell shows: its values, or with no picks its status and the start of its body's hash.
 * @param {Survey} survey
 * @param {ComparedRow} cell
 * @returns {Reading[]}
 */
function readings({ picks }, { row, odd }) {
  /** @type {(kind: Aspect["kind"], name?: string) => boolean} */
  const isOdd = (kind, name) =>
    odd.some((aspect) => aspect.kind === kind && (!("name" in aspect) || aspect.name === name));
  const found = picks.map((name) => ({ name, text: row.values?.[name] ?? "", isOdd: isOdd("pick", name) }));
  if (picks.length === 0 || row.status !== 200 || isOdd("status")) {
    found.push({ name: "Status", text: String(row.status), isOdd: isOdd("status") });
  }
  if (picks.length === 0)
    found.push({ name: "Content", text: row.body_sha256?.slice(0, 8) ?? "", isOdd: isOdd("body") });
  return found;
}

/** @param {Reading} reading */
function reading({ name, text, isOdd }) {
  const value = theirs(text) || h("em", "empty");
  const sign = h("span", { role: "img", "aria-label": "Differs:" }, "≠ ");
  return h("p.clamp", h("span.hint", name), " ", isOdd ? h("mark.warn", sign, value) : value);
}

/** @param {SurveyRow} row */
const changes = ({ changed = [] }) =>
  changed.map((name) => (Object.hasOwn(CHANGES, name) ? CHANGES[name] : name)).join(", ");

/**
 * @param {Survey} survey
 * @param {SurveyRow} row
 */
function details(survey, row) {
  const isProven = row.state === "proven";
  const name = `${survey.survey_id.slice(0, 8)}-${row.round}-${row.row}.${PROOF_EXTENSIONS[survey.format]}`;
  const place = [row.country && placeName(row.country), row.asn && `AS${row.asn}`].filter(Boolean).join(", ");
  const values = survey.picks.map((pick) => [pick, theirs(row.values?.[pick]) || h("em", "empty")]);
  return [
    h("p.mono", theirs(row.url)),
    isProven ? facts(Object.fromEntries(values)) : note("bad", theirs(sentence(row.reason ?? "it has failed"))),
    facts({
      "Led to": row.final_url !== row.url && theirs(row.final_url),
      "Asked from": row.from && placeName(row.from),
      "Worker’s address": place,
      [isProven ? "Answered" : "Failed"]: row.time && time(row.time),
      Status: row.status,
      Changed: changes(row),
      "Paid to the Worker": money(row.cost),
    }),
    isProven && !row.proof && note("warn", "Its proof has been deleted with its bounty."),
    row.proof && h("p.hint", "Anyone can check this file with “earnest proof verify”. It holds no other page."),
    h(
      ".actions",
      row.proof && download("Download the proof", row.proof, name, "primary"),
      row.query_id && (row.proof || !isProven) && link(`#/bounties/${row.query_id}`, "See its bounty"),
    ),
  ];
}

/**
 * @param {Survey} survey
 * @param {ComparedRow} compared
 */
function cell(survey, compared) {
  const { row } = compared;
  const place = row.from && h("p.place.label", placeName(row.from));
  if (row.state === "pending") return h("td", place, h("p.hint", isOpen(survey) ? "Waiting" : "Not fetched"));
  const isProven = row.state === "proven";
  const show = () => dialog(isProven ? "A proven answer" : "A failed page", () => details(survey, row));
  const outcome = isProven
    ? readings(survey, compared).map(reading)
    : h("p.clamp", badge("Failed", "bad"), " ", h("span.hint", theirs(sentence(row.reason ?? ""))));
  const changed = changes(row) && h("p", badge(`Changed: ${changes(row)}`, "info"));
  const more = action(isProven ? "Proof" : "Details", show, "small", `row ${row.row}`);
  return h("td", place, h(".cell", h(".main", outcome, changed), more));
}

/**
 * @param {Survey} survey
 * @param {ComparedPage[]} pages
 */
export function grid(survey, pages) {
  const headings = ["Page", ...(survey.places.length > 0 ? survey.places.map(placeName) : ["Answer"])];
  /** @param {ComparedPage} page */
  const line = ({ url, cells }) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("p.clamp", theirs(host(url)))),
      cells.map((compared) => cell(survey, compared)),
    );
  const top = headings.map((text) => h("th", { scope: "col" }, text));
  const legend = [
    survey.places.length > 1 && "≠ marks what is not the same as in most places. ",
    survey.picks.length === 0 && "“Content” is a fingerprint of the answer, which changes with any byte of it.",
  ];
  return [
    h(
      ".grid",
      { tabindex: 0, role: "region", "aria-label": "Answers", "data-key": "grid" },
      h("table", h("thead", h("tr", top)), h("tbody", pages.map(line))),
    ),
    legend.some(Boolean) && h("p.hint", legend),
  ];
}
