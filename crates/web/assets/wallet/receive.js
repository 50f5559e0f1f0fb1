// The dialogs that bring money in: a token, and a top-up.

/** @import { Receipt, Receipts } from "#api" */

import { post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { host, money, sentence, theirs } from "../core/format.js";
import { action, area, field, form, input, select, whole } from "../core/forms.js";
import { note, problem } from "../core/parts.js";
import { holdingsDialog, needsAMint } from "./holdings.js";
import { following } from "./operation.js";

/** @param {Receipt} receipt */
function outcome({ state, duplicate, amount, fee, unit, mint, deferred_reason, cause, already_spent }) {
  if (state === "failed") return note("bad", `${money(amount, unit)} could not be received: `, theirs(cause), ".");
  if (duplicate) return note("bad", "This token was received before, and brings no new money.");
  const spent = already_spent && ` Another ${money(already_spent, unit)} of the token had been spent already.`;
  if (state === "finalized") {
    return note(
      spent ? "warn" : "good",
      `Received ${money(amount - fee, unit)}`,
      fee > 0 && ` after a fee of ${money(fee, unit)}`,
      ".",
      spent,
    );
  }
  const waiting = `${money(amount, unit)} not yours yet. `;
  if (deferred_reason === "dust")
    return note("warn", waiting, "It is too small to be worth a fee alone, and will be redeemed together with others.");
  if (deferred_reason === "untrusted-mint")
    return note(
      "warn",
      waiting,
      `You do not trust ${host(mint)}. Under “Open” you can trust it or hand the token back.`,
    );
  return note("warn", waiting, theirs(sentence(cause ?? "it will be tried again")));
}

export function receive() {
  dialog("Receive", ({ show, close }) => {
    /** @param {Record<string, string>} fields */
    async function take({ text, preimage }) {
      /** @type {Receipts} */
      const { operations, errors } = await post("/wallet/receive", { text, preimage: preimage || undefined });
      show(
        operations.map(outcome),
        errors.map((error) => problem(error)),
        h(".actions", action("Done", close, "primary")),
      );
    }
    const token = area("text", { class: "mono", rows: 6, required: true, placeholder: "cashuB…" });
    return form(
      "Receive",
      take,
      field("Token", token, "Paste one token or many, or a whole message with tokens in it."),
      h("details", h("summary", "It is locked to a hash"), field("Preimage", input("preimage"))),
    );
  });
}

export function topUp() {
  holdingsDialog("Top up", needsAMint, ({ mints }, { show, signal }) => {
    /** @param {Record<string, string>} fields */
    async function begin({ amount, mint }) {
      const { id } = await post("/wallet/topup", { amount: Number(amount), mint });
      show(following(id, signal));
    }
    return form(
      "Get an invoice",
      begin,
      field(
        "Amount in sats",
        whole("amount", { required: true }),
        "All of it arrives. The mint takes a small fee only when it is spent.",
      ),
      field(
        "At",
        select(
          "mint",
          mints.map(({ mint }) => [mint, host(mint)]),
        ),
      ),
    );
  });
}
