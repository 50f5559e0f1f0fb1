// A bounty's money: its one figure, what it has cost, and what comes back.

/** @import { Bounty, BountySummary } from "#api" */

import { h } from "../core/dom.js";
import { host, money, time } from "../core/format.js";
import { card, facts, note } from "../core/parts.js";
import { mintLink } from "../mints/names.js";

/**
 * The figure that matters most to a role by now, and the word for it.
 * @param {BountySummary} summary
 * @returns {{ sats: number, meaning: string }}
 */
export function figure({ role, stage, bid, price, paid, cost, due_at }) {
  if (paid > 0) return { sats: paid, meaning: role === "oracle" ? "approved" : "paid" };
  if (cost && cost.total > 0 && due_at == null && stage !== "locking") return { sats: cost.total, meaning: "in fees" };
  return price == null ? { sats: bid, meaning: "bid" } : { sats: price, meaning: "quoted" };
}

/** @param {string} mint */
export const linkToMint = (mint) => h("a", { href: mintLink(mint) }, host(mint));

/**
 * What the Requester has spent for good, and who got it.
 * @param {Bounty} bounty
 */
export function costCard({ cost, tries, bid, state, refund_at, oracles }) {
  if (!cost || tries.length === 0) return state && state !== "open" && card("Cost", h("p", "Nothing was spent."));
  const isFinal = state !== "open" && refund_at == null;
  const underBid = cost.worker > 0 && cost.worker < bid && h("span.hint", ` of a bid of ${money(bid)}`);
  return card(
    isFinal ? "Cost" : "Cost so far",
    facts({
      Worker: [money(cost.worker), underBid],
      [oracles.length > 1 ? "Oracle fees" : "Oracle fee"]: money(cost.oracles),
      "Mint fees": money(cost.mint),
      "In all": h("strong", money(cost.total)),
    }),
    !isFinal && h("p.hint", "Money that is still locked is not counted."),
    isFinal && cost.worker === 0 && cost.total > 0 && h("p.hint", "The pay came back. These fees did not."),
  );
}

/**
 * When locked money comes back, or that it is late.
 * @param {Bounty} bounty
 */
export function refundNote({ refund_at, state, mint, roles }) {
  if (refund_at == null) return null;
  if (roles.some((one) => one.holdup === "refund_due")) {
    const retry = ". This server keeps asking that mint for as long as it runs.";
    return note("warn", "The refund from ", linkToMint(mint), " has been due since ", time(refund_at), retry);
  }
  return note(
    "info",
    state === "open" ? "Unless a proof is approved, the" : "The",
    " money that is locked at ",
    linkToMint(mint),
    " comes back by ",
    time(refund_at),
    ", or when this server next runs. An Oracle that has accepted it keeps its fee.",
  );
}
