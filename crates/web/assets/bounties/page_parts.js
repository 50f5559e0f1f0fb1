// What a proven answer and a trial of a page show alike.

/** @import { Check } from "#api" */

import { h } from "../core/dom.js";
import { theirs } from "../core/format.js";

const MARKS = {
  passed: { tone: "good", sign: "✓" },
  failed: { tone: "bad", sign: "✕" },
  not_shown: { tone: "", sign: "–" },
};

/**
 * @param {Check["outcome"]} outcome
 * @param {string} label The same in words.
 */
export const outcomeMark = (outcome, label) =>
  h(`span.mark.${MARKS[outcome].tone}`, { role: "img", "aria-label": label }, MARKS[outcome].sign);

/** @param {{ status?: number | null, url: string }} answer */
export const hop = ({ status, url }) => h("p", `${status} from `, h("code", theirs(url)));

/** @param {Record<string, string>} values */
export function picked(values) {
  const pairs = Object.entries(values).map(([name, value]) => h("div", h("dt", theirs(name)), h("dd", theirs(value))));
  return pairs.length > 0 && h("dl.facts.values", pairs);
}
