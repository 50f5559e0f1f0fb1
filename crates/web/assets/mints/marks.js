// The badges that say how a mint stands.

/** @import { Entry } from "#api" */

import { duration, now, theirs } from "../core/format.js";
import { badge } from "../core/parts.js";

/** Ages and uptimes change with no event, so a page that shows them is read again after a minute. */
export const inAMinute = () => now() + 59;

/** @param {number} time */
export const ago = (time) => `${duration(now() - time)} ago`;

/** @param {Entry} mint */
function status({ kind, status, is_stale, checked_at }) {
  if (kind === "fedimint") return badge("Fedimint");
  if (checked_at == null) return badge("Not checked");
  if (is_stale) return badge(`Last checked ${ago(checked_at)}`);
  return status === "online" ? badge("Online", "good") : badge("Offline", "bad");
}

/** @param {Entry} mint */
export const marks = (mint) => [
  status(mint),
  mint.operator && badge("Bound", "info"),
  mint.holds_escrow && badge("Escrow", "info"),
  mint.network && mint.network !== "mainnet" && badge(theirs(mint.network), "warn"),
  mint.info?.deposits_disabled && badge("No deposits", "warn"),
  mint.info?.withdrawals_disabled && badge("No withdrawals", "bad"),
];

/**
 * An uptime, rounded down so that only a mint that never failed has 100%.
 * @param {number} share
 */
export const uptimePercent = (share) => `${Math.floor(share * 1000) / 10}%`;
