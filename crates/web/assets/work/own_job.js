// What only its Worker sees on a bounty's page: the quote that waits, and what was handed in.

/** @import { Bounty, SentEvidence } from "#api" */

import { file } from "../bounties/evidence.js";
import { post } from "../core/api.js";
import { confirm } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { theirs, time } from "../core/format.js";
import { action } from "../core/forms.js";
import { card } from "../core/parts.js";

/**
 * @param {Bounty} bounty
 * @param {() => unknown} reload
 */
export function waitingQuote({ query_id, kind, roles, expires_at }, reload) {
  const stage = roles.find(({ role }) => role === "worker")?.stage;
  if (kind === "web" || (stage !== "quoted" && stage !== "selected")) return false;
  const withdraw = () =>
    confirm(
      "Withdraw your quote?",
      "Should the Requester choose it, this server declines for you. You cannot quote for this job again.",
      "Withdraw it",
      () => post(`/bounties/${query_id}/cancel`).then(reload),
    );
  const end = ["Unless it is chosen by ", h("strong", time(expires_at)), ", it ends by itself."];
  return card(
    "Your quote",
    h("p", "Do not start yet. ", stage === "quoted" ? end : "It is chosen, and the locked pay is being checked."),
    h(".actions", action("Withdraw your quote", withdraw, "danger")),
  );
}

/** @param {SentEvidence | null | undefined} sent */
export function sentEvidence(sent) {
  if (!sent) return false;
  return card(
    "What you handed in",
    sent.notes && h("blockquote.prose", theirs(sent.notes)),
    sent.files.map(file),
    h("p.hint", "This copy is kept until a week after the time for a verdict."),
  );
}
