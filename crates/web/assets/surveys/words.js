// What a survey asks and how it stands, in words.

/** @import { Survey } from "#api" */

import { counted, duration, now } from "../core/format.js";
import { badge } from "../core/parts.js";

const COUNTRIES = new Intl.DisplayNames("en", { type: "region" });
const ALL_OF = new Intl.ListFormat("en-GB");
const MOST_NAMED_PLACES = 4;
const LOOK_WHILE_PAUSED_SECONDS = 5;

/** @param {string} place A country's letters, or a network's number, which has no name. */
export const placeName = (place) => (/^[A-Z]{2}$/.test(place) && COUNTRIES.of(place)) || place;

/** @param {{ list_rows: number, places: string[] }} survey */
export function scope({ list_rows, places }) {
  const pages = counted(list_rows, "page");
  if (places.length === 0) return pages;
  if (places.length > MOST_NAMED_PLACES) return `${pages} from ${places.length} places`;
  return `${pages} from ${ALL_OF.format(places.map(placeName))}`;
}

/** @param {number} seconds */
export const schedule = (seconds) =>
  `every ${{ 60: "minute", 3600: "hour", 86400: "day" }[seconds] ?? duration(seconds)}`;

/** @param {Survey} survey */
export function stateBadge({ state, next_round_at, reason }) {
  if (state === "finished") return badge("Finished", "good");
  if (state === "stopped") return badge("Stopped");
  if (state === "paused") return badge("Paused", "warn");
  if (reason) return badge("Held up", "warn");
  return badge(next_round_at ? "Between rounds" : "Running", "info");
}

/** @param {Survey} survey */
export const isOpen = ({ state }) => state === "running" || state === "paused";

/**
 * When to read a survey again. No event tells of its rows, and those at work can still end after a stop.
 * @param {Survey} survey
 */
export function nextLook(survey) {
  if (survey.state === "running") return Math.max(now(), survey.next_round_at ?? 0);
  return (survey.state === "paused" || survey.totals.pending > 0) && now() + LOOK_WHILE_PAUSED_SECONDS;
}
