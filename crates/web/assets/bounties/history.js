// What has happened in a bounty: its statuses, its Workers' tries, and its Oracles' votes.

/** @import { OracleVote, TimelineEntry, Try, VoteKind } from "#api" */
/** @import { Tone } from "../core/parts.js" */

import { h } from "../core/dom.js";
import { capital, clock, day, duration, key, money, theirs, words } from "../core/format.js";
import { badge, card, dotted, rows } from "../core/parts.js";
import { toneOf } from "./standing.js";

/** @type {Record<VoteKind, [text: string, tone: Tone]>} */
const VOTES = {
  silent: ["No answer", ""],
  accepted: ["No verdict", "info"],
  refused: ["Refused", "bad"],
  approved: ["Approved", "good"],
  rejected: ["Rejected", "bad"],
};

/** @param {number} seconds */
const dayOf = (seconds) => new Date(seconds * 1000).toDateString();

/** @param {TimelineEntry[]} entries */
export function timeline(entries) {
  const hasRoles = new Set(entries.map((entry) => entry.role)).size > 1;
  const items = entries.map(({ at, text, role, stage }, place) => {
    const isNewDay = place === 0 || dayOf(at) !== dayOf(entries[place - 1].at);
    return h(
      `li.${place === entries.length - 1 ? toneOf(stage) || "over" : "past"}`,
      h("p", theirs(capital(text))),
      h("p.hint", dotted(isNewDay && day(at), clock(at), hasRoles && `as ${words(role)}`)),
    );
  });
  return entries.length > 0 && card("Timeline", h("ol.timeline", items));
}

/** @param {OracleVote} vote */
function voteRow({ pubkey, state, reason }) {
  const detail = state !== "approved" && h("p.hint", theirs(capital(reason)));
  return h(".row", h(".main", key(pubkey), detail), badge(...VOTES[state]));
}

/**
 * Each Oracle's word, where there are several.
 * @param {OracleVote[]} all
 */
export const votes = (all) => all.length > 1 && card("Oracles", rows(all, voteRow));

/**
 * @param {Try} one
 * @param {number} count Which try it is, from 1.
 */
function tryRow({ worker, price, outcome, reason, seconds }, count) {
  const ended = outcome === "approved" ? badge("Paid", "good") : badge("Not paid", "bad");
  return h(
    ".row",
    h(
      ".main",
      h("p", `Try ${count}: `, key(worker)),
      h("p.hint", dotted(`Quoted ${money(price)}`, seconds != null && `over after ${duration(seconds)}`)),
      outcome !== "approved" && reason && h("p.hint", theirs(capital(reason))),
    ),
    outcome ? ended : badge("Under way", "info"),
  );
}

/**
 * Each Worker that was hired.
 * @param {Try[]} all
 */
export function tries(all) {
  const list = rows(all, (one) => tryRow(one, all.indexOf(one) + 1));
  return all.length > 0 && card(all.length > 1 ? "Workers tried" : "Worker", list);
}
