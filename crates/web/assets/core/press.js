// A control that is replaced or moved between its press and its release gets no click, so drawing waits for the click.

/** A finger's click comes a moment after its release, and none comes if the pointer has slid off the control. */
const CLICK_WAIT_MS = 300;

/** @type {Set<() => void>} */
const heldBack = new Set();
let isPressed = false;
let timer = 0;

/**
 * Calls `draw` now, or when the control that is being pressed has had its click.
 * @param {() => void} draw
 */
export function drawBetweenPresses(draw) {
  if (isPressed) heldBack.add(draw);
  else draw();
}

/** @param {PointerEvent} event */
function beginPress({ button, target }) {
  const isOnAControl = target instanceof Element && target.closest("a, button, summary") !== null;
  if (button !== 0 || !isOnAControl) return;
  clearTimeout(timer);
  isPressed = true;
}

function endPress() {
  isPressed = false;
  const draws = [...heldBack];
  heldBack.clear();
  for (const draw of draws) draw();
}

/** @param {number} waitMs */
function endPressAfter(waitMs) {
  clearTimeout(timer);
  timer = setTimeout(endPress, waitMs);
}

addEventListener("pointerdown", beginPress);
addEventListener("pointerup", () => endPressAfter(CLICK_WAIT_MS));
for (const name of ["click", "pointercancel", "contextmenu"]) addEventListener(name, () => endPressAfter(0));
