// Numbers, times and names as people read them.

import { h } from "./dom.js";

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} value */
export const money = (value, unit = "sat") => (unit === "sat" ? counted(value, "sat") : `${number(value)} ${unit}`);

/** @param {number} share */
export const percent = (share) => `${+(share * 100).toFixed(1)}%`;

/**
 * @template {string} Field
 * @param {Record<Field, number>[]} items
 * @param {Field} field
 */
export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

/** @param {string} url */
export const host = (url) => url.replace(/^https:\/\//, "").replace(/\/$/, "");

/** @param {string} text */
export const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());

/** @param {string} code */
export const words = (code) => capital(code.replace(/[_-]/g, " "));

/**
 * Text with a full stop, and a capital unless it begins with a host or an address.
 * @param {string} text
 */
export function sentence(text) {
  const beginsWithAName = /^\S*[.:@]\w/.test(text);
  return (beginsWithAName ? text : capital(text)).replace(/[^.?!…]$/, "$&.");
}

/** @param {string} text */
export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** @param {number} bytes */
export const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

/**
 * Other people's text, which cannot turn or spill over what stands around it. Its marks of direction are dropped, or a
 * name that is written backwards could look like another.
 * @param {string | null | undefined} text
 */
export const theirs = (text) => text && h("bdi", text.replace(/\p{Bidi_Control}/gu, ""));

/** @param {string} hex */
export const key = (hex) => h("code", { title: hex }, `${hex.slice(0, 8)}…${hex.slice(-6)}`);

/** The browser's time in Unix seconds, as the server gives all times. */
export const now = () => Date.now() / 1000;

/**
 * A length of time in its largest unit that it has two of, as in `90 minutes` or `3 days`.
 * @param {number} seconds
 */
export function duration(seconds) {
  for (const [unit, length] of Object.entries({ day: 86_400, hour: 3600, minute: 60 })) {
    if (seconds >= 2 * length) return counted(Math.floor(seconds / length), unit);
  }
  return counted(Math.max(0, Math.floor(seconds)), "second");
}

/**
 * @param {number} seconds
 * @param {Intl.DateTimeFormatOptions} format
 */
function moment(seconds, format) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return "a far-off date";
  return h("time", { datetime: date.toISOString() }, date.toLocaleString("en-GB", format));
}

/** @param {number} seconds */
export const day = (seconds) => moment(seconds, { dateStyle: "medium" });

/** @param {number} seconds */
export const time = (seconds) => moment(seconds, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} seconds */
export const clock = (seconds) => moment(seconds, { timeStyle: "medium" });
