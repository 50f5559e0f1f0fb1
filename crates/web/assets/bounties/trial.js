// Trying a page from this machine before paying for it, which is the API's dry run.

/** @import { BountyFields, DryRun } from "#api" */

import { Failure, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { sentence, size, theirs } from "../core/format.js";
import { action, failAround } from "../core/forms.js";
import { facts, note, problem } from "../core/parts.js";

const MOST_CHARACTERS_SHOWN = 20_000;
const OUTCOMES = {
  passed: { tone: "good", sign: "✓", name: "Met" },
  failed: { tone: "bad", sign: "✕", name: "Not met" },
  not_shown: { tone: "", sign: "–", name: "Not tried" },
};

/** @param {DryRun["checks"][number]} check */
function checkRow({ claim, outcome }) {
  const { tone, sign, name } = OUTCOMES[outcome];
  return h("li", h(`span.mark.${tone}`, { role: "img", "aria-label": name }, sign), theirs(claim));
}

/** @param {DryRun} run */
function answer({ body, body_size }) {
  if (!body) return null;
  const isCut = body.length > MOST_CHARACTERS_SHOWN;
  const title = `${isCut ? "The start of the" : "The"} answer, ${size(body_size ?? body.length)}`;
  return h("details", h("summary", title), h("pre.answer", { tabindex: 0 }, body.slice(0, MOST_CHARACTERS_SHOWN)));
}

/** @param {DryRun} run */
export function trialResult(run) {
  /** @param {{ status?: number | null, url: string }} from */
  const hop = ({ status, url }) => h("p", `${status} from `, h("code", theirs(url)));
  const values = Object.entries(run.values).map(([name, value]) =>
    h("div", h("dt", theirs(name)), h("dd", theirs(value))),
  );
  return [
    run.accepted
      ? note("good", "It would be approved, if the Worker gets the same answer. Nothing was spent or proven.")
      : note("warn", theirs(sentence(`the bounty would fail: ${run.reason}`))),
    values.length > 0 && h("dl.facts.values", values),
    run.status != null && facts({ Redirects: run.redirects.length > 0 && run.redirects.map(hop), Status: hop(run) }),
    run.checks.length > 0 && h("ul.checks", run.checks.map(checkRow)),
    answer(run),
  ];
}

/**
 * A button that tries the page, and what came of it.
 * @param {() => BountyFields} bounty What the form now holds.
 */
export function trial(bounty) {
  const result = h(".stack");
  const outdated = h("p.hint", { hidden: true }, "The form has changed since this try.");
  let tried = "";

  /** The money's terms are left out, since they change no answer and need not be right yet. */
  function page() {
    const { url, post, pick, status, contains, expect, regex, no_redirects, headers, notary_headers, format } =
      bounty();
    return { url, post, pick, status, contains, expect, regex, no_redirects, headers, notary_headers, format };
  }

  function noteChanges() {
    outdated.hidden = !result.hasChildNodes() || tried === JSON.stringify(page());
  }

  async function run() {
    tried = JSON.stringify(page());
    fill(result, h("p.loading", "Fetching…"));
    noteChanges();
    result.closest("form")?.addEventListener("input", noteChanges);
    try {
      fill(result, trialResult(await post("/bounties", { ...page(), dry_run: true })));
    } catch (thrown) {
      const failure = Failure.of(thrown);
      fill(result, !failure.field && problem(failure));
      if (failure.field) failAround(result, failure);
    }
  }

  const hint = h("span.hint", "It is free. The site sees this machine’s address.");
  return h(
    ".stack",
    h(".actions", action("Try it from here", run), hint),
    h(".stack", { role: "status" }, outdated, result),
  );
}
