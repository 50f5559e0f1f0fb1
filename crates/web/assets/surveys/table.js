// One round of a survey as a table of pages by places, a part at a time.

/** @import { Source } from "../core/live.js" */
/** @import { ComparedPage, ComparedPages, Survey } from "#api" */

import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { number } from "../core/format.js";
import { action, download, field, select, whole } from "../core/forms.js";
import { source } from "../core/live.js";
import { card, empty } from "../core/parts.js";
import { grid } from "./grid.js";

const PAGES_SHOWN = 50;

/** @type {Record<string, { label: string, none: string, isFor: (survey: Survey) => boolean }>} */
const FILTERS = {
  "": { label: "All pages", none: "No pages", isFor: () => true },
  differs: { label: "Different between places", none: "No differences", isFor: ({ places }) => places.length > 1 },
  failed: { label: "With a failure", none: "No failures", isFor: () => true },
  changed: { label: "Changed since the round before", none: "No changes", isFor: ({ rounds }) => rounds > 1 },
};

/**
 * The part of the table that the user has chosen. It is kept in the address.
 * @typedef {object} Part
 * @property {number} round With 0, whichever is the latest.
 * @property {string} only A key of `FILTERS`.
 * @property {number} offset
 */

/** @typedef {ComparedPages & { survey: Survey, part: Part }} Shown */

/**
 * @param {URLSearchParams} query
 * @returns {Part}
 */
function partIn(query) {
  const [round, offset] = ["round", "offset"].map((name) => Math.max(0, Math.floor(Number(query.get(name))) || 0));
  const only = query.get("only") ?? "";
  return { round, offset, only: Object.hasOwn(FILTERS, only) ? only : "" };
}

/** @param {Record<string, string | number>} values Those that are empty or 0 are left out. */
const queryOf = (values) =>
  new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));

/**
 * The server looks through only so many rows in a call, so a filter can take several to fill the table.
 * @param {Survey} survey
 * @param {Part} part
 * @param {(offset: number) => boolean} goesOn It is told how far the search has come.
 * @returns {Promise<Shown>}
 */
async function readPart(survey, part, goesOn) {
  const round = Math.min(part.round || survey.rounds, survey.rounds);
  /** @type {ComparedPage[]} */
  const pages = [];
  for (let offset = part.offset; ; ) {
    const query = queryOf({ round, only: part.only, offset, limit: PAGES_SHOWN - pages.length });
    /** @type {ComparedPages} */
    const read = await get(`/surveys/${survey.survey_id}/pages?${query}`);
    pages.push(...read.pages);
    if (!read.next_offset || pages.length === PAGES_SHOWN || !goesOn(read.next_offset)) {
      return { ...read, pages, survey, part };
    }
    offset = read.next_offset;
  }
}

/**
 * @param {Shown} shown
 * @param {(change: Partial<Part>) => void} choose
 */
function toolbar({ survey, part, round }, choose) {
  const filters = Object.entries(FILTERS).filter(([only, { isFor }]) => isFor(survey) || only === part.only);
  const options = filters.map(([only, { label }]) => [only, label]);
  const filter = select("only", options, { "data-key": "only" });
  filter.value = part.only;
  filter.addEventListener("change", () => choose({ only: filter.value, offset: 0 }));

  const rounds = whole("round", { max: survey.rounds, value: round, "data-key": "round" });
  rounds.addEventListener("change", () => {
    if (rounds.reportValidity()) choose({ round: rounds.valueAsNumber < survey.rounds ? rounds.valueAsNumber : 0 });
  });

  const path = `/api/v1/surveys/${survey.survey_id}`;
  const name = `survey-${survey.survey_id.slice(0, 8)}`;
  const hasRounds = survey.rounds > 1;
  return h(
    ".toolbar",
    field("Show", filter),
    hasRounds && field(`Round, of ${number(survey.rounds)}`, rounds),
    h(
      ".actions",
      download(hasRounds ? "CSV of all rounds" : "Download CSV", `${path}/table`, `${name}.csv`),
      download(
        hasRounds ? "Report on this round" : "Download report",
        `${path}/report?round=${round}`,
        `${name}-round-${round}.html`,
      ),
    ),
  );
}

/** @param {Shown} shown */
function contents({ survey, part, pages, totals }) {
  if (pages.length > 0) return grid(survey, pages);
  const where = part.offset > 0 ? "in the rest of the list" : "in this round";
  const soFar = totals.pending > 0 ? ", among the answers that have come" : "";
  return empty(FILTERS[part.only].none, `There are none ${where}${soFar}.`);
}

/** @param {Survey} survey */
const progressOf = ({ state, rounds, totals }) => JSON.stringify([state, rounds, totals]);

/** @type {(shown: Shown) => unknown} All that the toolbar depends on, so that new rows do not interrupt its use. */
const toolbarState = ({ part, round, survey }) => [part.only, round, survey.rounds];

/** @type {(shown: Shown) => unknown} */
const pagerState = ({ part, next_offset, pages }) => [part, next_offset, pages.length];

/**
 * The table, which is read anew whenever `follow` is given a survey that has moved on.
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function roundTable(query, signal) {
  const element = h(".view");
  const status = h("p.hint.progress", { role: "status" });
  let part = partIn(query);
  /** @type {number[]} The offsets that "Next" has led on from. Under a filter they cannot be worked out. */
  let trail = [];
  /** @type {Survey} */
  let survey;
  /** @type {Source<Shown> | undefined} */
  let shown;

  /** @param {Partial<Part>} change */
  function choose(change, newTrail = /** @type {number[]} */ ([])) {
    part = { ...part, ...change };
    trail = newTrail;
    history.replaceState(null, "", `#/surveys/${survey.survey_id}?${queryOf(part)}`);
    shown?.reload();
  }

  /** @returns {Promise<Shown>} */
  async function read() {
    const asked = part;
    /** @param {number} offset */
    function goesOn(offset) {
      fill(status, `Looked through ${number(offset)} of ${number(survey.list_rows)} pages…`);
      return asked === part && !signal.aborted;
    }
    const found = await readPart(survey, asked, goesOn).finally(() => fill(status));
    // A search that another choice has cut short must not be shown as if it had found nothing more.
    return asked === part ? found : read();
  }

  /** @param {Shown} data */
  function pager({ part: { offset, only }, next_offset, pages }) {
    if (offset === 0 && !next_offset) return null;
    /** @type {(to: number, newTrail: number[]) => void} */
    const turn = (to, newTrail) => {
      choose({ offset: to }, newTrail);
      element.scrollIntoView();
    };
    const before = () => trail.at(-1) ?? (only ? 0 : Math.max(0, offset - PAGES_SHOWN));
    const first = whole("first", { max: survey.list_rows, "data-key": "first" });
    first.addEventListener("change", () => first.value && first.reportValidity() && turn(first.valueAsNumber - 1, []));
    const range = `${number(offset + 1)} to ${number(next_offset ?? survey.list_rows)} of ${number(survey.list_rows)}`;
    return h(
      ".toolbar",
      field("Go to page", first),
      pages.length > 0 && h("p.hint", `${only ? "Among pages" : "Pages"} ${range}`),
      h(
        ".actions",
        offset > 0 && action("Previous", () => turn(before(), trail.slice(0, -1))),
        next_offset && action("Next", () => turn(next_offset, [...trail, offset])),
      ),
    );
  }

  /** @param {Survey} latest */
  function follow(latest) {
    const isAsBefore = survey && progressOf(survey) === progressOf(latest);
    survey = latest;
    if (isAsBefore) return;
    if (shown) return void shown.reload();
    shown = source(read, [], signal);
    // The first view of a source is the one that shows its failures.
    const body = shown.view(contents);
    const top = shown.view((/** @type {unknown} */ _, data) => toolbar(data, choose), toolbarState);
    const bottom = shown.view((/** @type {unknown} */ _, data) => pager(data), pagerState);
    fill(element, card(null, top, status, body, bottom));
  }

  return { element, follow };
}
