// How the directory works, as the running code reports it.

/** @import { Path, RelayState, Xray } from "#api" */
/** @import { Visit } from "../core/parts.js" */

import { h } from "../core/dom.js";
import { capital, counted, host, number, theirs, time, words } from "../core/format.js";
import { source } from "../core/live.js";
import { badge, card, dotted, empty, facts, heading, rows, stat } from "../core/parts.js";

/** @param {string} text */
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

/** @param {RelayState} state */
function relay({ url, cursor, size, problem, may_be_missing }) {
  const crowded =
    may_be_missing.length > 0 && `its cap may hide events of ${counted(may_be_missing.length, "crowded second")}`;
  return h(
    ".row",
    h(
      ".main",
      h("p.title", host(url)),
      h(
        "p.hint",
        dotted(
          cursor ? ["Complete up to ", time(cursor)] : "Never read in full",
          cursor && counted(size, "event"),
          crowded,
        ),
      ),
      problem && h("p.hint", theirs(capital(problem))),
    ),
    problem ? badge("Failing", "bad") : badge("Read", "good"),
  );
}

/** @param {Path} path */
const path = ({ kind, name, steps }) =>
  h(
    ".row.block",
    h("h3", capital(name), " ", badge(`Kind ${kind}`)),
    h(
      "ol.steps",
      steps.map((step) => h("li", withCode(capital(step)))),
    ),
  );

/** @param {Xray} xray */
function everything({ counters, relays, filters, paths }) {
  const refusals = Object.entries(counters.refused_by_reason).map(([reason, count]) => [words(reason), number(count)]);
  return [
    h(
      ".stats",
      stat("Received", number(counters.received), "Events from all relays"),
      stat("Accepted", number(counters.accepted), "New, or replacing an older one"),
      stat("Stale", number(counters.stale), "Known or outdated"),
      stat("Refused", number(counters.refused), "Faulty, or not about mints"),
      stat("Bound", number(counters.bound), "The mint named the announcer"),
      stat("Not bound", number(counters.not_bound), "It named others, or nobody"),
      stat("Unknown", number(counters.unknown), "It did not answer"),
      stat("Pending", number(counters.pending), "Mints due for a check"),
    ),
    h(
      ".split",
      card("Validation paths", rows(paths, path)),
      h(
        ".stack",
        card(
          "Relays",
          relays.length > 0
            ? rows(relays, relay)
            : empty("No relay has been read yet", "Each appears here after its first pass."),
        ),
        refusals.length > 0 && card("Why events were refused", facts(Object.fromEntries(refusals))),
        card(
          "Filters sent",
          filters.map((filter) => h("pre", JSON.stringify(filter))),
        ),
      ),
    ),
  ];
}

/** @param {Visit} visit */
export function xrayPage({ signal }) {
  return [
    heading("X-ray", "What the directory has read, and what it checks before it believes an event."),
    source("/mints/xray", ["directory"], signal).view(everything),
  ];
}
