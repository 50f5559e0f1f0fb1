// A mint's health over time: whether it answered, and how fast.

/** @import { Period } from "#api" */

import { h } from "../core/dom.js";
import { duration, sum, time } from "../core/format.js";

/** @param {number} seconds */
function timeText(seconds) {
  const shown = time(seconds);
  return shown instanceof Node ? shown.textContent : shown;
}

/**
 * How long the mint was online, was offline and was not checked in these periods.
 * @param {Period[]} periods
 */
function summary(periods) {
  const online = sum(periods, "online_seconds");
  const offline = sum(periods, "offline_seconds");
  const unchecked = sum(periods, "until") - sum(periods, "from") - online - offline;
  return Object.entries({ online, offline, "not checked": unchecked })
    .filter(([, seconds]) => seconds > 0)
    .map(([state, seconds]) => `${duration(seconds)} ${state}`)
    .join(", ");
}

/** @param {Period} period */
function tone({ online_seconds, offline_seconds }) {
  if (offline_seconds > 0) return online_seconds > 0 ? "warn" : "bad";
  return online_seconds > 0 ? "good" : "unchecked";
}

/**
 * @param {Period} period
 * @param {number} top The latency at the top of the plot.
 */
function column(period, top) {
  const { from, latency_ms } = period;
  const bar = h(".latency");
  bar.style.height = latency_ms == null ? "0" : `max(2px, ${(100 * latency_ms) / top}%)`;
  const title = `${timeText(from)}: ${summary([period])}${latency_ms == null ? "" : `, ${latency_ms} ms`}`;
  return h(".column", { title }, h(".plot", bar), h(`.tick.${tone(period)}`));
}

/** @param {Period[]} periods They are of equal length, and there is at least one. */
export function uptimeChart(periods) {
  const slowest = Math.max(10, ...periods.map((period) => period.latency_ms ?? 0));
  const step = 10 ** Math.floor(Math.log10(slowest));
  const top = Math.ceil(slowest / step) * step;
  const columns = periods.map((period) => column(period, top));
  return h(
    "figure.chart",
    h(".axis.hint", h("span", `${top} ms`), h("span", "0")),
    h(".columns", { role: "img", "aria-label": summary(periods) }, columns),
    h("figcaption.hint", time(periods[0].from), h("span", "Now")),
    h("p.legend", summary(periods), "."),
    h(
      "p.hint.legend",
      "Bars are the time to answer. Under them, a tall mark is an outage and a thin one is time that was not checked.",
    ),
  );
}
