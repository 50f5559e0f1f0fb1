// The dialogs that move money: receive, send, top up and pay.

import { get, post, spender } from "../core/api.js";
import { copyable, dialog } from "../core/dialogs.js";
import { h, svg } from "../core/dom.js";
import { host, money, sentence, theirs, time, words } from "../core/format.js";
import { action, area, choice, field, form, input, select, whole } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { facts, note, problem } from "../core/parts.js";

function qrCode(rows, label) {
  const [margin, width] = [4, rows.length + 8];
  const runs = rows.flatMap((row, y) =>
    [...row.matchAll(/1+/g)].map((run) => `M${run.index + margin} ${y + margin}h${run[0].length}v1h-${run[0].length}z`),
  );
  return svg(
    "svg.qr",
    { viewBox: `0 0 ${width} ${width}`, role: "img", "aria-label": `${label} as a QR code` },
    svg("path", { d: runs.join("") }),
  );
}

function standing({ kind, state, amount, fee, unit, cause }) {
  const value = money(amount, unit);
  const texts = {
    "send pending": ["info", `Whoever sees this token can take its ${value}. Until then you can take it back.`],
    "send finalized": ["good", `The token of ${value} was claimed.`],
    "top-up pending": ["info", `Pay this invoice of ${value} with any Lightning wallet.`],
    "top-up finalized": ["good", `Paid. ${value} are in your wallet.`],
    "pay finalized": ["good", `Paid ${value}, with a fee of ${money(fee, unit)}.`],
    "pay pending": ["warn", "The payment is on its way. Do not pay it again elsewhere."],
    "receive cancelled": ["warn", "This wallet will not redeem this token. Keep it, or give it back."],
  };
  return note(
    ...(texts[`${kind} ${state}`] ?? [
      state === "failed" ? "bad" : "info",
      sentence([words(state), cause].filter(Boolean).join(": ")),
    ]),
  );
}

/** An operation as it goes on, with the token or invoice that it has for the user. */
export function following(id, signal) {
  return source(`/wallet/operations/${id}`, WALLET, signal).view((operation) => {
    const awaitsPayment = operation.kind === "top-up" && operation.state === "pending";
    const [label, text] = awaitsPayment ? ["Invoice", operation.invoice] : ["Token", operation.token];
    return [
      standing(operation),
      text && (operation.qr_code ? qrCode(operation.qr_code, label) : h("p.hint", "It is too long for a QR code.")),
      text && copyable(label, text),
      operation.payment_preimage && copyable("Proof of payment", operation.payment_preimage),
    ];
  });
}

function receipt({ state, duplicate, amount, fee, unit, mint, deferred_reason, cause }) {
  if (state === "failed") return note("bad", `${money(amount, unit)} could not be received: `, theirs(cause));
  if (duplicate) return note("bad", "This token was received before, and brings no new money.");
  if (state === "finalized")
    return note("good", `Received ${money(amount - fee, unit)}`, fee > 0 && ` after a fee of ${money(fee, unit)}`, ".");
  const reasons = {
    dust: "It is too small to be worth a swap’s fee alone, and will be redeemed together with others.",
    "untrusted-mint": `You do not trust ${host(mint)}. The queue lets you trust it or hand the token back.`,
  };
  return note(
    "warn",
    `Deferred: ${money(amount, unit)}. `,
    reasons[deferred_reason] ?? theirs(sentence(cause ?? "it will be tried again")),
  );
}

export function receive() {
  dialog("Receive", ({ show, close }) => {
    const take = async ({ text, preimage }) => {
      const { operations, errors } = await post("/wallet/receive", { text, preimage: preimage || undefined });
      if (operations.length === 0) throw errors[0];
      show(
        operations.map(receipt),
        errors.map((error) => problem(error)),
        h(".actions", action("Done", close, "primary")),
      );
    };
    return form(
      "Receive",
      take,
      field(
        "Token",
        area("text", { class: "mono", rows: 6, required: true, placeholder: "cashuB…" }),
        "Paste one token or many, or a whole message with tokens in it.",
      ),
      h("details", h("summary", "It is locked to a hash"), field("Preimage", input("preimage"))),
    );
  });
}

export function send(balances) {
  const held = balances
    .filter((balance) => balance.spendable > 0)
    .sort((one, other) => other.spendable - one.spendable);
  dialog("Send", ({ show, signal }) => {
    if (held.length === 0) return note("info", "There is nothing to send yet. Top up, or receive a token.");
    const spend = spender("/wallet/send");
    const make = async ({ from, amount, all }) => {
      const { mint, unit } = held[from];
      show(following((await spend({ mint, unit, ...(all ? { all: true } : { amount: Number(amount) }) })).id, signal));
    };
    const amount = whole("amount", { required: true });
    return form(
      "Make the token",
      make,
      field("Amount", amount),
      choice(
        "checkbox",
        { name: "all", onchange: (event) => (amount.disabled = event.target.checked) },
        "Everything at this mint",
      ),
      field(
        "From",
        select(
          "from",
          held.map((one, place) => [place, `${host(one.mint)} (${money(one.spendable, one.unit)})`]),
        ),
      ),
    );
  });
}

export async function topUp() {
  const { mints } = await get("/wallet/mints");
  dialog("Top up", ({ show, signal }) => {
    if (mints.length === 0)
      return note("info", "First ", h("a", { href: "#/mints" }, "choose a mint"), " to hold the money.");
    const begin = async ({ amount, mint }) =>
      show(following((await post("/wallet/topup", { amount: Number(amount), mint })).id, signal));
    return form(
      "Get an invoice",
      begin,
      field("Amount in sats", whole("amount", { required: true })),
      field(
        "At",
        select(
          "mint",
          mints.map(({ mint }) => [mint, host(mint)]),
        ),
      ),
    );
  });
}

export function pay(balances) {
  const held = balances
    .filter(({ unit, spendable }) => unit === "sat" && spendable > 0)
    .sort((one, other) => other.spendable - one.spendable);
  dialog("Pay an invoice", ({ show, signal }) => {
    if (held.length === 0) return note("info", "There is nothing to pay with yet. Top up, or receive a token.");
    const spend = spender("/wallet/pay");
    const read = async ({ invoice }) => {
      const { amount, description, expires_at } = await post("/wallet/invoice", { invoice });
      if (amount == null) throw new Error("this invoice names no amount; ask for one that does");
      const payIt = async ({ mint }) => show(following((await spend({ invoice, mint })).id, signal));
      show(
        form(
          `Pay ${money(amount)}`,
          payIt,
          facts({
            Amount: `${money(amount)}, plus the mint’s and Lightning’s fees`,
            For: theirs(description),
            Expires: expires_at && time(expires_at),
          }),
          field(
            "From",
            select(
              "mint",
              held.map(({ mint, spendable }) => [mint, `${host(mint)} (${money(spendable)})`]),
            ),
          ),
        ),
      );
    };
    return form(
      "Continue",
      read,
      field("Lightning invoice", area("invoice", { class: "mono", rows: 6, required: true, placeholder: "lnbc…" })),
    );
  });
}
