// Asking another Cashu wallet for a payment.

/** @import { PaymentRequest, PaymentRequests, RequestWithQrCode } from "#api" */

import { get, post } from "../core/api.js";
import { copyable, dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { host, money, sum, theirs, time } from "../core/format.js";
import { action, field, form, growingLimit, input, whole } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { badge, card, facts, note, rows } from "../core/parts.js";
import { holdingsDialog, needsAMint } from "./holdings.js";
import { qrCode } from "./qr.js";

const EVENTS = [...WALLET, "request_paid"];
const PAGE = 5;

/** @param {PaymentRequest} request */
function standing({ state, amount, payments }) {
  const brought = sum(payments, "balance_change");
  if (state === "paid") return note("good", `Paid. ${money(brought)} are in your wallet.`);
  const came = brought > 0 && ` ${money(brought)} came for it all the same, and are yours.`;
  if (state === "cancelled") return note("info", "This request is cancelled.", came);
  const short = came && ` ${money(brought)} came for it and are yours, but they do not count as its payment.`;
  return note(short ? "warn" : "info", `Have another Cashu wallet pay this request of ${money(amount)}.`, short);
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
function following(id, signal) {
  return source(`/wallet/requests/${id}`, EVENTS, signal).view((/** @type {RequestWithQrCode} */ request) => [
    standing(request),
    request.state === "open" && [
      request.qr_code && qrCode(request.qr_code, "Request"),
      copyable("Request", request.text),
    ],
    facts({
      For: theirs(request.description),
      Takes: request.mints.map(host).join(", "),
      Made: time(request.created_at),
    }),
  ]);
}

export function requestPayment() {
  holdingsDialog("Request a payment", needsAMint, (_, { show, signal }) => {
    /** @param {Record<string, string>} fields */
    async function make({ amount, description }) {
      const { id } = await post("/wallet/requests", { amount: Number(amount), description });
      show(following(id, signal));
    }
    return form(
      "Make the request",
      make,
      field("Amount in sats", whole("amount", { required: true }), "What you get. The payer adds the mint’s fee."),
      field("What it is for", input("description", { maxlength: 120 }), "The payer sees this. It may be left empty."),
    );
  });
}

/** @param {PaymentRequest} request */
function line({ id, state, amount, description, created_at }) {
  const show = () => dialog("Payment request", ({ signal }) => following(id, signal));
  const mark = { open: badge("Not paid yet", "info"), paid: badge("Paid", "good"), cancelled: badge("Cancelled") }[
    state
  ];
  const cancel = action("Cancel", () => post(`/wallet/requests/${id}/cancel`), "small", `cancel ${id}`);
  return h(
    ".row",
    h(
      ".main",
      h("p", action(theirs(description) ?? "Request", show, "title.plain", id), " ", mark),
      h("p.hint", time(created_at)),
      state === "open" && h(".actions", cancel),
    ),
    h(".side", h("p.amount", money(amount))),
  );
}

/** @param {AbortSignal} signal */
export function requestList(signal) {
  const limit = growingLimit(PAGE, () => list.reload());
  /** @returns {Promise<PaymentRequests>} */
  const read = () => get(`/wallet/requests?limit=${limit.rows}`);
  const list = source(read, EVENTS, signal);
  return list.view(
    ({ requests }) =>
      requests.length > 0 &&
      card(
        "Payment requests",
        rows(requests, line),
        requests.length === limit.rows && h(".actions", limit.button("requests")),
      ),
  );
}
