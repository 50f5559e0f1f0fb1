// This home's bounties, in any role.

/** @import { BountyOverview, BountySummary } from "#api" */
/** @import { Page } from "../core/parts.js" */

import { h } from "../core/dom.js";
import { counted, money, sentence, theirs, time } from "../core/format.js";
import { source } from "../core/live.js";
import { card, dotted, empty, heading, link, rows } from "../core/parts.js";
import { figure } from "./cost.js";
import { BOUNTY_EVENTS, deadline, nextChange, ROLES, stageBadge } from "./standing.js";

export const KINDS = { web: "Page", photo: "Photo", task: "Task" };

let lastQuery = "";

/** The part of the list that was shown last. */
export const lastList = () => `#/bounties${lastQuery}`;

/**
 * What a bounty asks for, in a word or two.
 * @param {Pick<BountySummary, "kind" | "pages" | "private">} bounty
 */
export function kindOf(bounty) {
  if (bounty.pages != null) return `Batch of ${counted(bounty.pages, "page")}`;
  if (bounty.private) return "Private page";
  return bounty.kind && KINDS[bounty.kind];
}

/** @param {BountySummary} bounty */
function row(bounty) {
  const { sats, meaning } = figure(bounty);
  const total = bounty.cost?.total ?? 0;
  return h(
    "a.row.bounty",
    { href: `#/bounties/${bounty.query_id}` },
    h(
      ".main",
      h("p.title.clamp", theirs(bounty.private_url ?? bounty.url ?? bounty.description)),
      h("p.hint", dotted(ROLES[bounty.role], kindOf(bounty), deadline(bounty) || time(bounty.created_at))),
      h("p.hint.clamp", theirs(sentence(bounty.status))),
    ),
    h(
      ".side",
      h("p.amount", money(sats), " ", h("span.hint", meaning)),
      bounty.paid > 0 && total > bounty.paid && h("p.hint", `${money(total)} with fees`),
      stageBadge(bounty),
    ),
  );
}

/**
 * The list's query, which is the same in the address and in the call.
 * @param {boolean} withSurveys
 * @param {string | number | null} [before]
 */
function queryOf(withSurveys, before) {
  const query = new URLSearchParams();
  if (withSurveys) query.set("surveys", "true");
  if (before != null) query.set("before", String(before));
  return query.size > 0 ? `?${query}` : "";
}

/** @param {boolean} withSurveys */
function surveysHint(withSurveys) {
  const other = `#/bounties${queryOf(!withSurveys)}`;
  if (withSurveys) return h("p.hint", h("a", { href: other }, "Leave out the bounties of your surveys"));
  const surveys = h("a", { href: "#/surveys" }, "surveys");
  return h("p.hint", "The bounties of your ", surveys, " are left out. ", h("a", { href: other }, "List them too"));
}

/** @type {Page} */
export function bountiesPage({ query, signal }) {
  const withSurveys = query.has("surveys");
  const before = query.get("before");
  lastQuery = queryOf(withSurveys, before);
  /** @param {BountyOverview} page */
  const staleAt = (page) => nextChange([...page.waiting, ...page.bounties]);
  const overview = source(`/bounties/overview${lastQuery}`, BOUNTY_EVENTS, signal, staleAt);

  /** @param {BountyOverview} page */
  const list = ({ waiting, bounties, next_before, has_surveys }) => [
    waiting.length > 0 && card("Waiting for you", rows(waiting, row)),
    has_surveys && surveysHint(withSurveys),
    bounties.length > 0 && card(null, rows(bounties, row)),
    waiting.length + bounties.length === 0 &&
      card(
        null,
        empty(
          before || has_surveys ? "No other bounties" : "No bounties yet",
          "Ask what a site says from another network, or for a photo of a place.",
        ),
      ),
    h(
      ".actions.centred",
      before && link(`#/bounties${queryOf(withSurveys)}`, "Newest"),
      next_before != null && link(`#/bounties${queryOf(withSurveys, next_before)}`, "Older"),
    ),
  ];
  return [
    heading(
      "Bounties",
      "Pay a stranger for proof. The money stays in escrow until an Oracle approves.",
      link("#/bounties/new", "Post a bounty", "primary"),
    ),
    overview.view(list),
  ];
}
