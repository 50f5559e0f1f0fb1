// What this home has done as a Worker, and what it was paid.

/** @import { LoggedJob, WorkDay, WorkLog } from "#api" */
/** @import { Source } from "../core/live.js" */
/** @import { Page } from "../core/parts.js" */

import { KINDS } from "../bounties/bounties.js";
import { stageBadge } from "../bounties/standing.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, money, now, number, sum, theirs, time } from "../core/format.js";
import { download, growingLimit } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, card, dotted, empty, heading, link, rows, stat } from "../core/parts.js";

const JOBS_AT_ONCE = 50;
const DAYS_AT_ONCE = 7;
const DAY_SECONDS = 86_400;

/**
 * The day in UTC, as the log writes it.
 * @param {number} daysAgo
 */
const utcDay = (daysAgo) => new Date(1000 * (now() - daysAgo * DAY_SECONDS)).toISOString().slice(0, 10);

/** @param {WorkLog} log */
function totals({ days, total }) {
  /**
   * @param {string} label
   * @param {number} count
   */
  function lastDays(label, count) {
    const some = days.filter(({ day }) => day > utcDay(count));
    return stat(label, money(sum(some, "paid")), counted(sum(some, "jobs"), "job"));
  }
  return h(
    ".stats",
    lastDays("Today (UTC)", 1),
    lastDays("7 days", 7),
    lastDays("30 days", 30),
    stat("In all", money(total.paid), `${number(total.paid_jobs)} of ${counted(total.jobs, "job")} paid`),
  );
}

/** @param {WorkDay} totals */
function dayRow({ day, jobs, paid_jobs, paid }) {
  const date = new Date(day).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
  return h(
    ".row",
    h(".main", h("p.title", date), h("p.hint", `${number(paid_jobs)} of ${counted(jobs, "job")} paid`)),
    h("p.amount", money(paid)),
  );
}

/** @param {LoggedJob} job */
function jobRow(job) {
  const isABatch = job.urls.length > 1;
  const hosts = [...new Set(job.connections.map(({ host }) => host))];
  return h(
    "a.row",
    { href: `#/bounties/${job.query_id}` },
    h(
      ".main",
      h("p.title.summary", isABatch ? counted(job.urls.length, "page") : theirs(job.description ?? job.url)),
      h("p.hint", dotted(job.kind && KINDS[job.kind], job.method === "POST" && "POST", time(job.time))),
      hosts.length > 0 && h("p.hint", "Connected to ", theirs(hosts.join(", "))),
      job.paid !== job.price && h("p.hint", `You quoted ${money(job.price)}`),
    ),
    h(".side", h("p.amount", money(job.paid)), stageBadge({ role: "worker", stage: job.outcome })),
  );
}

/** @type {Page} */
export function earningsPage({ signal }) {
  const reload = () => log.reload();
  const limits = { jobs: growingLimit(JOBS_AT_ONCE, reload), days: growingLimit(DAYS_AT_ONCE, reload) };
  /** @type {Source<WorkLog>} */
  const log = source(() => get(`/work/log?limit=${limits.jobs.rows}`), ["bounty"], signal);

  /** @param {"jobs" | "days"} list */
  const more = (list) => h(".actions.centred", limits[list].button(list, `Show more ${list}`));

  /** @param {WorkLog} data */
  function content(data) {
    const { jobs, days, total } = data;
    if (total.jobs === 0) {
      const advice = "Take a photo job or a task, or run “earnest work” to fetch pages for others.";
      return card(null, empty("No work yet", advice, link("#/jobs", "See the open jobs")));
    }
    return [
      totals(data),
      h(
        ".pair",
        h(
          ".stack",
          card("By day (UTC)", rows(days.slice(0, limits.days.rows), dayRow)),
          days.length > limits.days.rows && more("days"),
        ),
        h(".stack", card("Jobs", rows(jobs, jobRow)), total.jobs > limits.jobs.rows && more("jobs")),
      ),
    ];
  }

  return [
    back("#/jobs", "Jobs"),
    heading(
      "Your earnings",
      "Each page, photo and task that you were hired for, and what it brought after all fees.",
      download("Download as CSV", "/api/v1/work/log.csv", "work-log.csv"),
    ),
    log.view(content, (data) => ({ ...data, shownDays: limits.days.rows })),
  ];
}
