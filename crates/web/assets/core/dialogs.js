// Dialogs, and text to copy.

/** @import { Child } from "./dom.js" */

import { fill, h } from "./dom.js";
import { action, field, form } from "./forms.js";
import { toast } from "./toast.js";

/**
 * @typedef {object} OpenDialog
 * @property {(...next: Child[]) => void} show Replaces its content.
 * @property {() => void} close
 * @property {AbortSignal} signal It ends with the dialog.
 */

/**
 * @param {string} title
 * @param {(open: OpenDialog) => Child} content
 */
export function dialog(title, content) {
  const body = h(".stack");
  const ended = new AbortController();
  const closer = h("button.close", { type: "button", "aria-label": "Close" }, "×");
  const element = h("dialog", { "aria-label": title }, h("h2", title), body, closer, h(".toast", { role: "status" }));
  const close = () => element.close();
  closer.addEventListener("click", close);
  element.addEventListener("close", () => {
    ended.abort();
    element.remove();
    if (body.querySelector("form [aria-disabled]")) toast("Closing does not stop it. Its outcome will be listed.");
  });

  /** @param {Child[]} next */
  function show(...next) {
    const first = fill(body, next).querySelector("input, textarea, button");
    if (first instanceof HTMLElement) first.focus({ preventScroll: true });
  }

  fill(body, content({ show, close, signal: ended.signal }));
  addEventListener("hashchange", close, { signal: ended.signal });
  document.body.append(element);
  element.showModal();
}

/**
 * Asks before `work` is done.
 * @param {string} title
 * @param {Child} text
 * @param {string} submit
 * @param {() => Promise<unknown>} work
 */
export function confirm(title, text, submit, work) {
  dialog(title, ({ close }) => form(submit, () => work().then(close), h("p", text)));
}

/**
 * @param {string} label
 * @param {string} text
 */
export function copyable(label, text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  const box = h("textarea.mono", { readonly: true, rows: 3 }, text);
  box.addEventListener("focus", () => box.select());
  return [field(label, box), h(".actions", action("Copy", copy, "", label))];
}
