// The dialog in which a mint is trusted.

/** @import { Detail, Trusted } from "#api" */

import { Failure, get, post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { counted, host, theirs } from "../core/format.js";
import { action, form } from "../core/forms.js";
import { note } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { sharedNameWarning } from "./names.js";

const RISK =
  " will hold the money that you keep there. It can lose it or keep it, and nobody can force it to pay. Keep only what you can afford to lose.";

/** @param {Detail | Failure} known */
function reputation(known) {
  if (known instanceof Failure) {
    if (known.code === "unknown_mint") return h("p.hint", "The directory has nothing on this mint.");
    return note("warn", "The directory cannot be read, so nothing is known of this mint.");
  }
  const standing = `has a score of ${known.score.toFixed(2)}, from ${counted(known.reviews, "review")}.`;
  return [
    h("p.hint", known.name ? ["It is listed as “", theirs(known.name), "” and "] : "It ", standing),
    known.shared_name && sharedNameWarning(known.id, known.shared_name),
  ];
}

/** @param {string} old */
const mayHaveMoved = (old) =>
  note(
    "warn",
    `It shows the same keys as ${host(old)}, where you hold money. If its operator says that it has moved, choose “A mint has moved” in the wallet.`,
  );

/**
 * Asks whether to trust a mint. The directory is read first, so that no warning comes after the button.
 * It throws, and opens nothing, if `mint` is not an address.
 * @param {string} mint
 * @param {(trusted: Trusted) => unknown} [after]
 */
export async function askToTrust(mint, after = () => {}) {
  const url = mint.includes("://") ? mint : `https://${mint}`;
  /** @type {Detail | Failure} */
  const known = await get(`/mints/${encodeURIComponent(url)}`).catch(Failure.of);
  if (known instanceof Failure && known.code === "usage") {
    throw new Failure({
      message: "that is not a mint’s address, which looks like https://mint.example.com",
      field: "mint",
    });
  }
  const wasWarned = !(known instanceof Failure) && Boolean(known.shared_name);
  dialog("Trust this mint?", ({ show, close, signal }) => {
    async function trust() {
      /** @type {Trusted} */
      const trusted = await post("/wallet/trust", { mint });
      // A mint that is not listed has told its name only now.
      const warning = trusted.shared_name && !wasWarned && sharedNameWarning(trusted.mint, trusted.shared_name);
      const moved = trusted.same_keys_as && mayHaveMoved(trusted.same_keys_as);
      if ((warning || moved) && !signal.aborted) {
        signal.addEventListener("abort", () => after(trusted));
        const named = h("p", "The mint is trusted.", warning && [" It calls itself “", theirs(trusted.name), "”."]);
        return show(named, warning, moved, h(".actions", action("Done", close)));
      }
      close();
      await after(trusted);
      toast("The mint is trusted.");
    }
    return form("Trust it", trust, h("p", h("strong", mint), RISK), reputation(known));
  });
}
