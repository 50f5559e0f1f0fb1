// Buttons, fields and forms. A form keeps what was typed, and shows a failure beside the field that caused it.

/** @import { Attributes, Child } from "./dom.js" */

import { Failure, fileUrl } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence, theirs } from "./format.js";
import { problem } from "./parts.js";
import { toast } from "./toast.js";

/**
 * @param {Child} label
 * @param {Child} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint && h("span.hint", hint));
}

/**
 * @param {"checkbox" | "radio"} type
 * @param {Attributes} attributes
 * @param {Child} label
 * @param {Child} [hint]
 */
export function choice(type, attributes, label, hint) {
  return h("label.choice", h("input", { type, ...attributes }), h("span", label, hint && h("span.hint", hint)));
}

/**
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

/**
 * A field for a whole number from 1.
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const whole = (name, attributes) =>
  input(name, { type: "number", min: 1, step: 1, inputmode: "numeric", ...attributes });

/**
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const area = (name, attributes) => h("textarea", { name, rows: 3, spellcheck: "false", ...attributes });

/**
 * @param {string} name
 * @param {ReadonlyArray<ReadonlyArray<string | number>>} options The value and the text of each.
 * @param {Attributes} [attributes]
 */
export function select(name, options, attributes) {
  return h(
    "select",
    { name, ...attributes },
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

/** @param {Failure} failure */
const toastFailure = (failure) => toast(sentence(failure.message), "bad");

/**
 * One run at a time. The button is not disabled, which would drop the keyboard's focus.
 * @param {HTMLElement} button
 * @param {() => unknown} work
 * @param {(failure: Failure) => void} onFailure
 */
async function whileBusy(button, work, onFailure) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  try {
    await work();
  } catch (thrown) {
    onFailure(Failure.of(thrown));
  }
  button.ariaDisabled = null;
}

/**
 * A button that does one thing.
 * @param {Child} text
 * @param {() => unknown} work
 * @param {string} [key] Tells it from others with the same text, so that it keeps the focus when it is drawn again.
 */
export function action(text, work, kind = "", key = undefined) {
  const onclick = () => whileBusy(button, work, toastFailure);
  const button = /** @type {HTMLButtonElement} */ (
    h(`button.${kind}`, { type: "button", "data-key": key, onclick }, text)
  );
  return button;
}

/**
 * How many rows of a list are shown, and the button that shows more.
 * @param {number} first
 * @param {() => unknown} reload Draws the list again.
 */
export function growingLimit(first, reload) {
  function grow() {
    limit.rows *= 3;
    return reload();
  }
  const limit = {
    rows: first,
    /** @param {string} list Its name, which tells the button from the page's others. */
    button: (list, text = "Show more") => action(text, grow, "", `more ${list}`),
  };
  return limit;
}

/**
 * A button that saves one of the server's files under this name.
 * @param {Child} text
 * @param {string} href
 * @param {string} name
 */
export function download(text, href, name, kind = "") {
  const save = async () => {
    const url = await fileUrl(href);
    h("a", { href: url, download: name }).click();
    // The browser has the file by then.
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  };
  return action(text, save, kind, href);
}

/**
 * Has the form around an element show a failure that is not of its submission.
 * @param {Element} element
 * @param {Failure} failure
 */
export const failAround = (element, failure) =>
  element.dispatchEvent(new CustomEvent("failure", { detail: failure, bubbles: true }));

/**
 * A form. Name each field as the API does, so that a failure finds it.
 * @param {Child} submit The button's text.
 * @param {(fields: Record<string, string>, data: FormData) => unknown} work
 * @param {Child[]} content
 */
export function form(submit, work, ...content) {
  const outcome = h(".view");
  const button = h("button.primary", submit);
  const element = h("form.stack", content, outcome, h(".actions", button));

  function clearFailure() {
    fill(outcome);
    for (const message of element.querySelectorAll(".fault")) message.remove();
    for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  }

  /** @param {Failure} failure */
  function showFailure(failure) {
    if (!element.isConnected) return toastFailure(failure);
    const control = failure.field && element.querySelector(`.field > [name="${CSS.escape(failure.field)}"]:enabled`);
    if (!(control instanceof HTMLElement)) return void fill(outcome, problem(failure));
    // The API names the field, for programs.
    const message = failure.message.replace(/^`[\w.]+`/, "this");
    control.ariaInvalid = "true";
    control.after(h("span.fault.bad", { role: "alert" }, theirs(sentence(message))));
    control.closest("details")?.setAttribute("open", "");
    control.focus();
  }

  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(element);
    const fields = /** @type {Record<string, string>} */ (Object.fromEntries(data));
    clearFailure();
    whileBusy(button, () => work(fields, data), showFailure);
  });
  element.addEventListener("failure", (event) => {
    clearFailure();
    if (event instanceof CustomEvent) showFailure(event.detail);
  });
  // A failure is about what the form held then.
  element.addEventListener("input", clearFailure);
  // The browser cannot point at a field that is folded away.
  const unfold = (/** @type {Event} */ { target }) =>
    target instanceof Element && target.closest("details")?.setAttribute("open", "");
  element.addEventListener("invalid", unfold, true);
  return element;
}
