// The recovery words: showing them, and finding money with them.

/** @import { Recovery } from "#api" */

import { post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { fill, h } from "../core/dom.js";
import { host, money, sentence, sum, theirs } from "../core/format.js";
import { action, field, form } from "../core/forms.js";
import { card, note } from "../core/parts.js";
import { addressInput } from "./own_mints.js";

export const WRITE_THEM_DOWN =
  "Write them down in this order, with the mints that you use. Anyone who has them has your money.";

/** @param {string} mnemonic */
export const wordList = (mnemonic) =>
  h(
    "ol.words",
    { translate: "no" },
    mnemonic.split(" ").map((word) => h("li", word)),
  );

function showWords() {
  dialog("Recovery words", ({ show, close }) => {
    async function reveal() {
      const { mnemonic } = await post("/wallet/words");
      show(wordList(mnemonic), h("p", WRITE_THEM_DOWN), h(".actions", action("Done", close, "primary")));
    }
    return form(
      "Show them",
      reveal,
      h("p", "Whoever sees the words can take your money. Make sure that nobody is watching or recording."),
    );
  });
}

/** A form that searches one mint after another for the money that the words have there. */
export function restoreForm() {
  const results = h(".stack", { role: "status" });
  const address = addressInput("mints");
  /** @param {Record<string, string>} fields */
  async function search({ mints: mint }) {
    const searching = h("p.hint", "Searching. At a busy mint this takes some minutes.");
    results.append(searching);
    try {
      /** @type {Recovery} */
      const { operations, bounties, problems } = await post("/wallet/restore", { mints: [mint] });
      const inSats = operations.filter(({ unit }) => unit === "sat");
      const writeOffs = inSats.filter(({ kind }) => kind === "write-off");
      const lost = sum(writeOffs, "amount");
      const sats = sum(inSats, "balance_change") + lost;
      if (lost > 0) problems.push(`${money(lost)} of the balance were spent elsewhere, and are written off`);
      const found = sats > 0 ? `Found ${money(sats)}` : "Found no new sats";
      const open = bounties.length > 0 && " Some bounties were still open, and are listed under Bounties.";
      results.append(note(sats > 0 ? "good" : "info", `${found} at ${host(mint.trim())}.`, open));
      results.append(
        fill(
          h(".stack"),
          problems.map((text) => note("warn", theirs(sentence(text)))),
        ),
      );
      address.value = "";
    } finally {
      searching.remove();
    }
  }
  const hint = "The words do not say which mints you used, so name each in turn. The wallet then trusts that mint.";
  return form("Search this mint", search, field("A mint’s address", address, hint), results);
}

export function backupCard() {
  return card(
    "Backup",
    h("p.hint", "Twelve words bring your balance back on any machine."),
    h(
      ".actions",
      action("Show the words", showWords),
      action("Restore from a mint", () => dialog("Restore from a mint", restoreForm)),
    ),
  );
}
