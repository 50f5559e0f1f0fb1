// The ranked list of mints.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, host, percent, theirs } from "../core/format.js";
import { choice, field, input, select } from "../core/forms.js";
import { source } from "../core/live.js";
import { badge, card, dotted, empty, heading } from "../core/parts.js";

const PAGE = 50;

export const mintLink = (id) => `#/mints/${encodeURIComponent(id)}`;
export const titleOf = ({ id, name, kind }) =>
  theirs(name ?? (kind === "cashu" ? host(id) : `Federation ${id.slice(0, 12)}…`));
export const fee = (ppk) => (ppk === 0 ? "No fee" : `${ppk / 1000} sat a proof`);

export function marks(mint) {
  const status = { online: badge("Online", "good"), offline: badge("Offline", "bad"), unchecked: badge("Not checked") };
  return [
    mint.kind === "fedimint" ? badge("Fedimint") : status[mint.status],
    mint.operator && badge("Bound", "info"),
    mint.holds_escrow && badge("Escrow", "info"),
    mint.network && mint.network !== "mainnet" && badge(theirs(mint.network), "warn"),
    mint.info?.deposits_disabled && badge("No deposits", "warn"),
    mint.info?.withdrawals_disabled && badge("No withdrawals", "bad"),
  ];
}

function row(mint, place, all) {
  const isNamesake = mint.name && all.slice(0, place).some((better) => better.name === mint.name);
  const health = dotted(
    mint.uptime > 0 && `${percent(mint.uptime)} up`,
    mint.latency_ms != null && `${mint.latency_ms} ms`,
    mint.info?.fee_ppk != null && fee(mint.info.fee_ppk),
  );
  return h(
    "li",
    h(
      "a.row.mint",
      { href: mintLink(mint.id) },
      h(".score", h("strong", mint.score.toFixed(2)), h("span.hint", counted(mint.reviews, "review"))),
      // Anyone can take any name, so it never stands without its address.
      h(".main", h("p.title.clip", titleOf(mint)), mint.name && h("p.hint", host(mint.id))),
      h(
        ".side",
        h(".badges", isNamesake && badge("Same name as one above", "warn"), marks(mint)),
        health.length > 0 && h("p.hint", health),
      ),
    ),
  );
}

export function mintsPage({ query, signal }) {
  let limit = PAGE;
  const wanted = () => new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  const oninput = () => {
    limit = PAGE;
    history.replaceState(null, "", `#/mints?${wanted()}`);
    mints.reload();
  };
  const toggle = (name, text) => choice("checkbox", { name, value: "true", checked: query.has(name) }, text);
  const filters = h(
    "form.filters",
    { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    field("Search", input("search", { type: "search", placeholder: "Name or address" })),
    field(
      "Kind",
      select("kind", [
        ["", "Any"],
        ["cashu", "Cashu"],
        ["fedimint", "Fedimint"],
      ]),
    ),
    field("Unit", select("unit", [["", "Any"], ...["sat", "usd", "eur", "msat"].map((unit) => [unit, unit])])),
    field("NUTs", input("nuts", { placeholder: "11, 14" })),
    h(
      ".toggles",
      toggle("online", "Online"),
      toggle("escrow", "Can hold an escrow"),
      toggle("all", "Include long offline"),
    ),
  );
  for (const name of ["search", "kind", "unit", "nuts"]) filters.elements[name].value = query.get(name) ?? "";

  const mints = source(() => get(`/mints?${wanted()}&limit=${limit}`), ["directory"], signal);
  const more = h("button", { onclick: () => ((limit += PAGE), mints.reload()) }, "Show more");
  const nothing = (isFiltered) =>
    isFiltered
      ? empty("No mint matches", "Try fewer filters, or another spelling.")
      : empty("No mints yet", "They appear here as the relays are read. X-ray shows how that is going.");
  const list = ({ mints, isFiltered, hasMore }) => [
    card(null, mints.length > 0 ? h("ol.rows", mints.map(row)) : nothing(isFiltered)),
    hasMore && h(".actions.centred", more),
  ];
  return [
    heading(
      "Mints",
      "A mint holds your money, so choose with care. These are ranked by reviews on Nostr, and those from people you follow count most.",
    ),
    filters,
    mints.view(list, ({ mints }) => ({ mints, isFiltered: wanted().size > 0, hasMore: mints.length === limit })),
  ];
}
