// One bounty from request to pay or refund, and what its parties can do about it.

/** @import { Bounty, BountySummary } from "#api" */
/** @import { Page } from "../core/parts.js" */

import { post } from "../core/api.js";
import { confirm } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { money, sentence, theirs } from "../core/format.js";
import { action } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, card, dotted, heading, link, note } from "../core/parts.js";
import { sentEvidence, waitingQuote } from "../work/own_job.js";
import { kindOf, lastList } from "./bounties.js";
import { costCard, figure, refundNote } from "./cost.js";
import { proof } from "./evidence.js";
import { timeline, tries, votes } from "./history.js";
import { BOUNTY_EVENTS, deadline, nextChange, ROLES, stageBadge } from "./standing.js";
import { terms } from "./terms.js";
import { handIn, judging } from "./turns.js";

const CANCELLABLE = ["asking", "committed", "locking", "selected"];
/** A longer request, or one of several lines, is shown whole under the heading. */
const LONGEST_HEADING = 100;

/** @param {string} description */
const fitsAHeading = (description) => description.length <= LONGEST_HEADING && !description.includes("\n");

/** @param {BountySummary} summary */
const canBeWithdrawn = ({ role, stage, holdup }) =>
  role === "requester" && CANCELLABLE.includes(stage) && holdup !== "not_returned";

/** @param {Bounty} bounty */
function title({ private_url, asked_url, description }) {
  const url = private_url ?? asked_url;
  // An address is whole among the terms.
  if (url) return h("span.clamp", theirs(url));
  return fitsAHeading(description) ? theirs(description) : h("span.clamp", theirs(description));
}

/** @param {BountySummary} role */
function standing(role) {
  // The forms for handing in and judging give their own times.
  const hasAForm = role.waits_for_you && !role.holdup;
  const due = !hasAForm && deadline(role);
  const text = h("p", theirs(sentence(role.status)), due && [" ", due, "."]);
  return h(".standing", { role: "status" }, stageBadge(role), text);
}

/** @param {BountySummary} role */
function adviceOnSending({ role, holdup, waits_for_you }) {
  if (holdup !== "not_sent") return null;
  if (role === "requester") {
    const relays = h("a", { href: "#/xray" }, "See how the relays are doing");
    return note("warn", "Workers may not see it yet. This server keeps trying, and no money is locked. ", relays, ".");
  }
  return (
    waits_for_you && note("warn", "Nobody has heard of your verdict. Start “earnest oracle” if it is not running.")
  );
}

/**
 * @param {Bounty} bounty
 * @param {() => Promise<void>} reload
 */
function top(bounty, reload) {
  const { query_id, roles, hired, survey } = bounty;
  /** @type {(text: string, question: string, effect: string) => HTMLElement} */
  const withdraw = (text, question, effect) => {
    const cancel = () => post(`/bounties/${query_id}/cancel`).then(reload);
    return action(text, () => confirm(question, effect, text, cancel), "danger");
  };
  const { sats, meaning } = figure(roles[0]);
  return [
    heading(
      title(bounty),
      dotted(kindOf(bounty), `${money(sats)} ${meaning}`, ...roles.map((one) => ROLES[one.role])),
      survey && link(`#/surveys/${survey}`, "Open its survey"),
      roles.some(canBeWithdrawn) &&
        withdraw(
          "Withdraw",
          "Withdraw this bounty?",
          "The Oracles return any money that is already locked, but the mint keeps its fees.",
        ),
      hired && withdraw("Give up", "Give up this job?", "You will not be paid, and the Requester is told."),
    ),
    roles.map(standing),
    roles.map(adviceOnSending),
    refundNote(bounty),
  ];
}

/** @param {Bounty} bounty */
function wholeRequest({ kind, description }) {
  return kind !== "web" && !fitsAHeading(description) && card("The request", h("p.prose", theirs(description)));
}

/**
 * Has a view drawn again only when these fields change, since that empties a form and loads images anew.
 * @param {(keyof Bounty)[]} names
 * @returns {(bounty: Bounty) => unknown}
 */
function only(...names) {
  return (bounty) => names.map((name) => bounty[name]);
}

/** @type {Page} */
export function bountyPage({ id, signal }) {
  /** @param {Bounty} data */
  const staleAt = (data) => nextChange(data.roles, data.decide_by);
  const { view, reload } = source(`/bounties/${id}`, BOUNTY_EVENTS, signal, staleAt);
  return [
    back(lastList(), "All bounties"),
    view((bounty) => top(bounty, reload)),
    h(
      ".split",
      h(
        ".stack",
        view(wholeRequest),
        view((bounty) => waitingQuote(bounty, reload)),
        view(sentEvidence, (bounty) => bounty.sent),
        view((_, bounty) => handIn(bounty, reload), only("hired")),
        view((_, bounty) => proof(bounty), only("evidence", "differs", "warnings", "decide_by", "state", "proven")),
        view((_, bounty) => judging(bounty, reload), only("decide_by")),
        view((bounty) => bounty.evidence.length === 0 && timeline(bounty.timeline)),
      ),
      view((bounty) => [
        costCard(bounty),
        tries(bounty.tries),
        votes(bounty.oracles),
        bounty.evidence.length > 0 && timeline(bounty.timeline),
        card("Terms", terms(bounty)),
      ]),
    ),
  ];
}
