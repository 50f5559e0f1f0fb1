// The ranked list of mints.

/** @import { Entry, Mints, Session } from "#api" */
/** @import { Visit } from "../core/parts.js" */

import { Failure, get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { counted, host, number, sentence } from "../core/format.js";
import { action, choice, field, input, select } from "../core/forms.js";
import { source } from "../core/live.js";
import { badge, card, dotted, empty, heading, note } from "../core/parts.js";
import { inAMinute, marks, uptimePercent } from "./marks.js";
import { mintLink, sharedNameBadge, titleOf } from "./names.js";

export { mintLink };

const PAGE = 50;
const LAST_LIST = "list of mints";
const KINDS = [
  ["", "Any"],
  ["cashu", "Cashu"],
  ["fedimint", "Fedimint"],
];
const UNITS = [["", "Any"], ...["sat", "usd", "eur", "msat"].map((unit) => [unit, unit])];

/** @param {number} ppk */
export const fee = (ppk) => (ppk === 0 ? "No fee" : `${ppk / 1000} sat a proof`);

/** The address of the list as this tab last showed it, with its filters and its length. */
export const lastList = () => sessionStorage.getItem(LAST_LIST) ?? "#/mints";

/**
 * @param {Entry} mint
 * @param {boolean} isTrusted
 */
function row(mint, isTrusted) {
  const health = [
    mint.uptime != null && !mint.is_stale && `${uptimePercent(mint.uptime)} up`,
    mint.latency_ms != null && !mint.is_stale && `${mint.latency_ms} ms`,
    mint.info?.fee_ppk != null && fee(mint.info.fee_ppk),
  ];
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
        h(".badges", isTrusted && badge("✓ Trusted", "good"), sharedNameBadge(mint), marks(mint)),
        health.some(Boolean) && h("p.hint", dotted(...health)),
      ),
    ),
  );
}

/**
 * The filters as the address has them, and a way to show what is wrong with the NUTs that were typed.
 * @param {URLSearchParams} query
 */
function filterForm(query) {
  /**
   * @template {HTMLInputElement | HTMLSelectElement} Control
   * @param {Control} control
   */
  const filled = (control) => Object.assign(control, { value: query.get(control.name) ?? "" });
  /** @type {(name: string, text: string) => HTMLElement} */
  const toggle = (name, text) => choice("checkbox", { name, value: "true", checked: query.has(name) }, text);
  const nuts = filled(input("nuts", { placeholder: "11, 14" }));
  const fault = h("span.view.fault.bad", { role: "alert" });
  const filters = h(
    "form.filters",
    { role: "search", onsubmit: (event) => event.preventDefault() },
    field("Search", filled(input("search", { type: "search", placeholder: "Name, address or invite code" }))),
    field("Kind", filled(select("kind", KINDS))),
    field("Unit", filled(select("unit", UNITS))),
    field("NUTs", [nuts, fault]),
    h(
      ".toggles",
      toggle("online", "Online when last checked"),
      toggle("escrow", "Can hold an escrow"),
      toggle("all", "Include long offline"),
    ),
  );
  /** @param {Failure} [failure] */
  const showFault = (failure) => {
    nuts.ariaInvalid = failure ? "true" : null;
    fill(fault, failure && sentence(failure.message));
  };
  return { filters, showFault };
}

/** @param {boolean} isFiltered */
const nothing = (isFiltered) =>
  isFiltered
    ? empty("No mint matches", "Try fewer filters, or another spelling.")
    : empty("No mints yet", "They appear here as the relays are read. X-ray shows how that is going.");

/**
 * What follows a list that has left mints out.
 * @param {Mints} list
 * @param {() => unknown} showMore
 */
function rest({ mints, highest_limit }, showMore) {
  if (mints.length !== highest_limit) return h(".actions.centred", action("Show more", showMore));
  return note("info", `This list stops at the best ${number(mints.length)}. Search or filter to find the others.`);
}

/** @param {Session} session */
const lead = ({ signed_in }) =>
  `A mint holds your money, so choose with care. These are ranked by reviews on Nostr${
    signed_in ? ", and those from people you follow count most" : ", which anyone can write"
  }.`;

/** @param {Visit} visit */
export function mintsPage({ query, session, signal }) {
  let limit = Number.parseInt(query.get("limit") ?? "", 10);
  if (!(limit > 0)) limit = PAGE;
  const { filters, showFault } = filterForm(query);

  function wanted() {
    const chosen = new URLSearchParams();
    for (const [name, value] of new FormData(filters)) if (value) chosen.set(name, String(value));
    return chosen;
  }

  /** @returns {Promise<Mints | null>} Nothing while a filter is mistyped. */
  async function read() {
    try {
      const list = await get(`/mints?${wanted()}&limit=${limit}`);
      showFault();
      return list;
    } catch (thrown) {
      const failure = Failure.of(thrown);
      if (failure.field !== "nuts") throw failure;
      showFault(failure);
      return null;
    }
  }
  const mints = source(read, ["directory", "wallet"], signal, inAMinute);

  /** @param {number} count */
  function showBest(count) {
    limit = count;
    const address = wanted();
    if (limit !== PAGE) address.set("limit", String(limit));
    history.replaceState(history.state, "", address.size > 0 ? `#/mints?${address}` : "#/mints");
    sessionStorage.setItem(LAST_LIST, location.hash);
    mints.reload();
  }

  /** @param {{ list: Mints | null, isFiltered: boolean }} found */
  function draw({ list, isFiltered }) {
    if (!list) return null;
    const items = list.mints.map((mint) => row(mint, list.trusted.includes(mint.id)));
    return [
      card(null, items.length > 0 ? h("ol.rows", items) : nothing(isFiltered)),
      list.is_at_its_limit && rest(list, () => showBest(list.mints.length + PAGE)),
    ];
  }

  filters.addEventListener("input", () => showBest(PAGE));
  sessionStorage.setItem(LAST_LIST, location.hash.startsWith("#/mints") ? location.hash : "#/mints");
  return [
    heading("Mints", lead(session)),
    filters,
    mints.view(draw, (list) => ({ list, isFiltered: wanted().size > 0 })),
  ];
}
