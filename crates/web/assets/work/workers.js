// The Workers that say that they are online to fetch pages.

/** @import { Count, ListedWorker, Place, Workers } from "#api" */
/** @import { Source } from "../core/live.js" */
/** @import { Page, Tone } from "../core/parts.js" */

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, host, key, money, now, number, theirs } from "../core/format.js";
import { action, choice, growingLimit } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, badge, card, dotted, empty, heading, rows } from "../core/parts.js";

/** The server hears of a listing only by asking the relays. */
const ASK_EVERY_SECONDS = 30;
const AT_ONCE = 50;

/** @type {Record<ListedWorker["record"]["repute"], [string, Tone]>} */
const REPUTES = {
  proven: ["Has delivered to you", "good"],
  vouched: ["Good at your Oracles", "info"],
  newcomer: ["No record yet", ""],
  failing: ["Failing", "bad"],
};

const COUNTRIES = new Intl.DisplayNames("en", { type: "region" });

/** @param {Place | null | undefined} place */
function placeName(place) {
  if (!place) return "Place not stated";
  return dotted(place.country && `${COUNTRIES.of(place.country)} (${place.country})`, place.asn && `AS${place.asn}`);
}

/**
 * @param {string} whose
 * @param {Count} count
 */
function tally(whose, { delivered, failed }) {
  return delivered + failed > 0 && `${whose}: ${number(delivered)} delivered, ${number(failed)} failed`;
}

/** @param {ListedWorker} worker */
function row({ pubkey, place, price, min_price, record, mints, domains, allows_post, allows_logins }) {
  const asks = price == null ? "Asks the whole bid" : `Asks ${money(price)} a page`;
  const tallies = dotted(tally("For you", record.own), tally("At your Oracles", record.oracles));
  return h(
    ".row",
    h(
      ".main",
      h("p.title", placeName(place), " ", badge(...REPUTES[record.repute])),
      h("p", `${asks}, and takes bids from ${money(min_price)}`),
      h("p.hint", tallies),
      mints.length > 0 && h("p.hint", "Paid at ", theirs(mints.map(host).join(", "))),
      domains.length > 0 && h("p.hint", "Fetches only ", theirs(domains.join(", "))),
      h("p.hint", dotted(key(pubkey), allows_post && "sends a POST", allows_logins && "carries logins")),
    ),
  );
}

/** @type {Page} */
export function workersPage({ signal }) {
  let all = false;
  /** @type {Source<Workers>} */
  const online = source(
    () => get(`/workers?all=${all}`),
    [],
    signal,
    () => now() + ASK_EVERY_SECONDS,
  );
  /** @param {Event} event */
  function onchange({ target }) {
    all = target instanceof HTMLInputElement && target.checked;
    online.reload();
  }
  const limit = growingLimit(AT_ONCE, online.reload);

  /** @param {{ some: ListedWorker[], count: number }} part */
  function list({ some, count }) {
    if (count === 0) return card(null, empty("No Worker lists itself", "Workers that are not listed may still quote."));
    return [
      card(`${counted(count, "Worker")}, the best record first`, rows(some, row)),
      count > some.length && h(".actions.centred", limit.button("workers")),
    ];
  }

  return [
    back("#/jobs", "Jobs"),
    heading(
      "Workers online",
      "Programs that fetch pages for pay. A place or a price here is the Worker’s own word: only the place in a proof is checked.",
      action("Refresh", online.reload),
    ),
    choice("checkbox", { onchange }, "Also those that trust none of your Oracles"),
    online.view(list, ({ workers }) => ({ some: workers.slice(0, limit.rows), count: workers.length })),
  ];
}
