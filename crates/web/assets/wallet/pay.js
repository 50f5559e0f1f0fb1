// The dialogs that pay someone, or move money to another mint. Each shows the most that it can cost before it asks.

/** @import { Balance, Moved, Operation, PaymentPreview, TrustedMint } from "#api" */
/** @import { OpenDialog } from "../core/dialogs.js" */
/** @import { Child } from "../core/dom.js" */

import { Failure, post, spender } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { fill, h } from "../core/dom.js";
import { host, money, now, theirs, time } from "../core/format.js";
import { action, area, field, form, select } from "../core/forms.js";
import { facts, note } from "../core/parts.js";
import { amountFields, atItsField, chosenAmount, describe, sourceField, spendable } from "./fields.js";
import { following } from "./operation.js";

const NOTHING_TO_PAY_WITH = "There is nothing to pay with yet. Top up, or receive a token.";
/** These are failures of the mint or the payee, where the others are of what was typed. */
const OUTAGES = ["mint_unreachable", "unreachable"];

/**
 * Asks what a call would cost.
 * @param {string} path
 * @param {object} order
 * @returns {Promise<PaymentPreview>}
 */
const preview = (path, order) =>
  post(`${path}/preview`, order).catch((thrown) => {
    const failure = Failure.of(thrown);
    if (OUTAGES.includes(failure.code)) failure.message += ". Nothing was paid";
    return atItsField(failure);
  });

/**
 * Shows a preview, and on the user's yes makes the call for no more than that.
 * @template Result
 * @param {OpenDialog} open
 * @param {{ path: string, order: object, verb: string, plan: PaymentPreview, previous: Child }} step
 * @param {(result: Result) => Child} conclude
 */
function confirmCost({ show }, { path, order, verb, plan, previous }, conclude) {
  const { amount, most_fee, most_cost, unit, mint, description, expires_at } = plan;
  const spend = spender(path);
  const progress = h(".view", { role: "status" });
  const back = action("Back", () => show(previous));
  async function carryOut() {
    const isFirstTry = back.isConnected;
    if (isFirstTry && expires_at && expires_at < now()) {
      throw new Failure({ message: "this has expired meanwhile, and nothing was paid" });
    }
    // From here on, another preview could lead to a second payment.
    back.remove();
    fill(progress, note("info", "It is on its way. That can take a minute, and goes on if you close this."));
    try {
      show(conclude(await spend({ ...order, max_fee: most_fee })));
    } finally {
      fill(progress);
    }
  }
  const terms = facts({
    For: theirs(description),
    Amount: money(amount, unit),
    Fees: `At most ${money(most_fee, unit)}. What is not needed comes back.`,
    "In all": h("strong", `At most ${money(most_cost, unit)}`),
    From: host(mint),
    Expires: expires_at && time(expires_at),
  });
  const element = form(`${verb} ${money(amount, unit)}`, carryOut, terms, progress);
  element.querySelector(".actions")?.append(back);
  show(element);
}

/**
 * @param {Operation} payment
 * @param {AbortSignal} signal
 */
function paid(payment, signal) {
  const wasDelivered = payment.kind === "send" && !payment.token;
  if (wasDelivered)
    return note(
      "good",
      `Sent ${money(payment.amount, payment.unit)} to the payee, with a fee of ${money(payment.fee, payment.unit)}.`,
    );
  return following(payment.id, signal);
}

/** @param {Balance[]} balances */
export function pay(balances) {
  const held = spendable(balances).filter(({ unit }) => unit === "sat");
  dialog("Pay", (open) => {
    if (held.length === 0) return note("info", NOTHING_TO_PAY_WITH);
    // Only the payee can say whether an amount is to be chosen.
    const amount = h(".stack");
    const payee = area("invoice", {
      class: "mono",
      rows: 4,
      required: true,
      placeholder: "lnbc…, name@example.com or creqA…",
    });
    payee.addEventListener("input", () => fill(amount));

    /** @param {Record<string, string>} fields */
    async function plan(fields) {
      const order = {
        invoice: fields.invoice,
        mint: fields.from || undefined,
        ...(amount.hasChildNodes() ? chosenAmount(fields) : {}),
      };
      try {
        const plan = await preview("/wallet/pay", order);
        const step = {
          path: "/wallet/pay",
          order: { ...order, mint: plan.mint },
          verb: "Pay",
          plan,
          previous: element,
        };
        confirmCost(open, step, (/** @type {Operation} */ payment) => paid(payment, open.signal));
      } catch (thrown) {
        const failure = Failure.of(thrown);
        if (failure.code !== "amount_needed") throw failure;
        fill(amount, amountFields("Amount in sats", failure.message)).querySelector("input")?.focus();
      }
    }
    const mints = [["", "The mint that fits best"], ...held.map((one) => [one.mint, describe(one)])];
    const element = form(
      "Continue",
      plan,
      field("Invoice, Lightning address or payment request", payee),
      amount,
      held.length > 1 && field("From", select("from", mints)),
    );
    return element;
  });
}

/**
 * @param {Moved} moved
 * @param {AbortSignal} signal
 */
function arrived({ payment, top_up }, signal) {
  if (top_up.state === "finalized") {
    return note("good", `Moved ${money(top_up.amount)} to ${host(top_up.mint)}, with a fee of ${money(payment.fee)}.`);
  }
  return [
    note("info", `It has not arrived at ${host(top_up.mint)} yet, and is collected when it does.`),
    following(payment.id, signal),
  ];
}

/**
 * @param {Balance[]} balances
 * @param {TrustedMint[]} trusted
 */
export function move(balances, trusted) {
  const held = spendable(balances).filter(({ unit }) => unit === "sat");
  dialog("Move to another mint", (open) => {
    if (held.length === 0) return note("info", "There is nothing to move yet.");
    /** @param {Record<string, string>} fields */
    async function plan(fields) {
      const order = { from: held[Number(fields.from)].mint, to: fields.to, ...chosenAmount(fields) };
      if (order.from === order.to) throw new Failure({ message: "the money is at this mint already", field: "to" });
      const step = {
        path: "/wallet/move",
        order,
        verb: "Move",
        plan: await preview("/wallet/move", order),
        previous: element,
      };
      confirmCost(open, step, (/** @type {Moved} */ moved) => arrived(moved, open.signal));
    }
    const others = trusted.toSorted(
      (one, other) => Number(one.mint === held[0].mint) - Number(other.mint === held[0].mint),
    );
    const element = form(
      "Continue",
      plan,
      sourceField(held),
      field(
        "To",
        select(
          "to",
          others.map(({ mint }) => [mint, host(mint)]),
        ),
      ),
      amountFields("Amount in sats", "This much arrives. The fees come on top."),
    );
    return element;
  });
}
