// The dialogs that pay someone, or move money to another mint. Each shows the most that it can cost before it asks.

/** @import { Moved, Operation, PaymentPreview } from "#api" */
/** @import { Holdings } from "./holdings.js" */

import { Failure } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { host, money } from "../core/format.js";
import { area, field, form, select } from "../core/forms.js";
import { note } from "../core/parts.js";
import { confirmCost } from "./confirm_cost.js";
import { amountFields, chosenAmount, describe, sourceField, spendable } from "./fields.js";
import { holdingsDialog } from "./holdings.js";
import { following } from "./operation.js";

/** @param {Holdings} holdings */
const spendableSats = ({ balances }) => spendable(balances).filter(({ unit }) => unit === "sat");

/** @param {Holdings} holdings */
const needsSats = (holdings) =>
  spendableSats(holdings).length === 0 && "There are no sats to spend yet. Top up, or receive a token.";

/**
 * @param {Operation} payment
 * @param {PaymentPreview} preview
 * @param {AbortSignal} signal
 */
function paid(payment, { amount, unit }, signal) {
  const wasDelivered = payment.kind === "send" && !payment.token;
  if (!wasDelivered) return following(payment.id, signal);
  // The token also holds the fee for the payee's swap.
  const fees = payment.amount + payment.fee - amount;
  return note("good", `Sent ${money(amount, unit)} to the payee, with fees of ${money(fees, unit)}.`);
}

export function pay() {
  holdingsDialog("Pay", needsSats, (holdings, open) => {
    const held = spendableSats(holdings);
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
        await confirmCost(open, element, {
          path: "/wallet/pay",
          verb: "Pay",
          noun: "payment",
          order,
          heldTo: ({ mint, amount, most_fee, resend }) => ({
            invoice: order.invoice,
            mint,
            amount,
            max_fee: most_fee,
            resend,
          }),
          conclude: (payment, preview) => paid(payment, preview, open.signal),
        });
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

export function move() {
  holdingsDialog("Move to another mint", needsSats, (holdings, open) => {
    const held = spendableSats(holdings);
    /** @param {Record<string, string>} fields */
    async function plan(fields) {
      const order = { from: held[Number(fields.from)].mint, to: fields.to, ...chosenAmount(fields) };
      if (order.from === order.to) throw new Failure({ message: "the money is at this mint already", field: "to" });
      await confirmCost(open, element, {
        path: "/wallet/move",
        verb: "Move",
        noun: "move",
        order,
        heldTo: ({ amount, most_fee }) => ({ from: order.from, to: order.to, amount, max_fee: most_fee }),
        conclude: (moved) => arrived(moved, open.signal),
      });
    }
    const others = holdings.mints.toSorted(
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
