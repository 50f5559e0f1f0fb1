// Parts of a page that follow the server.

/** @import { Child } from "./dom.js" */

import { events, Failure, get } from "./api.js";
import { fill, h } from "./dom.js";
import { now } from "./format.js";
import { problem } from "./parts.js";
import { drawBetweenPresses } from "./press.js";

export const WALLET = ["operation", "wallet", "bounty"];
/** However fast events come, a source is read no more often. */
const REST_MS = 250;
const RETRY_SECONDS = 5;
/** A longer timer would overflow, and a laptop may sleep through it. */
const LONGEST_TIMER_SECONDS = 60;

/**
 * Data that is read again whenever it may have changed.
 * @template Data
 * @typedef {object} Source
 * @property {<Part = Data>(render: (part: Part, data: Data) => Child, part?: (data: Data) => Part) => HTMLElement} view
 *   An element that is drawn again only when its part changes, so that a form in it keeps what was typed. The first
 *   view of a source also shows its failures.
 * @property {() => Promise<void>} reload
 */

/**
 * Reads a path or calls a function, and again after each of the named events, until `signal` ends it.
 * @template [Data=any]
 * @param {string | (() => Promise<Data>)} origin
 * @param {string[]} names
 * @param {AbortSignal} signal
 * @param {(data: Data) => number | null | undefined | false} [staleAt] The Unix time at which the data may change with
 *   no event, as at a deadline. One that has passed is ignored.
 * @returns {Source<Data>}
 */
export function source(origin, names, signal, staleAt = () => null) {
  const read = typeof origin === "string" ? () => get(origin) : origin;
  /** @type {((data: Data | undefined) => void)[]} */
  const views = [];
  const notice = h(".view", h("p.loading", "Loading…"));
  /** @type {Data | undefined} */
  let latest;
  let isReading = false;
  let isStale = false;
  let timer = 0;
  /** What is drawn may depend on the time, so each deadline that passes has it drawn again. */
  let deadlinesPassed = 0;
  /** @type {number | null | undefined | false} */
  let deadline;

  /** @param {number | null | undefined | false} time */
  function reloadAt(time) {
    clearTimeout(timer);
    if (time && time > now() - 1) timer = setTimeout(reload, 1000 * Math.min(time - now() + 1, LONGEST_TIMER_SECONDS));
  }

  async function readOnce() {
    try {
      const data = await read();
      latest = data;
      fill(notice);
      if (deadline && deadline < now()) deadlinesPassed += 1;
      deadline = staleAt(data);
      reloadAt(deadline);
      if (deadline && deadline < now()) deadline = null;
    } catch (thrown) {
      const failure = Failure.of(thrown);
      if (failure.isFinal) latest = undefined;
      else reloadAt(now() + RETRY_SECONDS);
      // What was read stays up. While the server is away, the header says so for all sources at once.
      if (latest === undefined) fill(notice, problem(failure, reload));
      else if (failure.code !== "offline")
        fill(notice, problem({ message: `this may be out of date: ${failure.message}` }, reload));
    }
    drawBetweenPresses(draw);
  }

  function draw() {
    if (signal.aborted) return;
    for (const show of views) show(latest);
  }

  async function reload() {
    isStale = true;
    if (isReading) return;
    isReading = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      await readOnce();
      await new Promise((resume) => setTimeout(resume, REST_MS));
    }
    isReading = false;
  }

  /** @type {Source<Data>["view"]} */
  function view(render, part = (/** @type {any} */ data) => data) {
    const element = h(".view");
    /** @type {string | undefined} */
    let drawn;
    /** @param {Data | undefined} data */
    const show = (data) => {
      const next = data === undefined ? undefined : JSON.stringify([part(data), deadlinesPassed]);
      if (next !== drawn) fill(element, data !== undefined && render(part(data), data));
      drawn = next;
    };
    views.push(show);
    show(latest);
    return views.length === 1 ? h(".contents", notice, element) : element;
  }

  for (const name of ["ready", ...names]) events.addEventListener(name, reload, { signal });
  reload();
  return { view, reload };
}
