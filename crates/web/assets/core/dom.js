// Elements are made here and nowhere else. A child that is not a node becomes text, so no string is ever markup.

/** @typedef {Node | string | number | boolean | null | undefined | Children} Child What is falsy, but for 0, is left out. */
/** @typedef {ReadonlyArray<Child>} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * The element that a selector such as `a.button` makes.
 * @template {string} Selector
 * @typedef {(Selector extends `${infer Tag}.${string}` ? Tag : Selector) extends infer Tag extends keyof HTMLElementTagNameMap
 *   ? HTMLElementTagNameMap[Tag] : HTMLElement} Made
 */

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function shown(child) {
  if (Array.isArray(child)) return child.flatMap(shown);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [String(child)] : [];
}

/**
 * @param {Element} element
 * @param {string[]} classes
 * @param {Attributes | Child} first
 * @param {Children} rest
 */
function build(element, classes, first, rest) {
  const hasAttributes = first?.constructor === Object;
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...shown(hasAttributes ? rest : [/** @type {Child} */ (first), rest]));
}

/**
 * `h("a.button", { href }, "Text")`. The tag may be left out for a `div`, and so may the attributes.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Attributes | Child} [first]
 * @param {Child[]} rest
 */
export function h(selector, first, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  build(element, classes, first, rest);
  return /** @type {Made<Selector>} */ (element);
}

/**
 * As `h`, for an element of a drawing.
 * @param {string} selector
 * @param {Attributes | Child} [first]
 * @param {Child[]} rest
 */
export function svg(selector, first, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  build(element, classes, first, rest);
  return element;
}

/**
 * An element of `index.html`.
 * @param {string} selector
 */
export const fixed = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {Element} element */
const identity = (element) => element.getAttribute("data-key") ?? element.getAttribute("href") ?? element.textContent;

/**
 * Replaces the children. The keyboard's place and what is unfolded carry over to their successors.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const active = document.activeElement;
  const focused = active && parent.contains(active) ? identity(active) : undefined;
  const unfolded = [...parent.querySelectorAll("details[open] > summary")].map(identity);
  parent.replaceChildren(...shown(children));
  for (const control of parent.querySelectorAll("a, button, summary, [data-key]")) {
    if (control.matches("summary") && unfolded.includes(identity(control))) {
      control.parentElement?.setAttribute("open", "");
    }
    if (identity(control) === focused && control instanceof HTMLElement) control.focus({ preventScroll: true });
  }
  return parent;
}
