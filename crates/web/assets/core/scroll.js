// Where each page was scrolled to. A page that is opened begins at the top, and one that is gone back to where it was.

import { fixed } from "./dom.js";

/** @type {Map<string, number>} By the page's address. */
const places = new Map();
let isByBackLink = false;
let restoring = new AbortController();

// The browser would restore the place before the page has its data, and so lose it.
history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => {
  isByBackLink = target instanceof Element && target.closest("a.back") !== null;
});

/** Marks this entry of the history, which tells a return to it from a new visit to the same address. */
const markAsVisited = () => history.replaceState({ isVisited: true }, "");
markAsVisited();

/**
 * Scrolls to `place` as the page grows, until it is there or the user takes over.
 * @param {number} place
 */
function restore(place) {
  restoring = new AbortController();
  const growth = new ResizeObserver(() => {
    scrollTo(0, place);
    if (scrollY >= place - 1) restoring.abort();
  });
  restoring.signal.addEventListener("abort", () => growth.disconnect());
  for (const name of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(name, () => restoring.abort(), { signal: restoring.signal });
  }
  growth.observe(fixed("main"));
}

/**
 * Notes the place in the page that is left, has `show` draw the next, and scrolls to the place in that.
 * @param {HashChangeEvent} change
 * @param {() => void} show
 */
export function turnPage({ oldURL, newURL }, show) {
  const isReturn = isByBackLink || history.state?.isVisited;
  isByBackLink = false;
  restoring.abort();
  places.set(oldURL, scrollY);
  markAsVisited();
  show();
  scrollTo(0, 0);
  const place = places.get(newURL);
  if (isReturn && place) restore(place);
}
