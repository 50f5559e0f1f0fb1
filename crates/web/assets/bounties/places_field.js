// Where a page is fetched from, with the places at which Workers are online.

/** @import { Workers } from "#api" */

import { fill, h } from "../core/dom.js";
import { counted, money, now } from "../core/format.js";
import { field, input } from "../core/forms.js";
import { source } from "../core/live.js";
import { itemsIn } from "./terms_fields.js";

/** A Worker renews its listing every 4 minutes, and each look asks the relays. */
const LOOK_EVERY_SECONDS = 60;
const MOST_OFFERED = 12;
const COUNTRIES = new Intl.DisplayNames("en", { type: "region" });

/** @typedef {Workers["workers"]} Listed */

/**
 * @param {Listed} workers
 * @param {string} place A country's letters or a network's number, in capitals.
 */
const workersAt = (workers, place) =>
  workers.filter((worker) => worker.place?.country === place || `AS${worker.place?.asn}` === place);

/**
 * @param {Listed} workers
 * @param {string[]} wanted
 */
function whoIsThere(workers, wanted) {
  const there = [...new Set(wanted.length > 0 ? wanted.flatMap((place) => workersAt(workers, place)) : workers)];
  const where = wanted.length > 0 ? " there" : "";
  if (there.length === 0)
    return `No Worker of your Oracles is listed as online${where}. One that is unlisted may quote.`;
  const lowest = Math.min(...there.map((worker) => worker.min_price));
  const deserted = wanted.filter((place) => workersAt(workers, place).length === 0);
  const gap = deserted.length > 0 ? ` None is listed in ${deserted.join(", ")}.` : "";
  return `${counted(there.length, "Worker")} online${where}, for bids from ${money(lowest)}.${gap}`;
}

/**
 * @param {AbortSignal} signal
 * @param {string} hint What several places mean in this form.
 */
export function placesField(signal, hint) {
  const places = input("from", { placeholder: "Anywhere" });
  const summary = h("p.hint");
  const wanted = () => itemsIn(places.value.toUpperCase());
  /** @type {Listed} */
  let online = [];
  const summarise = () => fill(summary, whoIsThere(online, wanted()));
  places.addEventListener("input", summarise);

  /** @param {string} country */
  function offer(country) {
    const add = () => {
      places.value = [...new Set([...wanted(), country])].join(", ");
      places.dispatchEvent(new Event("input", { bubbles: true }));
    };
    const text = `${COUNTRIES.of(country)} (${workersAt(online, country).length})`;
    return h("button.small", { type: "button", onclick: add }, text);
  }

  /** @param {Workers} listed */
  function draw({ workers }) {
    online = workers;
    const countries = [...new Set(workers.flatMap((worker) => worker.place?.country ?? []))];
    countries.sort((one, other) => workersAt(workers, other).length - workersAt(workers, one).length);
    return h(".actions", countries.slice(0, MOST_OFFERED).map(offer), summarise());
  }

  return [
    field("Fetched from", places, `Countries such as DE, or networks such as AS3320. ${hint}`),
    source("/workers", [], signal, () => now() + LOOK_EVERY_SECONDS).view(draw),
  ];
}
