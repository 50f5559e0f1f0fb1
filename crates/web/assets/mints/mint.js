// One mint: its health, its terms, who lists it and what people say.

/** @import { Detail, Opinion, Session, TrustedMints } from "#api" */
/** @import { Child } from "../core/dom.js" */
/** @import { Source } from "../core/live.js" */
/** @import { Visit } from "../core/parts.js" */

import { h } from "../core/dom.js";
import { counted, duration, sum, theirs, time } from "../core/format.js";
import { action } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, badge, card, dotted, empty, facts, heading, link, note, stat } from "../core/parts.js";
import { uptimeChart } from "./chart.js";
import { listersCard } from "./listers.js";
import { ago, inAMinute, marks, uptimePercent } from "./marks.js";
import { fee, lastList } from "./mints.js";
import { sharedNameWarning, titleOf } from "./names.js";
import { reviewsCard, writeReview } from "./reviews.js";
import { askToTrust } from "./trust.js";

export { askToTrust };

/** @type {Record<number, string>} */
const NUTS = {
  4: "Deposits",
  5: "Withdrawals",
  7: "State check",
  8: "Fee change",
  9: "Restore",
  10: "Conditions",
  11: "Key locks",
  12: "DLEQ proofs",
  14: "Hash locks",
  15: "Multi-path",
  17: "WebSockets",
  19: "Cached answers",
  20: "Signed quotes",
  21: "Login",
  22: "Blind login",
};

/** @param {Detail} mint */
function termsCard({ info, holds_escrow, network }) {
  if (!info) return null;
  const nuts = (info.nuts ?? []).map((nut) => badge([h("strong", nut), NUTS[nut] && ` ${NUTS[nut]}`]));
  return card(
    "What it offers",
    facts({
      Fee: info.fee_ppk != null && fee(info.fee_ppk),
      Units: theirs(info.units?.join(", ")),
      Network: theirs(network),
      Escrow: holds_escrow ? "Can hold one" : "Cannot hold one",
      Software: theirs(info.version),
    }),
    h("h3", "NUTs"),
    h(".badges", nuts),
  );
}

/** @param {Detail} mint */
function healthNote({ listers, reviews, status, is_stale, checked_at, failures, problem }) {
  if (listers + reviews === 0) {
    return note("info", "Nobody has listed this mint, so it is not checked. This is what it told your wallet.");
  }
  if (checked_at == null) return problem && note("info", "It has not been checked (", theirs(problem), ").");
  if (is_stale) {
    const outcome = status === "online" ? "answered" : "did not answer";
    return note("info", `It was last checked ${ago(checked_at)}, and ${outcome} then. How it is now is not known.`);
  }
  const streak = failures > 1 && ` That makes ${failures} checks in a row.`;
  return (
    status === "offline" && note("bad", "It did not answer on ", time(checked_at), " (", theirs(problem), ").", streak)
  );
}

/**
 * @param {Detail} mint
 * @param {Session} session
 */
function figures({ score, rating, reviews, ratings_from_circles, uptime, latency_ms, periods, checked_at }, session) {
  const circles = session.signed_in ? "your circles" : "the host’s circles";
  const voices = dotted(
    counted(reviews, "review"),
    ratings_from_circles > 0 && `${ratings_from_circles} from ${circles}`,
  );
  const checked = sum(periods, "online_seconds") + sum(periods, "offline_seconds");
  return h(
    ".stats",
    stat("Score", score.toFixed(2), "Each mint starts at 3.50"),
    stat("Rating", rating?.toFixed(1) ?? "–", voices),
    uptime == null
      ? stat("Uptime", "–", checked_at == null ? "Not checked" : "Not checked in 30 days")
      : stat("Uptime", uptimePercent(uptime), `Of the ${duration(checked)} checked`),
    stat("Latency", latency_ms == null ? "–" : `${latency_ms} ms`, "The mean, from this server"),
  );
}

/** @param {Detail} mint */
function uptimeCard({ kind, periods }) {
  if (kind !== "cashu") return null;
  const nothing = empty("Not checked", "There is no check from the last 30 days.");
  return card("Uptime and latency", periods.length > 0 ? uptimeChart(periods) : nothing);
}

/**
 * @param {Detail} mint
 * @param {Session} session
 */
const body = (mint, session) => [
  h(".badges", marks(mint)),
  mint.shared_name && sharedNameWarning(mint.id, mint.shared_name),
  healthNote(mint),
  mint.is_missing_from_its_urls && note("warn", "The mint lists its own addresses, and this is not one of them."),
  mint.info?.motd && note("info", "The mint’s notice: ", theirs(mint.info.motd)),
  figures(mint, session),
  h(
    ".split",
    h(".stack", uptimeCard(mint), reviewsCard(mint, session)),
    h(
      ".stack",
      mint.description && card("About", h("p.prose", theirs(mint.description))),
      termsCard(mint),
      listersCard(mint),
    ),
  ),
];

/**
 * @param {string} mint
 * @param {AbortSignal} signal
 */
function trustButton(mint, signal) {
  /** @type {Source<TrustedMints>} */
  const trusted = source("/wallet/mints", ["wallet"], signal);
  /** @param {boolean} isTrusted */
  const button = (isTrusted) =>
    isTrusted
      ? link("#/wallet", "✓ Trusted: open the wallet")
      : action("Trust this mint", () => askToTrust(mint, trusted.reload), "primary");
  return trusted.view(button, ({ mints }) => mints.some((one) => one.mint === mint));
}

/**
 * @param {string} mint
 * @param {Source<Detail>} detail
 * @param {Session} session
 */
function reviewButton(mint, detail, session) {
  /** @param {Opinion | undefined} own */
  function button(own) {
    const write = () => writeReview(mint, own, detail.reload);
    return action(own ? "Change your review" : "Write a review", write, "", "review");
  }
  return detail.view(button, ({ opinions }) => opinions.find((one) => one.author === session.pubkey));
}

/** @param {Visit} visit */
export function mintPage({ id, session, signal }) {
  /** @type {Source<Detail>} */
  const detail = source(`/mints/${id}`, ["directory"], signal, inAMinute);
  /** @type {Child} They follow their data themselves, so they are made only once. */
  let buttons;
  /** @param {Pick<Detail, "id" | "name" | "kind">} mint */
  function top(mint) {
    buttons ??= session.signed_in && [
      mint.kind === "cashu" && trustButton(mint.id, signal),
      reviewButton(mint.id, detail, session),
    ];
    return heading(titleOf(mint), h("code", mint.id), buttons);
  }
  return [
    back(lastList(), "All mints"),
    detail.view(top, ({ id, name, kind }) => ({ id, name, kind })),
    detail.view((mint) => body(mint, session)),
  ];
}
