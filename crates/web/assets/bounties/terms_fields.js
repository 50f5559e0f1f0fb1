// The fields for a bounty's terms, which a survey has too, and the body that they make. Each is named as in the API.

/** @import { Child } from "../core/dom.js" */
/** @import { BountyFields, EscrowType, Format, Funds, Visibility } from "#api" */

import { h } from "../core/dom.js";
import { host, lines, money } from "../core/format.js";
import { area, choice, field, input, select, whole } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";

/** @param {Child[]} fields */
export const pair = (...fields) => h(".pair", fields);

/**
 * Fields that few people need.
 * @param {string} title
 * @param {Child[]} fields
 */
export const folded = (title, ...fields) => h("details", h("summary", title), h(".stack", fields));

/**
 * @param {string} name
 * @param {string} label
 * @param {Child} [hint]
 */
export const tick = (name, label, hint) => choice("checkbox", { name }, label, hint);

export const picksField = () =>
  field("Values to pick", area("pick", { rows: 2, placeholder: "price=css:.price" }), [
    "One on each line, as in ",
    h("code", "price=css:.price"),
    " for a page or ",
    h("code", "price=json:item.price"),
    " for JSON. Other kinds are ",
    h("code", "ld"),
    " for JSON-LD, and ",
    h("code", "regex"),
    ". Without any, you get the whole answer.",
  ]);

export const conditionFields = () =>
  folded(
    "Pay only if the answer…",
    field(
      "Has one of these statuses",
      input("status", { placeholder: "2xx" }),
      "As in 200,404 or 4xx. With “any”, an error page counts as an answer too.",
    ),
    field("Contains these texts", area("contains", { rows: 2, placeholder: "In stock" }), "One on each line."),
    field("Has these JSON values", area("expect", { rows: 2, placeholder: "order.status=paid" }), "One on each line."),
    field("Matches these regular expressions", area("regex", { rows: 2 }), "One on each line."),
  );

/** @param {Child[]} more Fields that only one form has. */
export const requestFields = (...more) =>
  folded(
    "Redirects, headers and the proof",
    tick("no_redirects", "Follow no redirect", "The first answer is proven. Otherwise up to 5 are followed."),
    field(
      "Headers",
      area("headers", { rows: 2, placeholder: "Accept-Language: de" }),
      "One on each line. They are part of the proof, so they must hold no secret.",
    ),
    more,
    pair(
      field(
        "Format of the proof",
        select("format", [
          ["", "Earnest’s own"],
          ["tlsnotary", "TLSNotary"],
        ]),
        "TLSNotary holds no redirect and no place.",
      ),
      field("Outside notaries", input("notary_keys"), "Their keys. By default the Oracle witnesses the page."),
    ),
  );

export const loginField = () =>
  field(
    "Login headers",
    area("notary_headers", { rows: 2, placeholder: "Cookie: …", "data-secret": true, autocomplete: "off" }),
    "For a page behind a login. The one Oracle reads them, and the Worker does not. They are not kept in the draft.",
  );

export const visibilityField = () =>
  field(
    "Who may see the proof",
    select("visibility", [
      ["requester_only", "Only you and the Oracles"],
      ["public", "Anyone"],
    ]),
  );

/**
 * The mints with their balances, which follow the wallet.
 * @param {AbortSignal} signal
 */
export function mintField(signal) {
  let chosen = "";
  /** @param {Funds["balances"]} balances */
  function draw(balances) {
    const options = balances.map((held) => [held.mint, `${host(held.mint)} (${money(held.spendable)})`]);
    const mints = select("mint", [["", "The best ranked that can pay"], ...options]);
    if (balances.some((held) => held.mint === chosen)) mints.value = chosen;
    mints.addEventListener("change", () => {
      chosen = mints.value;
    });
    return field("Mint", mints, "It holds the money while the work is done.");
  }
  const inSats = (/** @type {Funds} */ funds) => funds.balances.filter((held) => held.unit === "sat");
  return source("/wallet/balance", WALLET, signal).view(draw, inSats);
}

/** @param {AbortSignal} signal */
export const moreTerms = (signal) => [
  folded(
    "Workers and time",
    pair(
      field(
        "Tries",
        whole("tries", { max: 10 }),
        "If a Worker fails, another is hired. By default 3 for a page, else 1.",
      ),
      field(
        "Minutes allowed",
        input("deadline", { type: "number", min: 0.1, max: 24 * 60, step: "any" }),
        "For quotes, then again for the work. By default 10 for a page, else 60.",
      ),
      field("Seconds to compare quotes", whole("wait", { min: 0 }), "By default the first good quote is taken."),
      field("Only these Workers", input("invite", { placeholder: "npub1…" }), "Nobody else can read the request."),
    ),
  ),
  folded(
    "Mint, fees and approvals",
    mintField(signal),
    pair(
      field("Most for each Oracle", whole("max_fee", { min: 0 }), "In sats. By default a tenth of the bid."),
      field("Approvals needed", whole("quorum"), "By default one Oracle is hired. Above 1, all are, and each is paid."),
    ),
    field(
      "The pay is unlocked by",
      select("escrow_type", [
        ["", "Each Oracle’s own signature"],
        ["p2pk_frost", "The joint signature of a FROST group"],
        ["htlc", "One Oracle’s secret, which few mints hold safely"],
      ]),
    ),
    tick("ai_check", "Have the Oracles’ programs look at the result", "They only add warnings."),
  ),
];

/**
 * What a field holds, or nothing if it is blank or not in the form.
 * @param {FormData} data
 * @param {string} name
 */
export function textIn(data, name) {
  const text = data.get(name);
  return typeof text === "string" && text.trim() ? text : undefined;
}

/** @param {string} text */
export const itemsIn = (text) => text.split(/[\s,]+/).filter(Boolean);

/**
 * The API's body for those of the terms that a form has. What is blank is left out, and so takes its default.
 * @param {FormData} data
 * @returns {BountyFields}
 */
export function termsIn(data) {
  /**
   * @template Value
   * @param {string} name
   * @param {(text: string) => Value} read
   */
  function optional(name, read) {
    const text = textIn(data, name);
    return text === undefined ? undefined : read(text);
  }
  const ticked = [...data.getAll("trusted_oracle"), ...data.getAll("other_oracle")].map(String);
  return {
    bid: optional("bid", Number),
    pick: optional("pick", lines),
    from: optional("from", itemsIn),
    status: textIn(data, "status"),
    contains: optional("contains", lines),
    expect: optional("expect", lines),
    regex: optional("regex", lines),
    no_redirects: data.has("no_redirects") || undefined,
    headers: optional("headers", lines),
    notary_headers: optional("notary_headers", lines),
    format: /** @type {Format | undefined} */ (textIn(data, "format")),
    notary_keys: optional("notary_keys", itemsIn),
    visibility: /** @type {Visibility | undefined} */ (textIn(data, "visibility")),
    oracles: [...ticked, ...(optional("oracles", itemsIn) ?? [])],
    tries: optional("tries", Number),
    deadline: optional("deadline", (minutes) => Math.round(Number(minutes) * 60)),
    wait: optional("wait", Number),
    invite: optional("invite", itemsIn),
    mint: textIn(data, "mint"),
    max_fee: optional("max_fee", Number),
    quorum: optional("quorum", Number),
    escrow_type: /** @type {EscrowType | undefined} */ (textIn(data, "escrow_type")),
    ai_check: data.has("ai_check") || undefined,
  };
}
