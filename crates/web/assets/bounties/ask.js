// Posting a bounty.

import { get, spender } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { host, lines, money } from "../core/format.js";
import { area, choice, field, form, input, select, whole } from "../core/forms.js";
import { back, card, heading } from "../core/parts.js";
import { chosenOracles, keysIn, oraclePicker } from "./oracles.js";

const pair = (...fields) => h(".pair", fields);
const tick = (name, label, hint) => choice("checkbox", { name }, label, hint);

const WANTED = {
  page: () => [
    field(
      "Address",
      input("url", { required: true, inputmode: "url", placeholder: "https://shop.example.com/api/price" }),
      "It is published, unless you publish only the domain.",
    ),
    field(
      "Values to pick",
      area("pick", { rows: 2, placeholder: "price=css:.price" }),
      "One on each line: a name, then css:, json:, ld: or regex:. Without any, you get the whole answer.",
    ),
    field(
      "Fetched from",
      input("from", { placeholder: "DE, AS3320" }),
      "Countries or networks, in one of which the Worker has an address. Without any, it may be anywhere.",
    ),
    h(
      "details",
      h("summary", "Pay only if the answer…"),
      h(
        ".stack",
        field("Has one of these statuses", input("status", { placeholder: "2xx" }), "As in 200,404 or 4xx, or any."),
        field(
          "Has these JSON values",
          area("expect", { rows: 2, placeholder: "order.status=paid" }),
          "One on each line.",
        ),
        field("Contains these texts", area("contains", { rows: 2 })),
        field("Matches these regular expressions", area("regex", { rows: 2 })),
      ),
    ),
    tick(
      "private",
      "Publish only the domain",
      "The Worker that is hired and the Oracles get the rest, and the conditions.",
    ),
  ],
  photo: () => [
    field(
      "What the photo is to show",
      area("photo", { required: true, spellcheck: "true" }),
      "It has to come from a camera that signs its pictures.",
    ),
    pair(
      field("Near", input("near", { placeholder: "53.5436, 9.9660" }), "Latitude and longitude, if the place matters."),
      field("Within", input("within", { placeholder: "500m" })),
    ),
    choice(
      "checkbox",
      { name: "judged", checked: true },
      "Have the Oracles judge what it shows",
      "Without this, a photo of anything is paid for if its signature, place and time are right.",
    ),
  ],
  task: () => [
    field(
      "What is to be done",
      area("task", { rows: 4, required: true, spellcheck: "true" }),
      "The Oracles judge the result by this text, which is published.",
    ),
  ],
};

function order(fields, data) {
  const optional = (name, read = (text) => text) => (fields[name] ? read(fields[name]) : undefined);
  return {
    ...Object.fromEntries(
      ["url", "status", "photo", "task", "near", "within", "mint", "escrow_type", "visibility"].map((name) => [
        name,
        optional(name),
      ]),
    ),
    ...Object.fromEntries(["bid", "quorum", "max_fee", "wait"].map((name) => [name, optional(name, Number)])),
    ...Object.fromEntries(["expect", "contains", "regex", "pick", "from"].map((name) => [name, optional(name, lines)])),
    private: data.has("private"),
    judged: fields.kind === "photo" ? data.has("judged") : undefined,
    deadline: optional("minutes", (minutes) => Math.round(minutes * 60)),
    invite: optional("invite", keysIn),
    oracles: chosenOracles(data),
  };
}

/** Kept until it is posted, so that a visit to the wallet loses nothing. */
let draft;

export const askPage = ({ session }) => (draft ??= newDraft(session));

function newDraft(session) {
  const spend = spender("/bounties");
  const parts = Object.fromEntries(Object.entries(WANTED).map(([kind, fields]) => [kind, fields()]));
  const wanted = h(".stack", parts.page);
  const kind = (value, label, hint) =>
    choice(
      "radio",
      { name: "kind", value, checked: value === "page", onchange: () => fill(wanted, parts[value]) },
      label,
      hint,
    );
  const mint = select("mint", [["", "The best ranked that can pay"]]);
  const offer = ({ balances }) =>
    mint.append(
      ...balances
        .filter(({ unit, spendable }) => unit === "sat" && spendable > 0)
        .map((held) => h("option", { value: held.mint }, `${host(held.mint)} (${money(held.spendable)})`)),
    );
  // The default choice works without the list.
  get("/wallet/balance").then(offer, () => {});

  const publish = async (fields, data) => {
    location.hash = `#/bounties/${(await spend(order(fields, data))).query_id}`;
    draft = null;
  };
  return h(
    ".narrow.stack",
    back("#/bounties", "All bounties"),
    heading(
      "Post a bounty",
      "No money is locked until a Worker has quoted. If no proof is approved, the escrow comes back.",
    ),
    form(
      "Post the bounty",
      publish,
      card(
        "What do you want proof of?",
        h(
          "fieldset.tiles",
          { "aria-label": "Kind of proof" },
          kind("page", "A page", "What a site says"),
          kind("photo", "A photo", "Of a place, now"),
          kind("task", "A task", "Anything else"),
        ),
        wanted,
      ),
      card(
        "Terms",
        pair(
          field("Bid in sats", whole("bid", { required: true }), "The most that the Worker gets. Fees come on top."),
          field(
            "Who may see the proof",
            select("visibility", [
              ["requester_only", "Only you and the Oracles"],
              ["public", "Anyone"],
            ]),
          ),
        ),
        oraclePicker(session.oracles),
        h(
          "details",
          h("summary", "More terms"),
          h(
            ".stack",
            pair(
              field("Approvals needed", whole("quorum", { placeholder: "1" }), "With 1, only one Oracle is hired."),
              field(
                "The Oracles are",
                select("escrow_type", [
                  ["", "Independent"],
                  ["p2pk_frost", "A FROST group"],
                ]),
              ),
              field(
                "Minutes allowed",
                input("minutes", { type: "number", min: 0.1, step: "any" }),
                "For quotes, then again for the work. By default 10 for a page, else 60.",
              ),
              field("Seconds to compare quotes", whole("wait", { min: 0, placeholder: "0" })),
              field("Most for each Oracle", whole("max_fee", { min: 0 }), "In sats. By default a tenth of the bid."),
              field("Mint", mint),
            ),
            field(
              "Only these Workers",
              input("invite", { placeholder: "npub1…" }),
              "Nobody else can read the request.",
            ),
          ),
        ),
      ),
    ),
  );
}
