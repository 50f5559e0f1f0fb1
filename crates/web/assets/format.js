// Numbers, times and names as people read them.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const money = (value, unit = "sat") => (unit === "sat" ? counted(value, "sat") : `${number(value)} ${unit}`);
export const percent = (share) => `${+(share * 100).toFixed(1)}%`;
export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);
export const host = (url) => url.replace(/^https:\/\//, "").replace(/\/$/, "");
export const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const words = (code) => capital(code.replace(/[_-]/g, " "));
export const sentence = (text) => capital(text).replace(/[^.?!…]$/, "$&.");
export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
export const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

/** Other people's text, which cannot turn or spill over what stands around it. */
export const theirs = (text) => text && h("bdi", text);
export const key = (hex) => h("code", { title: hex }, `${hex.slice(0, 8)}…${hex.slice(-6)}`);

function moment(seconds, format) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return "a far-off date";
  return h("time", { datetime: date.toISOString() }, date.toLocaleString("en-GB", format));
}

export const day = (seconds) => moment(seconds, { dateStyle: "medium" });
export const time = (seconds) => moment(seconds, { dateStyle: "medium", timeStyle: "short" });
export const clock = (seconds) => moment(seconds, { timeStyle: "medium" });
