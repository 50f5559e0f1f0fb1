// QR codes. That of a long token is animated.

/** @import { QrAnimation } from "#api" */

import { get } from "../core/api.js";
import { fill, h, svg } from "../core/dom.js";
import { problem } from "../core/parts.js";

/** The light border that a scanner needs, in modules. */
const MARGIN = 4;

/**
 * @param {string[]} rows A `0` or a `1` for each module.
 * @param {string} label
 */
export function qrCode(rows, label) {
  const side = rows.length + 2 * MARGIN;
  const runs = rows.flatMap((row, y) =>
    [...row.matchAll(/1+/g)].map((run) => `M${run.index + MARGIN} ${y + MARGIN}h${run[0].length}v1h-${run[0].length}z`),
  );
  const attributes = { viewBox: `0 0 ${side} ${side}`, role: "img", "aria-label": `${label} as a QR code` };
  return svg("svg.qr", attributes, svg("path", { d: runs.join("") }));
}

/**
 * The code of an operation's token or invoice. It runs for as long as it is on the page.
 * @param {string} id
 * @param {string} label
 */
export function operationCode(id, label) {
  const picture = h(".stack");
  const element = h(".stack", picture);

  /** @param {QrAnimation} animation */
  function play({ frames, frame_ms }) {
    let shown = 0;
    const showNext = () => {
      if (!element.isConnected) return;
      fill(picture, qrCode(frames[shown++ % frames.length].qr_code, label));
      if (frames.length > 1) setTimeout(showNext, frame_ms);
    };
    showNext();
    if (frames.length > 1) element.append(h("p.hint", "This code moves. Hold the camera on it until it is read."));
  }

  get(`/wallet/operations/${id}/qr`).then(play, (failure) => fill(picture, problem(failure)));
  return element;
}
