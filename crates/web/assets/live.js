// Parts of a page that follow the server.

import { events, get } from "./api.js";
import { fill, h } from "./dom.js";
import { problem } from "./parts.js";

export const WALLET = ["operation", "wallet", "bounty"];
/** However fast events come, a source is read no more often. */
const REST_MS = 250;

/** What a path or a function gives, read again after each of the named events until `signal` ends it. */
export function source(origin, names, signal) {
  const read = typeof origin === "string" ? () => get(origin) : origin;
  const views = [];
  let [isReading, isStale, latest] = [false, false, null];

  async function reload() {
    isStale = true;
    if (isReading) return;
    isReading = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      const [data, failure] = await read().then((data) => [data], (failure) => [null, failure]);
      // What was read stays up while the server is away, and the header says that it is.
      if (data || !latest || failure.isFinal) views.forEach((show, place) => show(data, place === 0 && failure));
      latest = data ?? latest;
      await new Promise((resume) => setTimeout(resume, REST_MS));
    }
    isReading = false;
  }

  /** Drawn again only when its part changes, so that a form in it keeps what was typed. The first shows failures. */
  function view(render, part = (data) => data) {
    const element = h(".view", views.length === 0 && h("p.loading", "Loading…"));
    let drawn;
    views.push((data, failure) => {
      const next = JSON.stringify(data ? [part(data)] : { failure: failure?.message });
      if (next !== drawn) fill(element, data ? render(part(data), data) : failure && problem(failure, reload));
      drawn = next;
    });
    return element;
  }

  for (const name of ["ready", ...names]) events.addEventListener(name, reload, { signal });
  reload();
  return { view, reload };
}
