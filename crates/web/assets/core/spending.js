// Calls that spend. Each is kept in the browser until its outcome is known, so that sending the same again does not
// spend twice: also after a reload, in another tab, or once the server has been started anew.

/** @import { PaymentPreview } from "#api" */

import { Failure, post } from "./api.js";
import { dialog } from "./dialogs.js";
import { now, time } from "./format.js";
import { note } from "./parts.js";

/** After one of these, a call may or may not have been carried out. Any other error says how it has ended. */
const UNKNOWN_OUTCOMES = ["offline", "unfinished", "storage", "delayed", "lock_unsettled"];

/**
 * A call whose outcome is not known.
 * @typedef {object} Unsettled
 * @property {string} key Its idempotency key.
 * @property {number} sentAt
 * @property {PaymentPreview} [preview] What the user agreed to.
 */

/**
 * A call is known by what the user typed, and not by its preview, which is another once the money has left. It is
 * hashed, as it can hold a login.
 * @param {string} path
 * @param {object} typed
 */
async function storageName(path, typed) {
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(typed)));
  return `unsettled ${path} ${btoa(String.fromCharCode(...new Uint8Array(hash)))}`;
}

/**
 * @param {string} name
 * @returns {Unsettled | null}
 */
const stored = (name) => JSON.parse(localStorage.getItem(name) ?? "null");

/**
 * The earlier call with what is typed here, if its outcome is not known.
 * @param {string} path
 * @param {object} typed
 */
export const unsettled = async (path, typed) => stored(await storageName(path, typed));

/**
 * Makes a call that spends, or repeats the same one if its outcome is not known. For a repeat it gives `earlier`,
 * and the caller has to say that nothing new was made.
 * @param {string} path
 * @param {object} typed
 * @param {PaymentPreview} [preview] What the user has agreed to. A repeat keeps that of its first try.
 * @param {(preview: PaymentPreview) => object} [heldTo] The body of a call that can cost no more than a preview says.
 * @returns {Promise<{ answer: any, earlier: Unsettled | null }>}
 */
export async function spend(path, typed, preview, heldTo) {
  const name = await storageName(path, typed);
  const earlier = stored(name);
  const call = earlier ?? { key: crypto.randomUUID(), sentAt: now(), preview };
  localStorage.setItem(name, JSON.stringify(call));
  try {
    const body = call.preview && heldTo ? heldTo(call.preview) : typed;
    const answer = await post(path, body, { "idempotency-key": call.key });
    localStorage.removeItem(name);
    return { answer, earlier };
  } catch (thrown) {
    const failure = Failure.of(thrown);
    // These say nothing of how an earlier try has ended.
    const isNoAnswer = (!failure.isFinal && failure.code !== "not_delivered") || failure.code === "unauthorized";
    if (UNKNOWN_OUTCOMES.includes(failure.code) || (earlier && isNoAnswer)) {
      failure.message = `it may have gone through, and sending the same again will not repeat it (${failure.message})`;
    } else {
      localStorage.removeItem(name);
      if (isNoAnswer) failure.message += ". Nothing was paid";
    }
    throw failure;
  }
}

/**
 * The sentence that goes with the answer to a repeat.
 * @param {string} noun
 * @param {Unsettled} earlier
 */
export const notNew = (noun, { sentAt }) => [
  `This is the ${noun} that you asked for on `,
  time(sentAt),
  ", when no answer came. No second one was made. For another, ask again.",
];

/**
 * Opens the page of what a call has made, and says so if that is not new.
 * @param {string} hash
 * @param {string} noun
 * @param {Unsettled | null} earlier
 */
export function goTo(hash, noun, earlier) {
  if (earlier) {
    // A change of page closes every dialog.
    const tell = () => dialog(`Your earlier ${noun}`, () => note("info", notNew(noun, earlier)));
    addEventListener("hashchange", tell, { once: true });
  }
  location.hash = hash;
}
