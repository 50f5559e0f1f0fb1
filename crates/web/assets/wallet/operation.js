// One operation: what it is called, where it stands, and what can be done with it.

/** @import { Kind, Operation, WithQrCode } from "#api" */
/** @import { Tone } from "../core/parts.js" */

import { get, post } from "../core/api.js";
import { confirm, copyable, dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { host, money, now, sentence, theirs, time } from "../core/format.js";
import { action, form } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { facts, note } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { askToTrust } from "../mints/mint.js";
import { operationCode } from "./qr.js";

/** @type {Record<Kind, string>} What each kind is, whatever became of it. */
const TITLES = {
  "top-up": "Top-up",
  receive: "Incoming token",
  send: "Token sent",
  reclaim: "Take-back",
  pay: "Lightning payment",
  lock: "Locked for a bounty",
  redeem: "Pay for a bounty",
  fee: "Oracle’s fee",
  refund: "Refund of a bounty",
  restore: "Restored",
  renew: "Keys renewed",
  merge: "Coins merged",
  "write-off": "Written off",
};

/** @param {Operation} operation */
export const titleOf = ({ kind }) => TITLES[kind];

/** @param {Operation} operation */
const hasExpired = ({ expires_at }) => expires_at != null && expires_at < now();

/**
 * Where it stands, in a word or two. Nothing for one that simply went through.
 * @param {Operation} operation
 * @returns {[string, Tone] | undefined}
 */
export function stateOf(operation) {
  const { kind, state, taken_back } = operation;
  if (kind === "send" && state === "pending") return ["Not seen claimed", "info"];
  if (kind === "send" && state === "finalized") return [taken_back ? "Partly claimed" : "Claimed", ""];
  if (kind === "send" && state === "cancelled" && taken_back) return ["Taken back", ""];
  if (kind === "top-up" && state === "pending")
    return hasExpired(operation) ? ["Expired", "warn"] : ["Not paid yet", "info"];
  if (state === "pending" || state === "executing") return ["On its way", "info"];
  if (state === "deferred") return ["Waiting", "warn"];
  if (state === "failed") return ["Failed", "bad"];
  return state === "cancelled" ? ["Cancelled", ""] : undefined;
}

/** @param {Operation} operation */
function standing(operation) {
  const { kind, state, amount, fee, unit, explanation, taken_back } = operation;
  const value = money(amount, unit);
  const why = explanation && [" ", theirs(sentence(explanation))];
  switch (`${kind} ${state}`) {
    case "send pending":
      return note("info", `Whoever sees this token can take its ${value}. Until then you can take it back.`);
    case "send finalized":
      return taken_back ? note("info", why) : note("good", `The token of ${value} was claimed.`);
    case "send cancelled":
      return note("info", taken_back ? `The token of ${value} was taken back.` : ["Cancelled.", why]);
    case "top-up pending":
      if (hasExpired(operation))
        return note("warn", "This invoice has expired. If it was paid in time, the money still arrives.");
      return note("info", `Pay this invoice of ${value} with any Lightning wallet.`);
    case "top-up finalized":
      return note("good", `Paid. ${value} are in your wallet.`);
    case "pay finalized":
      return note("good", `Paid ${value}, with a fee of ${money(fee, unit)}.`, why);
    case "pay pending":
    case "pay executing":
      return note("warn", "The payment is on its way. Do not pay it again elsewhere.");
    case "pay failed":
      return note("bad", "The payment failed, and nothing was paid.", why);
    case "receive cancelled":
      return note("warn", "This wallet will not redeem this token. Keep it, or give it back.");
    default: {
      const [text, tone] = stateOf(operation) ?? ["Done", "good"];
      return note(tone || "info", `${text}.`, why);
    }
  }
}

/** @param {Operation} operation */
function details({ id, kind, state, amount, fee, unit, mint, description, bounty, created_at, expires_at }) {
  const hasFee = state === "finalized" || kind === "send";
  return facts({
    Amount: money(amount, unit),
    Fee: hasFee && money(fee, unit),
    For: theirs(description),
    Bounty: bounty && h("a", { href: `#/bounties/${bounty}` }, bounty.slice(0, 8)),
    Mint: host(mint),
    Made: time(created_at),
    Expires: expires_at != null && time(expires_at),
    Operation: id,
  });
}

/**
 * An operation as it goes on, with the token, the invoice or the proof that it has for the user.
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function following(id, signal) {
  /** @param {WithQrCode} operation */
  function render(operation) {
    const awaitsPayment = operation.kind === "top-up" && operation.state === "pending" && !hasExpired(operation);
    const label = awaitsPayment ? "Invoice" : "Token";
    const text = awaitsPayment ? operation.invoice : operation.token;
    const isPayment = operation.kind === "pay";
    return [
      standing(operation),
      text && [operationCode(id, label), copyable(label, text)],
      details(operation),
      isPayment && operation.payment_preimage && copyable("Proof of payment", operation.payment_preimage),
      isPayment &&
        operation.invoice &&
        h("details", h("summary", "Its invoice"), h(".stack", copyable("Invoice", operation.invoice))),
      operation.kind === "send" && operation.state === "pending" && h(".actions", checkButton(operation, "")),
    ];
  }
  return source(`/wallet/operations/${id}`, WALLET, signal, (/** @type {WithQrCode} */ one) => one.expires_at).view(
    render,
  );
}

/** @param {Operation} operation */
export const showOperation = (operation) => dialog(titleOf(operation), ({ signal }) => following(operation.id, signal));

/**
 * Asking tells the mint who made the token, so it is done only on this button.
 * @param {Operation} send
 * @param {string} kind
 */
function checkButton({ id }, kind) {
  async function check() {
    /** @type {Operation} */
    const { state } = await post(`/wallet/operations/${id}/check`);
    if (state === "pending") toast("The mint says that it is not claimed yet.");
    if (state === "finalized") toast("It has been claimed.");
  }
  return action("Check", check, kind, `check ${id}`);
}

/** @param {Operation} operation */
function handBack({ id }) {
  dialog("Hand this token back?", ({ show, signal }) =>
    form(
      "Hand it back",
      () => post(`/wallet/operations/${id}/cancel`).then(() => show(following(id, signal))),
      h("p", "The wallet will not redeem it. You get the token, to keep or to return to its sender."),
    ),
  );
}

/** @param {Operation} send */
async function takeBack({ id, unit }) {
  /** @type {Operation} */
  const { take_back_fee } = await get(`/wallet/operations/${id}`);
  const fee = take_back_fee != null && ` The mint’s fee for that is ${money(take_back_fee, unit)}.`;
  confirm("Take this token back?", ["It stops being money for whoever has it.", fee], "Take it back", () =>
    post(`/wallet/operations/${id}/cancel`),
  );
}

/**
 * What can be done with an operation that is not over.
 * @param {Operation} operation
 */
export function choices(operation) {
  const { id, kind, state, mint, cause } = operation;
  const isOpenSend = state === "pending" && kind === "send";
  const isBeingTakenBack = isOpenSend && Boolean(cause);
  const button = (/** @type {string} */ text, /** @type {() => unknown} */ work) =>
    action(text, work, "small", `${text} ${id}`);
  const cancel = () => post(`/wallet/operations/${id}/cancel`);
  return h(
    ".actions",
    operation.deferred_reason === "untrusted-mint" && button("Trust its mint", () => askToTrust(mint)),
    state === "deferred" && kind === "receive" && button("Cancel", () => handBack(operation)),
    state === "deferred" && kind === "reclaim" && button("Cancel", cancel),
    state === "pending" && kind === "top-up" && button(hasExpired(operation) ? "Dismiss" : "Cancel", cancel),
    isOpenSend && [
      checkButton(operation, "small"),
      !isBeingTakenBack && button("Take back", () => takeBack(operation)),
    ],
  );
}
