// One bounty from request to pay or refund, and what its parties can do about it.

import { post } from "../core/api.js";
import { confirm } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { capital, clock, day, host, key, money, sentence, theirs, time, words } from "../core/format.js";
import { action, area, field, form } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, badge, card, dotted, facts, heading, note, rows } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { mintLink } from "../mints/mints.js";
import { KINDS, ROLES, stageBadge, toneOf } from "./bounties.js";
import { coordinates, proof } from "./evidence.js";

const ESCROWS = { htlc: "Hash lock", p2pk_quorum: "Quorum of keys", p2pk_frost: "FROST group" };
const CANCELLABLE = ["asking", "committed", "locking", "selected"];

export function terms(asked) {
  return facts({
    Page: asked.asked_url && h("code", asked.asked_url),
    Headers: asked.request_headers.length > 0 && asked.request_headers.map((header) => h("p", theirs(header))),
    From: asked.from.join(" or "),
    Statuses: asked.statuses !== "2xx" && asked.statuses,
    Conditions: asked.conditions.length > 0 && asked.conditions.map((condition) => h("p", theirs(condition))),
    Place: asked.near && `Within ${asked.within_km} km of ${coordinates(asked.near)}`,
    Bid: money(asked.bid),
    Cost: asked.cost?.total > 0 && money(asked.cost.total),
    Mint: h("a", { href: mintLink(asked.mint) }, host(asked.mint)),
    Oracles: [
      asked.oracle_ids.length > 1 && h("p", `${asked.quorum} of:`),
      asked.oracle_ids.map((oracle) => h("p", key(oracle))),
    ],
    Escrow: ESCROWS[asked.escrow_type],
    Proof: asked.visibility === "public" ? "Public once approved" : "For the Requester and the Oracles",
    Id: key(asked.query_id),
  });
}

function timeline(entries) {
  const hasRoles = new Set(entries.map((entry) => entry.role)).size > 1;
  const entry = ({ at, text, role, stage }, place) => {
    const isNewDay = place === 0 || day(at).textContent !== day(entries[place - 1].at).textContent;
    return h(
      `li.${place === entries.length - 1 ? toneOf(stage) || "over" : "past"}`,
      h("p", theirs(capital(text))),
      h("p.hint", dotted(isNewDay && day(at), clock(at), hasRoles && `as ${words(role)}`)),
    );
  };
  return entries.length > 0 && card("Timeline", h("ol.timeline", entries.map(entry)));
}

function votes(all) {
  const vote = ({ pubkey, state, reason }) =>
    h(".row", h(".main", key(pubkey), h("p.hint", theirs(capital(reason)))), badge(words(state), toneOf(state)));
  return all.length > 1 && card("Oracles", rows(all, vote));
}

/**
 * The Workers that were hired, once there has been more than one.
 * @param {{ worker: string, outcome: string | null, reason: string | null }[]} all
 */
function tries(all) {
  const row = ({ worker, outcome, reason }) =>
    h(
      ".row",
      h(".main", key(worker), reason && h("p.hint", theirs(capital(reason)))),
      outcome && badge(outcome === "approved" ? "Paid" : "Failed", outcome === "approved" ? "good" : "bad"),
    );
  return all.length > 1 && card("Workers tried", rows(all, row));
}

function handIn({ hired, kind, factors }, path, reload) {
  const submit = async (_, data) => {
    // An empty file input still sends one nameless file.
    if (!data.get("file").name) data.delete("file");
    await post(`${path.replace("bounties", "jobs")}/submit`, data);
    reload();
  };
  return card(
    "You are hired",
    h(
      "p",
      "The escrow is locked and checked. Hand in your evidence by ",
      h("strong", time(hired.deadline)),
      ", and keep this server running to be paid.",
    ),
    factors.includes("nonce") && facts({ "The camera has to sign": h("code", hired.challenge) }),
    form(
      "Check and hand in",
      submit,
      field(
        kind === "photo" ? "Photos" : "Files",
        h("input", { type: "file", name: "file", multiple: true, required: kind === "photo" }),
        kind === "photo" &&
          "The camera’s own file, taken since you were hired. Editing or resizing breaks its signature.",
      ),
      field("Note", area("note", { spellcheck: "true" })),
    ),
  );
}

function judging(decideBy, path, reload) {
  const decide = async (approve) => {
    const { oracle_is_running } = await post(`${path}/verdict`, { approve });
    if (!oracle_is_running) toast("Nobody hears of this verdict until you start your Oracle.", "bad");
    reload();
  };
  return card(
    "Your verdict",
    h(
      "p",
      "Is this what was asked for? Decide before ",
      h("strong", time(decideBy)),
      ", when the Requester can take the escrow back.",
    ),
    h(
      ".actions",
      action(
        "Approve",
        () =>
          confirm(
            "Approve this result?",
            "You release your part of the escrow to the Worker. It is final.",
            "Approve and release",
            () => decide(true),
          ),
        "primary",
      ),
      action(
        "Reject",
        () =>
          confirm(
            "Reject this result?",
            "Your part of the escrow goes back to the Requester. It is final.",
            "Reject it",
            () => decide(false),
          ),
        "danger",
      ),
    ),
  );
}

export function bountyPage({ id, signal }) {
  const path = `/bounties/${id}`;
  const bounty = source(path, ["bounty"], signal);
  const withdraw = (text, question, effect) =>
    action(text, () => confirm(question, effect, text, () => post(`${path}/cancel`).then(bounty.reload)), "danger");
  const top = ({ description, kind, bid, roles, hired, refund_at, state }) => [
    heading(
      h("span.clamp", theirs(description)),
      dotted(KINDS[kind], money(bid), ...roles.map((one) => ROLES[one.role])),
      roles.some(({ role, stage }) => role === "requester" && CANCELLABLE.includes(stage)) &&
        withdraw("Withdraw", "Withdraw this bounty?", "The Oracles return any money that is already locked."),
      hired && withdraw("Give up", "Give up this job?", "You will not be paid, and the Requester is told."),
    ),
    roles.map((one) => h(".standing", { role: "status" }, stageBadge(one), h("p", theirs(sentence(one.status))))),
    refund_at &&
      note(
        "info",
        state === "open" ? "Unless a proof is approved, the" : "The",
        " locked money comes back by ",
        time(refund_at),
        ", or when this server next runs. An Oracle that has accepted it keeps its fee.",
      ),
  ];
  const part =
    (...names) =>
    (data) =>
      Object.fromEntries(names.map((name) => [name, data[name]]));
  return [
    back("#/bounties", "All bounties"),
    bounty.view(top),
    h(
      ".split",
      h(
        ".stack",
        bounty.view(
          (text) => text.length > 100 && card("The request", h("p.prose", theirs(text))),
          (data) => data.description,
        ),
        bounty.view((job) => job.hired && handIn(job, path, bounty.reload), part("hired", "kind", "factors")),
        bounty.view(proof, part("body", "evidence", "differs", "warnings", "decide_by", "kind", "state")),
        bounty.view(
          (decideBy) => decideBy && judging(decideBy, path, bounty.reload),
          (data) => data.decide_by,
        ),
        bounty.view((data) => data.evidence.length === 0 && timeline(data.timeline)),
      ),
      bounty.view((data) => [
        data.evidence.length > 0 && timeline(data.timeline),
        tries(data.tries),
        votes(data.oracles),
        card("Terms", terms(data)),
      ]),
    ),
  ];
}
