// Other people's photo jobs and tasks.

import { post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { host, key, money, theirs, time } from "../core/format.js";
import { action, choice, field, form, whole } from "../core/forms.js";
import { source } from "../core/live.js";
import { badge, card, dotted, empty, heading, rows } from "../core/parts.js";
import { askToTrust } from "../mints/mint.js";
import { KINDS } from "./bounties.js";
import { terms } from "./bounty.js";
import { coordinates } from "./evidence.js";

/** The server hears of a new job only by asking the relays. */
const ASK_EVERY_MS = 10_000;

function quote(job, own) {
  const offer = async ({ price }, data) => {
    const oracles = data.getAll("oracle");
    if (oracles.length < job.quorum) throw new Error(`tick at least ${job.quorum} of its Oracles, or leave this job`);
    await post(`/jobs/${job.query_id}/quote`, { oracles, price: Number(price) });
    location.hash = `#/bounties/${job.query_id}`;
  };
  const oracle = (value) =>
    choice("checkbox", { name: "oracle", value, checked: own.includes(value) }, [
      key(value),
      " ",
      own.includes(value) && badge("Yours", "info"),
    ]);
  dialog("Quote for this job", () =>
    form(
      "Send the quote",
      offer,
      h("p.prose", theirs(job.description)),
      terms(job),
      field("Your price in sats", whole("price", { required: true, value: job.bid, max: job.bid })),
      h("fieldset.stack", h("legend.label", "Oracles that you trust to release your pay"), job.oracles.map(oracle)),
      h("p.hint", "Start only once you are hired. Then the money is locked for you."),
    ),
  );
}

export function jobsPage({ session, signal }) {
  const jobs = source("/jobs", ["wallet"], signal);
  const timer = setInterval(() => document.hidden || jobs.reload(), ASK_EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  const row = (job) =>
    h(
      ".row",
      h(
        ".main",
        h("p.title.clamp", theirs(job.description)),
        h(
          "p.hint",
          dotted(KINDS[job.kind], job.near && `within ${job.within_km} km of ${coordinates(job.near)}`, [
            "open until ",
            time(job.expires_at),
          ]),
        ),
        !job.mint_is_trusted && h("p.hint", `It pays at ${host(job.mint)}, which you do not trust.`),
      ),
      h(
        ".side",
        h("p.amount", money(job.bid)),
        job.mint_is_trusted
          ? action("Quote", () => quote(job, session.oracles), "small", job.query_id)
          : action("Trust its mint", () => askToTrust(job.mint), "small", job.query_id),
      ),
    );
  return [
    heading("Jobs", "Photos and tasks that other people will pay for.", action("Refresh", jobs.reload)),
    jobs.view(({ jobs }) =>
      card(
        null,
        jobs.length > 0 ? rows(jobs, row) : empty("No open jobs", "New ones on your relays will appear here."),
      ),
    ),
  ];
}
