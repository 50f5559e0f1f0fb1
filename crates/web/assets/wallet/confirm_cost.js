// The step of a dialog that shows the most that a payment or a move can cost, and on the user's yes makes it for no more.

/** @import { PaymentPreview } from "#api" */
/** @import { OpenDialog } from "../core/dialogs.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Unsettled } from "../core/spending.js" */

import { Failure, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { host, money, now, theirs, time } from "../core/format.js";
import { action, form } from "../core/forms.js";
import { facts, note } from "../core/parts.js";
import { notNew, spend, unsettled } from "../core/spending.js";

/** These are failures of the mint or the payee, where the others are of what was typed. */
const OUTAGES = ["mint_unreachable", "unreachable"];

/**
 * @typedef {object} Call
 * @property {string} path
 * @property {string} verb
 * @property {string} noun
 * @property {object} order What the user typed.
 * @property {(preview: PaymentPreview) => object} heldTo
 *   The body to send. It names the amount, as a payee or a balance may give another the next time.
 * @property {(answer: any, preview: PaymentPreview) => Child} conclude
 */

/**
 * @param {Call} call
 * @returns {Promise<PaymentPreview>}
 */
const askForPreview = ({ path, order }) =>
  post(`${path}/preview`, order).catch((thrown) => {
    const failure = Failure.of(thrown);
    if (OUTAGES.includes(failure.code)) failure.message += ". Nothing was paid";
    throw failure;
  });

/** @param {PaymentPreview} preview */
const terms = ({ amount, most_fee, most_cost, unit, mint, description, expires_at }) =>
  facts({
    For: theirs(description),
    Amount: money(amount, unit),
    Fees: `At most ${money(most_fee, unit)}. What is not needed comes back.`,
    "In all": h("strong", `At most ${money(most_cost, unit)}`),
    From: host(mint),
    Expires: expires_at && time(expires_at),
  });

/** @param {Unsettled} earlier */
const confirmedBefore = ({ sentAt }) =>
  note(
    "warn",
    "You confirmed this on ",
    time(sentAt),
    ", and no answer came. Finishing it shows how it went, or makes it now if it was never begun.",
  );

/**
 * @param {OpenDialog} open
 * @param {Child} previous The step that “Back” leads to.
 * @param {Call} call
 */
export async function confirmCost({ show }, previous, call) {
  const { path, verb, noun, order, heldTo, conclude } = call;
  const earlier = await unsettled(path, order);
  const preview = earlier?.preview ?? (await askForPreview(call));
  const progress = h(".view", { role: "status" });
  const back = action("Back", () => show(previous));
  /** If another tab settles the earlier call meanwhile, finishing it here would make a new one. */
  let isFinishing = earlier !== null;

  async function carryOut() {
    const open = await unsettled(path, order);
    if (isFinishing && !open) throw new Failure({ message: `this ${noun} is over. The history shows how it went` });
    if (!open && preview.expires_at && preview.expires_at < now()) {
      throw new Failure({ message: "this has expired meanwhile, and nothing was paid" });
    }
    back.remove();
    fill(progress, note("info", "It is on its way. That can take a minute, and goes on if you close this."));
    try {
      const spent = await spend(path, order, preview, heldTo);
      show(spent.earlier && note("info", notNew(noun, spent.earlier)), conclude(spent.answer, preview));
    } catch (thrown) {
      const failure = Failure.of(thrown);
      // The token is made, so another try has only to deliver it.
      if (failure.code === "not_delivered") preview.resend = failure.operation;
      isFinishing = (await unsettled(path, order)) !== null;
      throw failure;
    } finally {
      fill(progress);
    }
  }

  const submit = earlier ? `Finish this ${noun}` : `${verb} ${money(preview.amount, preview.unit)}`;
  const element = form(submit, carryOut, earlier && confirmedBefore(earlier), terms(preview), progress);
  element.querySelector(".actions")?.append(back);
  show(element);
}
