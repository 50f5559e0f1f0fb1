// Where a role stands in a bounty, in the words and colours that the list and a bounty's page share.

/** @import { BountySummary, Holdup, Stage } from "#api" */
/** @import { Child } from "../core/dom.js" */
/** @import { Tone } from "../core/parts.js" */

import { now, time, words } from "../core/format.js";
import { badge } from "../core/parts.js";

/** The events after which a bounty may read otherwise. */
export const BOUNTY_EVENTS = ["bounty", "bounties"];

/** @type {Record<string, string>} */
export const ROLES = { requester: "You asked", worker: "You work", oracle: "You judge" };

/** @type {Partial<Record<Stage, [text: string, tone: Tone]>>} */
const STAGES = {
  asking: ["Open", "info"],
  committed: ["Open", "info"],
  accepted: ["Hired", "info"],
  released: ["Approved", "good"],
  fetching_evidence: ["Approved", "good"],
  approved: ["Approved", "good"],
  paid: ["Paid", "good"],
  refunded: ["Refunded", ""],
  expired: ["Expired", ""],
  closed: ["Closed", ""],
  cancelled: ["Withdrawn", ""],
  not_funded: ["Not funded", "bad"],
  not_chosen: ["Not chosen", ""],
  withdrawn: ["Withdrawn", ""],
  dropped: ["Dropped", "bad"],
  rejected: ["Rejected", "bad"],
  unpaid: ["Not paid", "bad"],
  refused: ["Refused", "bad"],
  hired: ["Your turn", "warn"],
  referred: ["Your turn", "warn"],
};

/** @type {Record<Holdup, string>} */
const HOLDUPS = {
  not_sent: "Not yet sent",
  not_sent_in_time: "Not sent in time",
  refund_due: "Refund due",
  not_returned: "Being withdrawn",
};

/** @param {Stage} stage */
export const toneOf = (stage) => STAGES[stage]?.[1] ?? "info";

/** @param {Pick<BountySummary, "role" | "stage" | "holdup">} summary */
export function stageBadge({ role, stage, holdup }) {
  if (holdup) return badge(HOLDUPS[holdup], "warn");
  if (role === "requester" && stage === "approved") return badge("Paid", "good");
  return badge(STAGES[stage]?.[0] ?? words(stage), toneOf(stage));
}

/** @param {Stage} stage */
function whatIsDue(stage) {
  if (["asking", "committed", "quoted", "retrying"].includes(stage)) return "Open until ";
  if (["selected", "accepted", "hired", "working"].includes(stage)) return "The work is due by ";
  if (["approved", "rejected"].includes(stage)) return "It has to be sent by ";
  return "The verdict is due by ";
}

/**
 * When the present step ends.
 * @param {BountySummary} summary
 * @returns {Child}
 */
export const deadline = ({ stage, due_at, holdup }) =>
  due_at != null && holdup !== "not_returned" && [whatIsDue(stage), time(due_at)];

/**
 * The next time at which one of these reads otherwise with no event to say so.
 * @param {BountySummary[]} summaries
 * @param {(number | null | undefined)[]} more Further times.
 */
export function nextChange(summaries, ...more) {
  const times = [...summaries.flatMap((one) => [one.due_at, one.refund_at]), ...more];
  const ahead = times.flatMap((one) => (one != null && one > now() - 1 ? [one] : []));
  return ahead.length > 0 && Math.min(...ahead);
}
