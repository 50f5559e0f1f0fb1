// What was typed into a form and not sent. It lasts as long as the tab, through leaving the form and reloading.
// No form that takes a token, recovery words or a login may keep a draft.

const PREFIX = "draft ";
/** A secret key or a token that was pasted into the wrong field. */
const SECRET = /nsec1|cashu[AB]\w{20}/;
const KEPT = "input:not([type=file], [type=password], [data-secret]), textarea:not([readonly], [data-secret]), select";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

/**
 * @param {Control} control
 * @returns {control is HTMLInputElement}
 */
const isTickable = (control) => control.type === "checkbox" || control.type === "radio";

/** @param {Control} control */
const keyOf = (control) => (isTickable(control) ? `${control.name}=${control.value}` : control.name);

/**
 * Puts the draft of that name back into a form, and keeps it current. Only fields that the user has changed are in it.
 * @template {HTMLElement} Form
 * @param {string} name
 * @param {Form} form
 */
export function drafted(name, form) {
  /** @type {Record<string, string | boolean>} */
  const draft = JSON.parse(sessionStorage.getItem(PREFIX + name) ?? "{}");
  const controls = () => /** @type {Control[]} */ ([...form.querySelectorAll(KEPT)]);
  const restored = new WeakSet();

  function restore() {
    for (const control of controls().filter((one) => !restored.has(one) && keyOf(one) in draft)) {
      restored.add(control);
      const value = draft[keyOf(control)];
      if (isTickable(control)) control.checked = Boolean(value);
      else control.value = String(value);
      control.closest("details")?.setAttribute("open", "");
      // A form that shows fields by what is chosen listens for this.
      if (value) control.dispatchEvent(new Event("change", { bubbles: true }));
    }
  }

  form.addEventListener("input", ({ target }) => {
    const changed = controls().find((control) => control === target);
    for (const control of controls().filter((one) => one.name === changed?.name)) {
      draft[keyOf(control)] = isTickable(control) ? control.checked : control.value;
      if (SECRET.test(control.value)) delete draft[keyOf(control)];
    }
    try {
      sessionStorage.setItem(PREFIX + name, JSON.stringify(draft));
    } catch {
      // A text of megabytes is past the browser's quota. The form itself still has it.
    }
  });
  // Some fields come later, or are drawn again.
  new MutationObserver(restore).observe(form, { childList: true, subtree: true });
  restore();
  return form;
}

/**
 * Forgets a draft once it is sent.
 * @param {string} name
 */
export const discardDraft = (name) => sessionStorage.removeItem(PREFIX + name);
