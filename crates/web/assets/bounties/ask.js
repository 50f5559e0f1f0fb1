// Posting a bounty.

/** @import { Page } from "../core/parts.js" */
/** @import { BountyFields } from "#api" */

import { Failure } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { discardDraft, drafted } from "../core/drafts.js";
import { area, choice, field, form, input, whole } from "../core/forms.js";
import { back, card, heading } from "../core/parts.js";
import { goTo, spend } from "../core/spending.js";
import { costPanel } from "./cost_panel.js";
import { oraclePicker, withAnOracle } from "./oracle_picker.js";
import { placesField } from "./places_field.js";
import {
  conditionFields,
  loginField,
  moreTerms,
  pair,
  picksField,
  requestFields,
  termsIn,
  textIn,
  tick,
  visibilityField,
} from "./terms_fields.js";
import { trial } from "./trial.js";

const DRAFT = "bounty";

/**
 * @param {() => BountyFields} bounty
 * @param {AbortSignal} signal
 */
const pageFields = (bounty, signal) => [
  field(
    "Address",
    input("url", { required: true, inputmode: "url", placeholder: "https://shop.example.com/tea" }),
    "It is published, unless you publish only the domain.",
  ),
  tick("private", "Publish only the domain", "The Worker that is hired and the Oracles get the rest."),
  picksField(),
  conditionFields(),
  requestFields(
    loginField(),
    field(
      "Body to send",
      area("post", { rows: 2 }),
      "It makes the request a POST, which few Workers send. Trying it from here really sends it.",
    ),
  ),
  trial(bounty),
  placesField(signal, "A Worker in any one of them will do."),
];

const photoFields = () => [
  field(
    "What the photo is to show",
    area("photo", { required: true, spellcheck: "true" }),
    "It has to come from a camera that signs its pictures.",
  ),
  pair(
    field("Near", input("near", { placeholder: "53.5436, 9.9660" }), "Latitude and longitude, if the place matters."),
    field("Within", input("within", { placeholder: "500m" }), "With its unit, as in 500m or 2km."),
  ),
  choice(
    "checkbox",
    { name: "judged", checked: true },
    "Have the Oracles judge what it shows",
    "Without this, a photo of anything is paid for if its signature, place and time are right.",
  ),
  tick("nonce", "The camera has to sign this bounty’s own code", "It shows that the photo is new. Few cameras can."),
];

const taskFields = () =>
  field(
    "What is to be done",
    area("task", { rows: 4, required: true, spellcheck: "true" }),
    "The Oracles judge the result by this text, which is published.",
  );

/**
 * Only the fields of the chosen kind are in the form, so the others are left out.
 * @param {FormData} data
 * @returns {BountyFields}
 */
const bountyIn = (data) => ({
  ...termsIn(data),
  url: data.get("url")?.toString(),
  private: data.has("private"),
  post: textIn(data, "post"),
  photo: data.get("photo")?.toString(),
  near: textIn(data, "near"),
  within: textIn(data, "within"),
  judged: data.has("photo") ? data.has("judged") : undefined,
  nonce: data.has("nonce"),
  task: data.get("task")?.toString(),
});

/**
 * @param {Record<string, string>} _fields
 * @param {FormData} data
 */
async function publish(_fields, data) {
  const bounty = bountyIn(data);
  // The API would take a small number with no unit as kilometres.
  if (bounty.within && !/m\s*$/i.test(bounty.within)) {
    throw new Failure({ message: "give the radius with its unit, as in 500m or 2km", field: "within" });
  }
  const { answer, earlier } = await spend("/bounties", withAnOracle(bounty));
  discardDraft(DRAFT);
  goTo(`#/bounties/${answer.query_id}`, "bounty", earlier);
}

/**
 * The kinds of proof, and the fields of the one that is chosen. Those of the others keep what was typed.
 * @param {() => BountyFields} bounty
 * @param {AbortSignal} signal
 */
function whatIsWanted(bounty, signal) {
  const fields = { page: pageFields(bounty, signal), photo: photoFields(), task: taskFields() };
  const shown = h(".stack", fields.page);
  /**
   * @param {keyof typeof fields} value
   * @param {string} label
   * @param {string} hint
   */
  function kind(value, label, hint) {
    const onchange = () => fill(shown, fields[value]);
    return choice("radio", { name: "kind", value, checked: value === "page", onchange }, label, hint);
  }
  const kinds = [
    kind("page", "A page", "What a site says"),
    kind("photo", "A photo", "Of a place, now"),
    kind("task", "A task", "Anything else"),
  ];
  return card("What do you want proof of?", h("fieldset.tiles", { "aria-label": "Kind of proof" }, kinds), shown);
}

/** @type {Page} */
export function askPage({ signal }) {
  const bid = field(
    "Bid in sats",
    whole("bid", { required: true }),
    "The most that the Worker gets. Fees come on top.",
  );
  const cost = card("Your bid, and what it costs", bid);
  /** @type {HTMLFormElement} */
  const posting = form(
    "Post the bounty",
    publish,
    whatIsWanted(() => bountyIn(new FormData(posting)), signal),
    card("Terms", oraclePicker(signal), visibilityField(), moreTerms(signal)),
    cost,
  );
  cost.append(costPanel(posting, signal));
  const lead = "No money is locked until a Worker has quoted. If no proof is approved, the Worker’s pay comes back.";
  return h(
    ".narrow.stack",
    back("#/bounties", "All bounties"),
    heading("Post a bounty", lead),
    drafted(DRAFT, posting),
  );
}
