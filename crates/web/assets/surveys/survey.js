// One survey: how far it has come, what it has cost, and its table.

/** @import { Page } from "../core/parts.js" */
/** @import { Source } from "../core/live.js" */
/** @import { FailureCount, Survey } from "#api" */

import { get, post } from "../core/api.js";
import { confirm, dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { counted, money, number, sentence, theirs, time } from "../core/format.js";
import { action, field, form, whole } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, card, dotted, heading, note, rows, stat } from "../core/parts.js";
import { roundTable } from "./table.js";
import { isOpen, nextLook, schedule, scope, stateBadge } from "./words.js";

/**
 * @param {Survey} survey
 * @param {() => Promise<void>} reload
 */
async function askForABudget({ survey_id }, reload) {
  // The heading with this button is not drawn again when only the cost changes.
  /** @type {Survey} */
  const { budget, cost } = await get(`/surveys/${survey_id}`);
  dialog("Raise the budget", ({ close }) => {
    /** @param {Record<string, string>} fields */
    async function raise(fields) {
      await post(`/surveys/${survey_id}/budget`, { budget: Number(fields.budget) });
      close();
      await reload();
    }
    const hint = `The most sats for the whole survey, with the ${money(cost.total)} that it has cost so far.`;
    return form("Go on", raise, field("New budget", whole("budget", { required: true, min: budget }), hint));
  });
}

/**
 * @param {Survey} survey
 * @param {() => Promise<void>} reload
 */
function title(survey, reload) {
  const stop = () => post(`/surveys/${survey.survey_id}/stop`).then(reload);
  const consequence = "It cannot be started again. Its rows are kept, and pages that are being fetched are still paid.";
  const askToStop = () => confirm("Stop this survey?", consequence, "Stop for good", stop);
  const about = dotted(scope(survey), survey.every && schedule(survey.every), ["begun ", time(survey.created_at)]);
  const takesABudget = survey.state === "paused" && survey.background && survey.budget != null;
  return heading(
    theirs(survey.name),
    about,
    stateBadge(survey),
    takesABudget && action("Raise the budget", () => askForABudget(survey, reload)),
    isOpen(survey) && action("Stop", askToStop, "danger"),
  );
}

/** @param {Survey} survey */
function progress({ state, reason, next_round_at, list_rows, places, totals, rounds, every, background }) {
  if (reason) return note("warn", theirs(sentence(reason)));
  if (state === "paused") {
    if (background) return note("info", "It goes on in a moment.");
    return note("warn", "Nothing is running it now. If it was begun in a terminal, the same command goes on with it.");
  }
  if (state !== "running") return null;
  if (next_round_at) return note("info", `Round ${rounds + 1} begins on `, time(next_round_at), ".");
  const all = list_rows * Math.max(1, places.length);
  const done = all - totals.pending;
  const text = `${every ? `Round ${rounds}: ` : ""}${number(done)} of ${counted(all, "answer")} done`;
  return h("label.field", h("span.hint", text), h("progress", { max: all, value: done }));
}

/** @param {Survey} survey */
function figures(survey) {
  const { totals, cost, budget, rounds } = survey;
  const inRounds = rounds > 1 ? `, in ${number(rounds)} rounds` : "";
  const shares = `Workers ${number(cost.worker)}, Oracles ${number(cost.oracles)}, mint ${number(cost.mint)}`;
  const left = totals.pending > 0 && `${number(totals.pending)} ${isOpen(survey) ? "still to come" : "not fetched"}`;
  return h(
    ".stats",
    stat("Proven", number(totals.proven), `Of ${counted(totals.rows, "answer")}${inRounds}`),
    stat("Failed", number(totals.failed), left),
    stat(isOpen(survey) ? "Cost so far" : "Cost", money(cost.total), shares),
    stat(budget ? "Budget" : "Cost limit", money(budget ?? survey.most_cost), `At a bid of ${money(survey.bid)}`),
  );
}

/** @param {FailureCount[]} failures */
function causes(failures) {
  /** @param {FailureCount} failure */
  const cause = ({ rows, reason }) =>
    h(
      ".row",
      h("span.amount", counted(rows, "answer")),
      h("p.main", rows > 1 && "Such as: ", theirs(sentence(reason))),
    );
  const price = h("p.hint", "No Worker is paid for a failure, and it has no proof.");
  return failures.length > 0 && card("Why some failed", price, rows(failures, cause));
}

/** @type {Page} */
export function surveyPage({ id, query, signal }) {
  /** @type {Source<Survey>} */
  const survey = source(`/surveys/${id}`, ["bounty"], signal, nextLook);
  const table = roundTable(query, signal);
  return [
    back("#/surveys", "All surveys"),
    survey.view(
      (/** @type {unknown} */ _, all) => title(all, survey.reload),
      ({ state, reason, next_round_at, budget }) => [state, reason, next_round_at, budget],
    ),
    survey.view((all) => [progress(all), figures(all)]),
    survey.view(table.follow),
    table.element,
    survey.view(causes, ({ totals }) => totals.failures),
  ];
}
