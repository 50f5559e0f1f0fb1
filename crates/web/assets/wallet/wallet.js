// The wallet's page.

/** @import { Page } from "../core/parts.js" */
/** @import { Holdings } from "./holdings.js" */

import { h } from "../core/dom.js";
import { money, sentence, sum, theirs } from "../core/format.js";
import { action } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { heading, note, stat } from "../core/parts.js";
import { guide } from "./first_run.js";
import { openOperations, pastOperations } from "./history.js";
import { readHoldings } from "./holdings.js";
import { ownMints } from "./own_mints.js";
import { pay } from "./pay.js";
import { receive, topUp } from "./receive.js";
import { requestList, requestPayment } from "./requests.js";
import { send } from "./send.js";
import { backupCard } from "./words.js";

/** @param {Holdings} holdings */
function totals({ balances, locked, problems }) {
  const sats = balances.filter((balance) => balance.unit === "sat");
  const atRisk = sum(sats, "at_risk");
  const reserved = sum(sats, "reserved");
  const expired = sum(sats, "expired");
  const buttons = [
    action("Receive", receive, "primary"),
    action("Send", send),
    action("Top up", topUp),
    action("Pay", pay),
    action("Request", requestPayment),
  ];
  return [
    h(
      ".stats.funds",
      h(".stat.hero", h("p.label", "Spendable"), h("p.value", money(sum(sats, "spendable"))), h(".actions", buttons)),
      stat("Waiting", money(sum(sats, "deferred")), [
        "Tokens that are stored and not yet redeemed. Your recovery words do not cover them.",
        atRisk > 0 && ` Others who have them could still spend ${money(atRisk)}.`,
      ]),
      stat(
        "In bounties",
        money(sum(locked, "amount")),
        "Unless a proof is approved it comes back, but the fees do not.",
      ),
      reserved > 0 && stat("On its way", money(reserved), "The mint has not yet said how it went."),
      expired > 0 &&
        stat("Expired", money(expired), "The mint has retired the keys of this money, and owes nothing for it."),
    ),
    problems.map((text) => note("warn", theirs(sentence(text)))),
  ];
}

/** @type {Page} */
export function walletPage({ signal }) {
  const holdings = source(readHoldings, WALLET, signal);
  return [
    heading("Wallet"),
    guide(signal),
    holdings.view(totals),
    h(
      ".split",
      h(".stack", openOperations(signal), pastOperations(signal)),
      h(".stack", holdings.view(ownMints), requestList(signal), backupCard()),
    ),
  ];
}
