// What the wallet's forms share.

/** @import { Balance } from "#api" */

import { Failure } from "../core/api.js";
import { host, money } from "../core/format.js";
import { choice, field, select, whole } from "../core/forms.js";

/** @type {Record<string, string>} The field that each of these errors is about, if the form has it. */
const FIELDS = {
  bad_amount: "amount",
  amount_needed: "amount",
  insufficient_funds: "amount",
  bad_invoice: "invoice",
  bad_lnurl: "invoice",
  bad_payment_request: "invoice",
  already_paid: "invoice",
  bad_token: "text",
  missing_preimage: "preimage",
  bad_mint_url: "mint",
  not_a_mint: "mint",
  another_mint: "mint",
  bad_mnemonic: "words",
};

/**
 * Throws a failure again, with the field that it is about.
 * @param {unknown} thrown
 * @returns {never}
 */
export function atItsField(thrown) {
  const failure = Failure.of(thrown);
  failure.field ??= FIELDS[failure.code];
  throw failure;
}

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
