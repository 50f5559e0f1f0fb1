// The list of surveys.

/** @import { Page } from "../core/parts.js" */
/** @import { Survey, Surveys } from "#api" */

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { money, number, theirs, time } from "../core/format.js";
import { action } from "../core/forms.js";
import { source } from "../core/live.js";
import { card, dotted, empty, heading, link, rows } from "../core/parts.js";
import { nextLook, schedule, scope, stateBadge } from "./words.js";

const AT_A_TIME = 50;

/** @param {Survey} survey */
function row(survey) {
  const { totals, every } = survey;
  const outcome = dotted(
    `${number(totals.proven)} of ${number(totals.rows)} proven`,
    totals.failed > 0 && `${number(totals.failed)} failed`,
    time(survey.created_at),
  );
  return h(
    "a.row",
    { href: `#/surveys/${survey.survey_id}` },
    h(
      ".main",
      h("p.title.clip", theirs(survey.name)),
      h("p.hint", scope(survey), every && `, ${schedule(every)}`),
      h("p.hint", outcome),
    ),
    h(".side", h("span.amount", money(survey.cost.total)), stateBadge(survey)),
  );
}

/** @param {Surveys} listed */
function soonestLook({ surveys }) {
  const looks = surveys.flatMap((survey) => nextLook(survey) || []);
  return looks.length > 0 && Math.min(...looks);
}

/** @type {Page} */
export function surveysPage({ signal }) {
  let limit = AT_A_TIME;
  // One more than is shown tells whether there are older ones.
  const listed = source(() => get(`/surveys?limit=${limit + 1}`), ["bounty"], signal, soonestLook);

  function showOlder() {
    limit += AT_A_TIME;
    return listed.reload();
  }

  /** @param {Survey[]} surveys */
  function draw(surveys) {
    if (surveys.length === 0) {
      const what = "Give a list of pages, and get a table of what each says from each country, with proof.";
      return card(null, empty("No surveys yet", what));
    }
    const older = surveys.length > limit && h(".actions.centred", action("Show older surveys", showOlder));
    return [card(null, rows(surveys.slice(0, limit), row)), older];
  }

  return [
    heading("Surveys", "Many pages, from many places, in one table.", link("#/surveys/new", "New survey", "primary")),
    listed.view(
      ({ surveys }) => draw(surveys),
      ({ surveys }) => ({ surveys, limit }),
    ),
  ];
}
