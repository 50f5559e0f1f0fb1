// A new user's first steps: making or restoring a wallet, and then a mint, an Oracle and a top-up.

/** @import { NewWallet, Operations, Session, TrustedMints } from "#api" */
/** @import { Child } from "../core/dom.js" */
/** @import { Page } from "../core/parts.js" */

import { get, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { action, area, choice, field, form } from "../core/forms.js";
import { source, WALLET } from "../core/live.js";
import { card, heading, link } from "../core/parts.js";
import { topUp } from "./receive.js";
import { restoreForm, WRITE_THEM_DOWN, wordList } from "./words.js";

const GUIDE_IS_HIDDEN = "guide hidden";

/** The session has changed, so the app starts anew. */
function openTheWallet() {
  location.hash = "#/wallet";
  location.reload();
}

/** @type {Page} */
export function welcomePage({ session }) {
  const page = h(".stack.narrow");

  async function create() {
    /** @type {NewWallet} */
    const { mnemonic } = await post("/wallet/create");
    const written = choice("checkbox", { name: "written", required: true }, "I have written the words down");
    fill(
      page,
      heading(
        "Your recovery words",
        "There is no account and no password. These words are the only way back to your money.",
      ),
      card(null, wordList(mnemonic), h("p", WRITE_THEM_DOWN), form("Continue", openTheWallet, written)),
    );
  }

  /** @param {Record<string, string>} fields */
  async function restore({ words }) {
    await post("/wallet/create", { words });
    fill(
      page,
      heading("Find your money", "The wallet is back. Its money is at the mints that you used."),
      card(null, restoreForm()),
      h(".actions", action("Open the wallet", openTheWallet)),
    );
  }

  const words = area("words", { required: true, autocapitalize: "none", autocomplete: "off" });
  return fill(
    page,
    heading(
      "Welcome to Earnest",
      "Pay strangers for proof of what a site says in their country, or for a photo of a place. It takes a wallet.",
    ),
    card(
      "Make a new wallet",
      h("p", "It is kept on this machine, in ", h("code", session.folder), "."),
      h(".actions", action("Make a wallet", create, "primary")),
    ),
    card(
      "Or restore one",
      form("Restore the wallet", restore, field("Recovery words", words, "The twelve words, in their order.")),
    ),
  );
}

/**
 * @param {boolean} isDone
 * @param {string} title
 * @param {string} why
 * @param {Child} button
 */
function step(isDone, title, why, button) {
  const mark = h(
    `span.mark.${isDone ? "good" : ""}`,
    { role: "img", "aria-label": isDone ? "Done" : "To do" },
    isDone && "✓",
  );
  return h("li", mark, h(".main", h("p.title", title), !isDone && [h("p.hint", why), button && h(".actions", button)]));
}

/**
 * The steps that are left before a first bounty. It is gone once they are done.
 * @param {AbortSignal} signal
 */
export function guide(signal) {
  if (localStorage.getItem(GUIDE_IS_HIDDEN)) return null;
  async function read() {
    /** @type {[Session, TrustedMints, Operations]} */
    const [session, { mints }, { operations }] = await Promise.all([
      get("/session"),
      get("/wallet/mints"),
      get("/wallet/history?ended=true"),
    ]);
    const hasMoney = operations.some((operation) => operation.balance_change !== 0);
    return { hasMint: mints.length > 0, hasOracle: session.oracles.length > 0, hasMoney };
  }
  function hide() {
    localStorage.setItem(GUIDE_IS_HIDDEN, "yes");
    element.remove();
  }
  const element = source(read, WALLET, signal).view(({ hasMint, hasOracle, hasMoney }) => {
    const next = [hasMint, hasOracle, hasMoney].indexOf(false);
    if (next < 0) return null;
    const kind = (/** @type {number} */ place) => (place === next ? "primary.small" : "small");
    const steps = h(
      "ol.checks",
      step(
        hasMint,
        "Choose a mint",
        "A mint holds your money, and could take it. Keep small amounts.",
        link("#/mints", "See the mints", kind(0)),
      ),
      step(
        hasOracle,
        "Choose an Oracle",
        "It checks each proof and decides whether it is paid for. Only bounties need one.",
        link("#/oracles", "See the Oracles", kind(1)),
      ),
      step(
        hasMoney,
        "Add money",
        "Pay a Lightning invoice, or receive a Cashu token.",
        hasMint && action("Get an invoice", topUp, kind(2)),
      ),
    );
    return card("Getting started", steps, h(".actions", action("Hide this", hide, "plain.hint")));
  });
  return element;
}
