// Other people's photo jobs and tasks.

/** @import { Job, Jobs } from "#api" */
/** @import { Source } from "../core/live.js" */
/** @import { Page } from "../core/parts.js" */

import { KINDS } from "../bounties/bounties.js";
import { coordinates } from "../bounties/evidence.js";
import { stageBadge } from "../bounties/standing.js";
import { h } from "../core/dom.js";
import { host, money, now, theirs, time } from "../core/format.js";
import { action } from "../core/forms.js";
import { source } from "../core/live.js";
import { badge, card, dotted, empty, heading, link, rows } from "../core/parts.js";
import { askToTrust } from "../mints/mint.js";
import { quote } from "./quote.js";

/** The server hears of a new job only by asking the relays. */
const ASK_EVERY_SECONDS = 10;

/** @param {Job} job */
function nextStep(job) {
  const { own_part: part, query_id: id } = job;
  if (part) {
    const standing = part.role === "requester" ? badge("Your own") : stageBadge(part);
    return [standing, link(`#/bounties/${id}`, "Open", "small")];
  }
  if (!job.mint_is_trusted) return action("Trust its mint", () => askToTrust(job.mint), "small", id);
  return action("Quote", () => quote(job), "small", id);
}

/** @param {Job} job */
function row(job) {
  const place = job.near && `within ${job.within_km} km of ${coordinates(job.near)}`;
  return h(
    ".row",
    h(
      ".main",
      h("p.title.summary", theirs(job.description)),
      h("p.hint", dotted(job.kind && KINDS[job.kind], place, ["open until ", time(job.expires_at)])),
      !job.mint_is_trusted && h("p.hint", `It pays at ${host(job.mint)}, which you do not trust.`),
    ),
    h(".side", h("p.amount", money(job.bid)), nextStep(job)),
  );
}

/** @type {Page} */
export function jobsPage({ signal }) {
  /** @type {Source<Jobs>} */
  const open = source("/jobs", ["wallet"], signal);
  const timer = setInterval(() => document.hidden || open.reload(), 1000 * ASK_EVERY_SECONDS);
  signal.addEventListener("abort", () => clearInterval(timer));

  // A list that could not be refreshed stays up, but loses the jobs whose time is over.
  const current = (/** @type {Jobs} */ all) => ({ ...all, jobs: all.jobs.filter((job) => job.expires_at > now()) });
  /** @param {Jobs} shown */
  function list({ jobs, is_at_its_limit }) {
    if (jobs.length === 0) return card(null, empty("No open jobs", "New ones on your relays will appear here."));
    return card(null, rows(jobs, row), is_at_its_limit && h("p.hint", "Older jobs are left out."));
  }

  return [
    heading(
      "Jobs",
      "Photos and tasks that other people will pay for.",
      link("#/earnings", "Your earnings"),
      link("#/workers", "Workers online"),
      action("Refresh", open.reload),
    ),
    open.view(list, current),
  ];
}
