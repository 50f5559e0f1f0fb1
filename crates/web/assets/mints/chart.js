// A mint's probes: whether it answered, and how fast.

import { h } from "../core/dom.js";
import { counted, time } from "../core/format.js";

const MOST_BARS = 60;

export function probeChart(probes) {
  const perBar = Math.ceil(probes.length / MOST_BARS);
  const bars = Array.from({ length: Math.ceil(probes.length / perBar) }, (_, place) => {
    const group = probes.slice(place * perBar, (place + 1) * perBar);
    const answered = group.map((probe) => probe.latency_ms).filter((latency) => latency != null);
    const latency = answered.reduce((total, one) => total + one, 0) / answered.length;
    return { at: group[0].at, failed: group.length - answered.length, answered: answered.length, latency };
  });
  const slowest = Math.max(10, ...bars.map((bar) => bar.latency || 0));
  const step = 10 ** Math.floor(Math.log10(slowest));
  const top = Math.ceil(slowest / step) * step;

  const column = ({ at, failed, answered, latency }) => {
    const bar = h(".latency");
    bar.style.height = answered ? `max(2px, ${(100 * latency) / top}%)` : 0;
    const says = [time(at).textContent, answered && `${Math.round(latency)} ms`, failed && `${failed} failed`];
    return h(
      ".column",
      { title: says.filter(Boolean).join(", ") },
      h(".plot", bar),
      h(`.tick.${!answered ? "bad" : failed ? "warn" : "good"}`),
    );
  };
  const failures = probes.filter((probe) => probe.latency_ms == null).length;
  return h(
    "figure.chart",
    h(".axis.hint", h("span", `${top} ms`), h("span", "0")),
    h(
      ".columns",
      { role: "img", "aria-label": `${counted(probes.length, "probe")}, of which ${failures} failed` },
      bars.map(column),
    ),
    h("figcaption.hint", time(probes[0].at), probes.length > 1 && time(probes.at(-1).at)),
    h("p.hint.legend", "Bars are the time to answer. The tall marks under them are where probes failed."),
  );
}
