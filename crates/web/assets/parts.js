// The pieces that every page is built of.

import { fill, h } from "./dom.js";
import { sentence } from "./format.js";

/** `tone` is `good`, `warn`, `bad` or `info`. The text always says the same as the colour. */
export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const note = (tone, ...content) => h(`.note.${tone}`, content);
export const link = (href, text, kind = "") => h(`a.button.${kind}`, { href }, text);
export const back = (href, text) => h("a.back", { href }, `← ${text}`);
export const rows = (items, row) => h("ul.rows", items.map((item) => h("li", row(item))));
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const empty = (title, text, ...action) => h(".empty", h("p.title", title), h("p", text), action);
export const dotted = (...items) => items.filter(Boolean).map((item, place) => [place > 0 && " · ", item]);
export const stat = (label, value, hint) => h(".stat", h("p.label", label), h("p.value", value), hint && h("p.hint", hint));

export function heading(title, lead, ...actions) {
  return h("header.heading", h("div", h("h1", title), lead && h("p.lead", lead)), h(".actions", actions));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

export function problem(failure, retry) {
  const again = retry && h("button", { type: "button", onclick: retry }, "Try again");
  return h(".note.bad.problem", { role: "alert" }, h("p", sentence(failure.message)), again);
}

export function field(label, control, hint) {
  return h("label.field", h("span.label", label), control, hint && h("span.hint", hint));
}

export function choice(type, attributes, label, hint) {
  return h("label.choice", h("input", { type, ...attributes }), h("span", label, hint && h("span.hint", hint)));
}

export const input = (name, attributes) => h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
export const whole = (name, attributes) => input(name, { type: "number", min: 1, step: 1, inputmode: "numeric", ...attributes });
export const area = (name, attributes) => h("textarea", { name, rows: 3, spellcheck: "false", ...attributes });

export function select(name, options, attributes = {}) {
  return h("select", { name, ...attributes }, options.map(([value, text]) => h("option", { value }, text)));
}

let toastTimer;

export function toast(text, tone = "") {
  const place = document.getElementById("toast");
  fill(place, h(`p.${tone}`, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), tone === "bad" ? 12_000 : 4000);
}

/** One run at a time. The button is not disabled, which would drop the keyboard's focus. */
async function busy(button, work, onFailure) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  await work().catch(onFailure);
  button.ariaDisabled = null;
}

export function action(text, work, kind = "", key = undefined) {
  const onclick = () => busy(button, async () => work(), (failure) => toast(sentence(failure.message), "bad"));
  const button = h(`button.${kind}`, { type: "button", "data-key": key, onclick }, text);
  return button;
}

/** `work` gets the fields by name, and as FormData. Its failure is shown in the form, which keeps what was typed. */
export function form(submit, work, ...content) {
  const [outcome, button] = [h(".view"), h("button.primary", submit)];
  const onsubmit = (event) => {
    event.preventDefault();
    const data = new FormData(event.target);
    fill(outcome);
    const tell = (failure) => (outcome.isConnected ? fill(outcome, problem(failure)) : toast(sentence(failure.message), "bad"));
    busy(button, async () => work(Object.fromEntries(data), data), tell);
  };
  const element = h("form.stack", { onsubmit }, content, outcome, h(".actions", button));
  // The browser cannot point at a field that is folded away.
  element.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
  return element;
}

/** `content` gets `show` to replace itself, `close`, and a signal that ends with the dialog. */
export function dialog(title, content) {
  const [body, ended] = [h(".stack"), new AbortController()];
  const close = () => element.close();
  const onclose = () => (ended.abort(), element.remove());
  const oncancel = () => body.querySelector("[aria-disabled]") && toast("Closing does not stop it. Its outcome will be listed.");
  const closer = h("button.close", { type: "button", "aria-label": "Close", onclick: () => (oncancel(), close()) }, "×");
  const element = h("dialog", { "aria-label": title, onclose, oncancel }, h("h2", title), body, closer);
  const show = (...next) => fill(body, next).querySelector("input, textarea, button")?.focus({ preventScroll: true });
  fill(body, content({ show, close, signal: ended.signal }));
  addEventListener("hashchange", close, { signal: ended.signal });
  document.body.append(element);
  element.showModal();
}

export function confirm(title, text, submit, work) {
  dialog(title, ({ close }) => form(submit, () => work().then(close), h("p", text)));
}

export function copyable(label, text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  const box = h("textarea.mono", { readonly: true, rows: 3, onfocus: () => box.select() }, text);
  return [field(label, box), h(".actions", action("Copy", copy))];
}
