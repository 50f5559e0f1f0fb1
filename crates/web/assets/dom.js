// Elements are made here and nowhere else. A child that is not a node becomes text, so no string is ever markup.

const shown = (children) => children.flat(Infinity).filter((child) => child instanceof Node || child || child === 0);

function build(element, classes, [first, ...rest]) {
  const hasAttributes = first?.constructor === Object;
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...shown(hasAttributes ? rest : [first, rest]));
  return element;
}

/** `h("a.button", { href }, "Text")`. The attributes may be left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.textContent;

/** Replaces the children. The keyboard's place and what is unfolded carry over to their successors. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && identity(document.activeElement);
  const unfolded = [...parent.querySelectorAll("details[open] > summary")].map(identity);
  parent.replaceChildren(...shown(children));
  for (const control of parent.querySelectorAll("a, button, summary, [data-key]")) {
    if (control.matches("summary") && unfolded.includes(identity(control))) control.parentElement.open = true;
    if (identity(control) === focused) control.focus({ preventScroll: true });
  }
  return parent;
}
