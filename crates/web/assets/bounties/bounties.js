// This home's bounties, in any role.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, money, theirs, time, words } from "../core/format.js";
import { action } from "../core/forms.js";
import { source } from "../core/live.js";
import { badge, card, dotted, empty, heading, link, rows } from "../core/parts.js";

export const KINDS = { web: "Page", photo: "Photo", task: "Task" };
export const ROLES = { requester: "You asked", worker: "You work", oracle: "You judge" };

const STAGES = {
  approved: ["Approved", "good"],
  paid: ["Paid", "good"],
  refunded: ["Refunded"],
  expired: ["Expired"],
  closed: ["Closed"],
  cancelled: ["Withdrawn"],
  not_funded: ["Not funded", "bad"],
  not_chosen: ["Not chosen"],
  withdrawn: ["Withdrawn"],
  dropped: ["Dropped", "bad"],
  rejected: ["Rejected", "bad"],
  unpaid: ["Not paid", "bad"],
  refused: ["Refused", "bad"],
  hired: ["Your turn", "warn"],
  referred: ["Your turn", "warn"],
};

export const toneOf = (stage) => (STAGES[stage] ? (STAGES[stage][1] ?? "") : "info");

export function stageBadge({ role, stage }) {
  const text = role === "requester" && stage === "approved" ? "Paid" : (STAGES[stage]?.[0] ?? words(stage));
  return badge(text, toneOf(stage));
}

function row(bounty) {
  return h(
    "a.row",
    { href: `#/bounties/${bounty.query_id}` },
    h(
      ".main",
      h("p.title.clip", theirs(bounty.url ?? bounty.description)),
      h("p.hint", dotted(ROLES[bounty.role], KINDS[bounty.kind], time(bounty.created_at))),
      h("p.hint.clip", theirs(capital(bounty.status))),
    ),
    h(".side", h("p.amount", money(bounty.bid)), stageBadge(bounty)),
  );
}

export function bountiesPage({ signal }) {
  let limit = 50;
  const bounties = source(() => get(`/bounties?limit=${limit}`), ["bounty"], signal);
  const list = ({ bounties: all }) => {
    const waiting = all.filter(({ stage }) => toneOf(stage) === "warn");
    const rest = all.filter((bounty) => !waiting.includes(bounty));
    return [
      waiting.length > 0 && card("Waiting for you", rows(waiting, row)),
      rest.length > 0 && card(null, rows(rest, row)),
      all.length === 0 &&
        card(null, empty("No bounties yet", "Ask what a site says from another network, or for a photo of a place.")),
      all.length >= limit &&
        h(
          ".actions.centred",
          action("Show more", () => ((limit *= 2), bounties.reload())),
        ),
    ];
  };
  return [
    heading(
      "Bounties",
      "Pay a stranger for proof. The money stays in escrow until an Oracle approves.",
      link("#/bounties/new", "Post a bounty", "primary"),
    ),
    bounties.view(list),
  ];
}
