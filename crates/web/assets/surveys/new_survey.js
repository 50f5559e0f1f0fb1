// Starting a survey.

/** @import { Page } from "../core/parts.js" */
/** @import { SurveyFields, SurveyPreview } from "#api" */

import { oraclePicker, withAnOracle } from "../bounties/oracle_picker.js";
import { placesField } from "../bounties/places_field.js";
import * as terms from "../bounties/terms_fields.js";
import { showTrial, trialResult } from "../bounties/trial.js";
import { Failure, post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { fill, h } from "../core/dom.js";
import { discardDraft, drafted } from "../core/drafts.js";
import { counted, host, money, number, theirs } from "../core/format.js";
import { action, field, form, input, select, whole } from "../core/forms.js";
import { back, card, facts, heading, note } from "../core/parts.js";
import { goTo, spend } from "../core/spending.js";
import { discardListFile, listField } from "./list_field.js";
import { schedule, scope } from "./words.js";

const DRAFT = "survey";
const PERIODS = [
  ["", "Only once"],
  [3600, "Every hour"],
  [6 * 3600, "Every 6 hours"],
  [12 * 3600, "Every 12 hours"],
  [86_400, "Every day"],
  [7 * 86_400, "Every week"],
];

/**
 * @param {FormData} data
 * @param {Pick<SurveyFields, "list" | "list_base64" | "name">} list
 * @returns {SurveyFields}
 */
function surveyIn(data, list) {
  const [every, budget] = ["every", "budget"].map((name) => Number(terms.textIn(data, name)) || undefined);
  if (every && !budget) throw new Failure({ message: "a survey that repeats needs a budget", field: "budget" });
  return {
    ...withAnOracle(terms.termsIn(data)),
    ...list,
    name: terms.textIn(data, "name") ?? list.name,
    every,
    budget,
  };
}

/**
 * @param {SurveyFields} survey
 * @param {SurveyPreview} preview
 */
function summary({ bid, budget, every }, preview) {
  const { first_urls, list_rows, most_cost, usual_least_bid } = preview;
  const firstPages = first_urls.map((url) => h("p.clip", theirs(host(url))));
  const unlisted = list_rows - first_urls.length;
  const cautions = [
    Number(bid) < usual_least_bid &&
      `Most Workers pass over so low a bid. Try ${money(usual_least_bid)} for each page.`,
    budget &&
      budget < most_cost &&
      "The budget may run out before the last page. The survey then pauses until you raise it.",
    !preview.batched && "On these terms each page pays fees of its own, and its whole address is published.",
  ];
  return [
    h("p", `${scope(preview)}${every ? `, ${schedule(every)}` : ""}.`),
    h(".hint", firstPages, unlisted > 0 && h("p", `and ${number(unlisted)} more`)),
    facts({
      [every ? "A round costs at most" : "It costs at most"]: h("span.amount", money(most_cost)),
      "Never more in all than": budget && h("span.amount", money(budget)),
    }),
    h(
      "p.hint",
      "That allows for the highest fees and for further tries. Workers are paid only for pages that are proven.",
    ),
    cautions.map((caution) => caution && note("warn", caution)),
  ];
}

/**
 * @param {SurveyFields} survey
 * @param {SurveyPreview} preview
 */
function confirmStart(survey, preview) {
  async function start() {
    const { answer, earlier } = await spend("/surveys", survey);
    discardDraft(DRAFT);
    discardListFile();
    goTo(`#/surveys/${answer.survey_id}`, "survey", earlier);
  }
  dialog("Start this survey?", () => form("Start the survey", start, summary(survey, preview)));
}

/** @type {Page} */
export function newSurveyPage({ signal }) {
  const list = listField();
  const trial = h(".view", { "aria-live": "polite" });

  async function firstPage() {
    const asked = { ...terms.termsIn(new FormData(element)), ...(await list.read()), dry_run: true };
    const tried = await post("/surveys", asked);
    return [h("p.hint", `The list has ${counted(tried.list_rows, "page")}. This is the first.`), trialResult(tried)];
  }

  /** @param {FormData} data */
  async function review(data) {
    const survey = surveyIn(data, await list.read());
    const preview = await post("/surveys/preview", survey);
    if (!signal.aborted) confirmStart(survey, preview);
  }

  const pages = card("Pages", list.fields, placesField(signal, "Every page is fetched from each of them."));
  const values = card(
    "What to read from each",
    terms.picksField(),
    h(
      ".actions",
      action("Try the first page", () => showTrial(trial, firstPage)),
      h("span.hint", "It is free. The site sees this machine’s address."),
    ),
    trial,
    terms.conditionFields(),
    terms.requestFields(),
  );
  const price = card(
    "Price and schedule",
    terms.pair(
      field(
        "Bid for each page",
        whole("bid", { required: true }),
        "In sats, for each place. In a long list 1 or 2 will do. Fees come on top.",
      ),
      field("Budget", whole("budget"), "The most sats for the whole survey. One that repeats needs it."),
      field("Repeat", select("every", PERIODS), "Rounds are made only while “earnest serve” runs."),
      field("Name", input("name", { maxlength: 200 }), "By default the file’s, or the first site’s."),
    ),
    oraclePicker(signal),
    terms.moreTerms(signal),
  );
  const element = form("See the cost", (_, data) => review(data), pages, values, price);
  // A trial is of what those two cards held then.
  for (const part of [pages, values]) part.addEventListener("input", () => fill(trial));
  return h(
    ".narrow.stack",
    back("#/surveys", "All surveys"),
    heading("New survey", "You see the most that it can cost before it starts."),
    drafted(DRAFT, element),
  );
}
