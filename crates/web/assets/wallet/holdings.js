// What the wallet holds and which mints it trusts, for its page and for the dialogs that offer a choice of them.

/** @import { Funds, TrustedMints } from "#api" */
/** @import { OpenDialog } from "../core/dialogs.js" */
/** @import { Child } from "../core/dom.js" */

import { get } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { source, WALLET } from "../core/live.js";
import { note } from "../core/parts.js";

/** @typedef {Funds & TrustedMints} Holdings */

/** @returns {Promise<Holdings>} */
export async function readHoldings() {
  const [funds, mints] = await Promise.all([get("/wallet/balance"), get("/wallet/mints")]);
  return { ...funds, ...mints };
}

/**
 * Opens a dialog whose form is made of the holdings. It reads them itself, as the page under it may be behind.
 * It follows them until they allow the form, and no further, so that nothing typed is lost.
 * @param {string} title
 * @param {(holdings: Holdings) => Child} whatIsMissing The reason why there can be no form yet, if there is one.
 * @param {(holdings: Holdings, open: OpenDialog) => Child} makeForm
 */
export function holdingsDialog(title, whatIsMissing, makeForm) {
  dialog(title, (open) => {
    const formIsShown = new AbortController();
    return source(readHoldings, WALLET, AbortSignal.any([open.signal, formIsShown.signal])).view((holdings) => {
      const missing = whatIsMissing(holdings);
      if (missing) return note("info", missing);
      formIsShown.abort();
      open.show(makeForm(holdings, open));
      return null;
    });
  });
}

/** @param {Holdings} holdings */
export const needsAMint = ({ mints }) =>
  mints.length === 0 && ["First ", h("a", { href: "#/mints" }, "choose a mint"), " to hold the money."];
