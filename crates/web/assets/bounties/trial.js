// Trying a page from this machine before paying for it, which is the API's dry run.

/** @import { BountyFields, DryRun } from "#api" */
/** @import { Child } from "../core/dom.js" */

import { Failure, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { sentence, size, theirs } from "../core/format.js";
import { action, failAround } from "../core/forms.js";
import { facts, note, problem } from "../core/parts.js";
import { hop, outcomeMark, picked } from "./page_parts.js";

const MOST_CHARACTERS_SHOWN = 20_000;
const OUTCOMES = { passed: "Met", failed: "Not met", not_shown: "Not tried" };

/** @param {DryRun["checks"][number]} check */
const checkRow = ({ claim, outcome }) => h("li", outcomeMark(outcome, OUTCOMES[outcome]), theirs(claim));

/** @param {DryRun} run */
function answer({ body, body_size }) {
  if (!body) return null;
  const isCut = body.length > MOST_CHARACTERS_SHOWN;
  const title = `${isCut ? "The start of the" : "The"} answer, ${size(body_size ?? body.length)}`;
  return h("details", h("summary", title), h("pre.answer", { tabindex: 0 }, body.slice(0, MOST_CHARACTERS_SHOWN)));
}

/** @param {DryRun} run */
export function trialResult(run) {
  return [
    run.accepted
      ? note("good", "It would be approved, if the Worker gets the same answer. Nothing was spent or proven.")
      : note("warn", theirs(sentence(`the bounty would fail: ${run.reason}`))),
    picked(run.values),
    run.status != null && facts({ Redirects: run.redirects.length > 0 && run.redirects.map(hop), Status: hop(run) }),
    run.checks.length > 0 && h("ul.checks", run.checks.map(checkRow)),
    answer(run),
  ];
}

/**
 * Shows that a trial runs, and then what came of it. A failure of a field goes to that field.
 * @param {HTMLElement} place
 * @param {() => Promise<Child>} tryIt
 */
export async function showTrial(place, tryIt) {
  fill(place, h("p.loading", "Fetching…"));
  try {
    fill(place, await tryIt());
  } catch (thrown) {
    const failure = Failure.of(thrown);
    fill(place, !failure.field && problem(failure));
    if (failure.field) failAround(place, failure);
  }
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
    noteChanges();
    result.closest("form")?.addEventListener("input", noteChanges);
    await showTrial(result, async () => trialResult(await post("/bounties", { ...page(), dry_run: true })));
  }

  const hint = h("span.hint", "It is free. The site sees this machine’s address.");
  return h(
    ".stack",
    h(".actions", action("Try it from here", run), hint),
    h(".stack", { role: "status" }, outdated, result),
  );
}
