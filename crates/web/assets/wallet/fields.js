// What the wallet's forms share.

/** @import { Balance } from "#api" */

import { host, money } from "../core/format.js";
import { choice, field, select, whole } from "../core/forms.js";

/**
 * The balances that can be spent, largest first.
 * @param {Balance[]} balances
 */
export const spendable = (balances) =>
  balances.filter((one) => one.spendable > 0).sort((one, other) => other.spendable - one.spendable);

/** @param {Balance} balance */
export const describe = ({ mint, spendable, unit }) => `${host(mint)} (${money(spendable, unit)})`;

/**
 * A choice of the balance to spend from, whose value is its place in `held`.
 * @param {Balance[]} held
 */
export const sourceField = (held) =>
  field(
    "From",
    select(
      "from",
      held.map((one, place) => [place, describe(one)]),
    ),
  );

/** An amount, or a tick for all that is held. */
export function amountFields(label = "Amount", hint = "") {
  const amount = whole("amount", { required: true });
  const onchange = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    amount.disabled = target.checked;
  };
  return [field(label, amount, hint), choice("checkbox", { name: "all", onchange }, "Everything at this mint")];
}

/**
 * What `amountFields` hold, as a part of a call.
 * @param {Record<string, string>} fields
 */
export const chosenAmount = ({ amount, all }) => (all ? { all: true } : { amount: Number(amount) });
