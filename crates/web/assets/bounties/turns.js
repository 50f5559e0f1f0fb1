// What a bounty can wait for from the user: a Worker's evidence, and an operator's verdict.

/** @import { Bounty, Decided } from "#api" */

import { post } from "../core/api.js";
import { confirm } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { discardDraft, drafted } from "../core/drafts.js";
import { money, now, time } from "../core/format.js";
import { action, area, field, form } from "../core/forms.js";
import { card, facts, note } from "../core/parts.js";
import { toast } from "../core/toast.js";

/**
 * @param {Bounty} bounty
 * @param {() => unknown} reload
 */
export function handIn({ hired, query_id, kind, factors }, reload) {
  if (!hired) return null;
  const draft = `hand-in ${query_id}`;
  const isPhoto = kind === "photo";
  const files = h("input", { type: "file", name: "file", multiple: true, required: isPhoto });

  /**
   * @param {unknown} _
   * @param {FormData} data
   */
  async function submit(_, data) {
    // An empty file input still sends one nameless file.
    if (!files.files?.length) data.delete("file");
    await post(`/jobs/${query_id}/submit`, data);
    discardDraft(draft);
    reload();
  }

  const advice = "The camera’s own file, taken since you were hired. Editing or resizing breaks its signature.";
  return card(
    "You are hired",
    h(
      "p",
      "The escrow is locked and checked. Hand in your evidence by ",
      h("strong", time(hired.deadline)),
      ", and keep this server running to be paid.",
    ),
    factors.includes("nonce") && facts({ "The camera has to sign": h("code", hired.challenge) }),
    drafted(
      draft,
      form(
        "Check and hand in",
        submit,
        field(isPhoto ? "Photos" : "Files", files, isPhoto && advice),
        field("Note", area("note", { spellcheck: "true" })),
      ),
    ),
  );
}

/**
 * @param {Bounty} bounty
 * @param {() => unknown} reload
 */
export function judging({ decide_by: decideBy, query_id, roles }, reload) {
  if (decideBy == null) return null;

  /** @param {boolean} approve */
  async function decide(approve) {
    /** @type {Decided} */
    const { oracle_is_running } = await post(`/bounties/${query_id}/verdict`, { approve });
    reload();
    // The dialog is still open, and would take the notice with it.
    if (!oracle_is_running)
      setTimeout(() => toast("Your Oracle is not running. Start it to send this verdict.", "bad"));
  }

  const price = roles.find((one) => one.role === "oracle")?.price;
  const pay = price == null ? "its pay" : money(price);
  const approve = () =>
    confirm("Approve this result?", `You agree that the Worker gets ${pay}. It is final.`, "Approve it", () =>
      decide(true),
    );
  const reject = () =>
    confirm("Reject this result?", "You agree that the pay goes back to the Requester. It is final.", "Reject it", () =>
      decide(false),
    );
  return card(
    "Your verdict",
    now() < decideBy
      ? h(
          "p",
          "Is this what was asked for? Decide by ",
          h("strong", time(decideBy)),
          ", so that the Worker has time to collect.",
        )
      : note("warn", "The escrow is about to expire. An approval may come too late for the Worker to collect."),
    h(".actions", action("Approve", approve, "primary"), action("Reject", reject, "danger")),
  );
}
