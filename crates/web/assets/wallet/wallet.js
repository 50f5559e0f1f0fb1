// Balances, the queue and the history.

import { get, post } from "../core/api.js";
import { confirm, dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { counted, host, money, number, sentence, sum, theirs, time, words } from "../core/format.js";
import { action, field, form, input } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { badge, card, dotted, empty, heading, link, note, rows, stat } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { askToTrust } from "../mints/mint.js";
import { fee, mintLink } from "../mints/mints.js";
import { following, pay, receive, send, topUp } from "./payments.js";

const PAGE = 15;
const KINDS = {
  "top-up": "Top-up",
  receive: "Token received",
  send: "Token sent",
  reclaim: "Token taken back",
  pay: "Invoice paid",
  lock: "Escrow locked",
  redeem: "Bounty earned",
  fee: "Oracle’s fee",
  refund: "Escrow refunded",
  restore: "Restored",
  renew: "Keys renewed",
};
const TONES = { deferred: "warn", executing: "info", pending: "info", failed: "bad" };

function totals({ balances, locked }) {
  const sats = balances.filter((balance) => balance.unit === "sat");
  const [deferred, atRisk, reserved] = ["deferred", "at_risk", "reserved"].map((field) => sum(sats, field));
  const risk = atRisk > 0 && ` Their senders could still take back ${money(atRisk)}.`;
  return h(
    ".stats.funds",
    h(
      ".stat.hero",
      h("p.label", "Spendable"),
      h("p.value", money(sum(sats, "spendable"))),
      h(
        ".actions",
        action("Receive", receive, "primary"),
        action("Send", () => send(balances)),
        action("Top up", topUp),
        action("Pay", () => pay(balances)),
      ),
    ),
    stat("Deferred", money(deferred), [
      "Tokens that are stored and not yet swapped. Your recovery words do not cover them.",
      risk,
    ]),
    stat(
      "In escrow",
      money(sum(locked, "amount")),
      "Locked for your bounties. Unless a proof is approved it comes back, but the fees do not.",
    ),
    reserved > 0 && stat("In flight", money(reserved), "The mint has not yet said how it went."),
  );
}

const show = (operation) => dialog(KINDS[operation.kind], ({ signal }) => following(operation.id, signal));

function handBack({ id }) {
  dialog("Hand this token back?", ({ show, signal }) =>
    form(
      "Hand it back",
      () => post(`/wallet/operations/${id}/cancel`).then(() => show(following(id, signal))),
      h("p", "The wallet will not redeem it. You get the token, to keep or to return to its sender."),
    ),
  );
}

function choices(operation) {
  const { id, kind, state, mint } = operation;
  const button = (text, work) => action(text, work, "small", id + text);
  const takeBack = () =>
    confirm(
      "Take this token back?",
      "It stops being money for whoever has it. The mint may charge its fee.",
      "Take it back",
      () => post(`/wallet/operations/${id}/cancel`),
    );
  return h(
    ".actions",
    operation.deferred_reason === "untrusted-mint" && button("Trust its mint", () => askToTrust(mint)),
    state === "deferred" && button("Cancel", () => handBack(operation)),
    state === "pending" && button("Show", () => show(operation)),
    state === "pending" && kind === "send" && button("Take back", takeBack),
  );
}

function line(operation, isQueued) {
  const { kind, state, amount, fee, unit, mint, explanation, is_incoming } = operation;
  const isVoid = ["failed", "cancelled"].includes(state);
  const mayHoldToken = isVoid && kind === "receive";
  return h(
    ".row",
    h(
      ".main",
      h("p.title", KINDS[kind], " ", state !== "finalized" && badge(words(state), TONES[state])),
      h("p.hint", dotted(time(operation.created_at), host(mint))),
      explanation && h("p.hint", theirs(sentence(explanation))),
      isQueued
        ? choices(operation)
        : mayHoldToken &&
            h(
              ".actions",
              action("Show", () => show(operation), "small", operation.id),
            ),
    ),
    h(
      ".side",
      h(
        `p.amount.${isVoid ? "void" : is_incoming && state === "finalized" ? "gain" : ""}`,
        is_incoming ? "+" : "−",
        money(amount, unit),
      ),
      fee > 0 && h("p.hint", `fee ${number(fee)}`),
    ),
  );
}

async function redeem() {
  const { operations } = await post("/wallet/redeem");
  const settled = operations.filter((operation) => operation.state === "finalized").length;
  toast(settled > 0 ? `Redeemed ${counted(settled, "token")}.` : "Nothing could be redeemed yet. Each token says why.");
}

function queue({ operations }) {
  return (
    operations.length > 0 &&
    card(
      "Queue",
      rows(operations.slice(0, 100), (operation) => line(operation, true)),
      operations.length > 100 && h("p.hint", `And ${number(operations.length - 100)} more.`),
      operations.some((operation) => operation.state === "deferred") && h(".actions", action("Redeem now", redeem)),
    )
  );
}

async function recover() {
  const { problems, operations } = await post("/wallet/recover");
  const causes = [
    ...problems,
    ...operations.filter(({ state }) => ["deferred", "executing"].includes(state)).map(({ cause }) => cause),
  ];
  if (causes.some(Boolean))
    dialog("Still unfinished", () =>
      [...new Set(causes)].filter(Boolean).map((cause) => note("warn", theirs(sentence(cause)))),
    );
  else toast("All was checked.");
}

function addMint() {
  dialog("Add a mint", ({ close }) =>
    form(
      "Continue",
      ({ mint }) => (close(), askToTrust(mint.trim())),
      field(
        "Its address",
        input("mint", { required: true, inputmode: "url", placeholder: "https://mint.example.com" }),
      ),
    ),
  );
}

function mints(trusted, funds) {
  const row = ({ mint, name, fee_ppk, holds_escrow }) => {
    const held = ({ balances }) =>
      balances.filter((one) => one.mint === mint && one.spendable + one.deferred + one.reserved > 0);
    const remove = () => action("Remove", () => post("/wallet/untrust", { mint }), "small", mint);
    const amounts = (balances) =>
      balances.map(({ spendable, deferred, unit }) => [
        h("p.amount", money(spendable, unit)),
        deferred > 0 && h("p.hint", `${number(deferred)} deferred`),
      ]);
    return h(
      ".row",
      h(
        ".main",
        h("a.title", { href: mintLink(mint) }, theirs(name ?? host(mint))),
        h("p.hint", dotted(host(mint), fee_ppk != null && fee(fee_ppk), !holds_escrow && "No escrow")),
      ),
      h(
        ".side",
        held(funds).length > 0
          ? amounts(held(funds))
          : !funds.locked.some((escrow) => escrow.mint === mint) && remove(),
      ),
    );
  };
  return card(
    "Your mints",
    trusted.length > 0
      ? rows(trusted, row)
      : empty("No mint is trusted yet", "A mint holds the money. Choose one to begin."),
    h(
      ".actions",
      link("#/mints", "Choose a mint", trusted.length > 0 ? "" : "primary"),
      action("Add by address", addMint),
      trusted.length > 0 && action("Check now", recover),
    ),
  );
}

export function walletPage({ signal }) {
  let limit = PAGE;
  const history = source(() => get(`/wallet/history?limit=${limit}`), WALLET, signal);
  const isOver = ({ state }) => ["finalized", "failed", "cancelled"].includes(state);
  const past = ({ operations }) =>
    card(
      "History",
      operations.some(isOver)
        ? rows(operations.filter(isOver), (operation) => line(operation, false))
        : empty("Nothing yet", "What comes in and goes out will be listed here."),
      operations.length === limit &&
        h(
          ".actions",
          action("Show more", () => ((limit *= 3), history.reload())),
        ),
    );
  const holdings = source(
    async () => ({ ...(await get("/wallet/balance")), ...(await get("/wallet/mints")) }),
    WALLET,
    signal,
  );
  return [
    heading("Wallet"),
    holdings.view(totals),
    h(
      ".split",
      h(".stack", source("/wallet/pending", WALLET, signal).view(queue), history.view(past)),
      holdings.view((held) => mints(held.mints, held)),
    ),
  ];
}
