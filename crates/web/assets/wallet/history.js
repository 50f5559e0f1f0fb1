// The lists of operations: those that are not over, and those that are.

/** @import { Operation, Operations } from "#api" */

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, host, money, now, number, sentence, theirs, time } from "../core/format.js";
import { action, download, growingLimit } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { badge, card, dotted, empty, rows } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { choices, showOperation, stateOf, titleOf } from "./operation.js";

const PAGE = 15;

/**
 * What the operation did to the balance, which is what the history adds up. If that is nothing, its own amount.
 * @param {Operation} operation
 */
function amountOf({ balance_change, amount, fee, unit, state }) {
  if (balance_change === 0) {
    const isOver = state === "failed" || state === "cancelled";
    return h(`p.amount.${isOver ? "void" : "waiting"}`, money(amount, unit));
  }
  return [
    h(
      `p.amount.${balance_change > 0 ? "gain" : ""}`,
      balance_change > 0 ? "+" : "−",
      money(Math.abs(balance_change), unit),
    ),
    fee > 0 && h("p.hint", `${balance_change > 0 ? "after" : "with"} a fee of ${number(fee)}`),
  ];
}

/** @param {Operation} operation */
function line(operation) {
  const { id, kind, state, mint, description, explanation } = operation;
  const standing = stateOf(operation);
  // The badge says as much of these.
  const isExplained = !operation.cause && (state === "pending" || (kind === "send" && state === "cancelled"));
  return h(
    ".row",
    h(
      ".main",
      h(
        "p",
        action(titleOf(operation), () => showOperation(operation), "title.plain", id),
        " ",
        standing && badge(...standing),
      ),
      description && h("p.clamp", theirs(description)),
      h("p.hint", dotted(time(operation.created_at), host(mint))),
      explanation && !isExplained && h("p.hint", theirs(sentence(explanation))),
      choices(operation),
    ),
    h(".side", amountOf(operation)),
  );
}

async function redeem() {
  /** @type {Operations} */
  const { operations } = await post("/wallet/redeem");
  const settled = operations.filter((operation) => operation.state === "finalized").length;
  toast(settled > 0 ? `Redeemed ${counted(settled, "token")}.` : "Nothing could be redeemed yet. Each token says why.");
}

/**
 * The next time at which a top-up's invoice expires.
 * @param {Operations} list
 */
const nextExpiry = ({ operations }) =>
  operations.reduce(
    (next, { expires_at }) => (expires_at && expires_at > now() ? Math.min(next, expires_at) : next),
    Infinity,
  );

/** @param {AbortSignal} signal */
export function openOperations(signal) {
  const open = source("/wallet/pending", WALLET, signal, nextExpiry);
  const limit = growingLimit(PAGE, open.reload);
  /** @param {Operations} list */
  const newest = ({ operations }) => ({
    shown: operations.slice(-limit.rows).reverse(),
    more: operations.length - limit.rows,
    canRedeem: operations.some((operation) => operation.state === "deferred"),
  });
  /** @param {ReturnType<typeof newest>} part */
  function render({ shown, more, canRedeem }) {
    const rest = more > 0 && limit.button("open", `Show more (${number(more)} left)`);
    return (
      shown.length > 0 &&
      card("Open", rows(shown, line), h(".actions", canRedeem && action("Redeem now", redeem), rest))
    );
  }
  return open.view(render, newest);
}

/** @param {AbortSignal} signal */
export function pastOperations(signal) {
  const limit = growingLimit(PAGE, () => history.reload());
  /** @returns {Promise<Operations>} */
  const read = () => get(`/wallet/history?ended=true&limit=${limit.rows}`);
  const history = source(read, WALLET, signal);
  return history.view(({ operations }) => {
    if (operations.length === 0)
      return card("History", empty("Nothing yet", "What comes in and goes out is listed here once it is over."));
    const table = download("Download as CSV", "/api/v1/wallet/history.csv", "history.csv");
    return card(
      "History",
      rows(operations, line),
      h(".actions", operations.length === limit.rows && limit.button("history"), table),
    );
  });
}
