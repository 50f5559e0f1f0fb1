// What the bounty in a form would cost, which follows the form and the wallet.

/** @import { BountyFields, CostPreview } from "#api" */

import { Failure, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { host, money, now, number, sentence, theirs } from "../core/format.js";
import { source, WALLET } from "../core/live.js";
import { facts, link, note, stat } from "../core/parts.js";
import { termsIn } from "./terms_fields.js";

/** An Oracle can announce another fee, of which no event tells. */
const LOOK_EVERY_SECONDS = 60;

/**
 * @param {FormData} data
 * @returns {BountyFields} Only what the cost depends on, so that no other field has to be right yet.
 */
function whatCosts(data) {
  const { bid, oracles, quorum, escrow_type, tries, max_fee, mint } = termsIn(data);
  return {
    task: data.get("kind") === "page" ? undefined : "",
    bid,
    oracles,
    quorum,
    escrow_type,
    tries,
    max_fee,
    mint,
  };
}

/**
 * @param {BountyFields} body
 * @returns {Promise<CostPreview | string>} The cost, or why it cannot be told yet.
 */
async function lookUp(body) {
  if (!body.bid || !Number.isSafeInteger(body.bid)) return "enter a bid to see what the bounty costs";
  if (!body.oracles?.length) return "choose an Oracle to see what the bounty costs";
  try {
    return await post("/bounties/preview", body);
  } catch (thrown) {
    const failure = Failure.of(thrown);
    if (!failure.isFinal) throw failure;
    return `the cost cannot be told yet: ${failure.message}`;
  }
}

/**
 * @param {CostPreview} preview
 * @param {(bid: number) => void} setBid
 */
function obstacle({ problem, largest_bid }, setBid) {
  if (!problem) return null;
  const isShort = problem.code === "insufficient_funds";
  const lower = h("button", { type: "button", onclick: () => setBid(largest_bid) }, `Bid ${money(largest_bid)}`);
  const remedies = [
    isShort && largest_bid > 0 && lower,
    isShort && link("#/wallet", "Add money"),
    problem.code === "no_mint" && link("#/mints", "Find a mint"),
  ];
  return note("warn", h(".problem", h("p", theirs(sentence(problem.message))), h(".actions", remedies)));
}

/** @param {CostPreview} preview */
function worstCase({ tries, max_fee, most_cost }) {
  const causes = [`an Oracle asks the ${money(max_fee)} that you allow`];
  if (tries > 1) causes.unshift(`it takes all ${tries} tries`);
  return [money(most_cost), h("p.hint", `If ${causes.join(" and ")}.`)];
}

/** @param {CostPreview} preview */
function breakdown(preview) {
  const { cost, mint, spendable, lost_if_refunded } = preview;
  const parts = `${number(cost.worker)} for the Worker, ${number(cost.oracles)} for Oracles, ${number(cost.mint)} for the mint.`;
  return [
    stat("If a Worker is paid the whole bid", money(cost.total), parts),
    facts({
      "At the most": preview.most_cost > cost.total && worstCase(preview),
      "If refunded": [
        `Up to ${money(lost_if_refunded)} lost in fees`,
        h("p.hint", "If no Worker is hired, it costs nothing."),
      ],
      "Paid from": mint && `${host(mint)}, where you have ${money(spendable)}`,
    }),
    h("p.hint", preview.cost_basis),
  ];
}

/**
 * @param {HTMLFormElement} form It has the fields `kind` and `bid`.
 * @param {AbortSignal} signal
 */
export function costPanel(form, signal) {
  let asked = "";
  let hadAProblem = false;

  const body = () => whatCosts(new FormData(form));

  function read() {
    asked = JSON.stringify(body());
    return lookUp(body());
  }

  /** @param {number} amount */
  function setBid(amount) {
    const bid = /** @type {HTMLInputElement} */ (form.elements.namedItem("bid"));
    bid.value = String(amount);
    bid.dispatchEvent(new Event("input", { bubbles: true }));
    bid.focus({ preventScroll: true });
  }

  /** @param {CostPreview | string} preview */
  function draw(preview) {
    if (typeof preview === "string") return h("p.hint", theirs(sentence(preview)));
    // Money that has come in ends a refusal, which the form shows until its next input.
    if (hadAProblem && !preview.problem) form.dispatchEvent(new Event("input"));
    hadAProblem = Boolean(preview.problem);
    return [obstacle(preview, setBid), breakdown(preview)];
  }

  const previews = source(read, WALLET, signal, () => now() + LOOK_EVERY_SECONDS);
  // A draft is put back just after a field is drawn, so the form is read once that is done.
  const follow = () => setTimeout(() => JSON.stringify(body()) !== asked && previews.reload());
  form.addEventListener("input", follow);
  form.addEventListener("change", follow);
  return h(".stack.cost", { "aria-live": "polite" }, previews.view(draw));
}
