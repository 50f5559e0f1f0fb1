// The dialog that makes a token.

/** @import { PaymentPreview } from "#api" */
/** @import { Holdings } from "./holdings.js" */

import { Failure, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { money, sentence } from "../core/format.js";
import { form } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { note } from "../core/parts.js";
import { notNew, spend } from "../core/spending.js";
import { amountFields, chosenAmount, sourceField, spendable } from "./fields.js";
import { holdingsDialog } from "./holdings.js";
import { following } from "./operation.js";

/** @param {PaymentPreview} preview */
function costOf({ amount, most_fee, most_cost, unit }) {
  if (most_fee === 0) return `A token of ${money(amount, unit)}, with no fee for you.`;
  return `A token of ${money(amount, unit)} and a fee of ${money(most_fee, unit)}: ${money(most_cost, unit)} in all.`;
}

/** @param {Holdings} holdings */
const needsMoney = ({ balances }) =>
  spendable(balances).length === 0 && "There is nothing to send yet. Top up, or receive a token.";

export function send() {
  holdingsDialog("Send", needsMoney, ({ balances }, { show, signal }) => {
    const held = spendable(balances);
    const cost = h(".view", { role: "status" });
    /** @param {Record<string, string>} fields */
    const order = (fields) => ({
      mint: held[Number(fields.from)].mint,
      unit: held[Number(fields.from)].unit,
      ...chosenAmount(fields),
    });
    /** @param {Record<string, string>} fields */
    async function make(fields) {
      const { answer, earlier } = await spend("/wallet/send", order(fields));
      show(earlier && note("warn", notNew("token", earlier)), following(answer.id, signal));
    }
    const element = form("Make the token", make, amountFields(), sourceField(held), cost);

    /** The fee depends on which coins the wallet has, so this follows the wallet as well as the form. */
    async function readCost() {
      const fields = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(element)));
      if (!fields.all && !fields.amount) return "";
      try {
        return costOf(await post("/wallet/send/preview", order(fields)));
      } catch (thrown) {
        const failure = Failure.of(thrown);
        if (!failure.isFinal) throw failure;
        return sentence(failure.message);
      }
    }
    const costs = source(readCost, WALLET, signal);
    fill(
      cost,
      costs.view((text) => text && h("p.hint", text)),
    );
    element.addEventListener("input", costs.reload);
    return element;
  });
}
