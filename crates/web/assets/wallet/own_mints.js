// The mints that the wallet trusts, and what it holds at each.

/** @import { Funds, Recovery, TrustedMint, Untrusted } from "#api" */
/** @import { Holdings } from "./holdings.js" */

import { Failure, post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { discardDraft, drafted } from "../core/drafts.js";
import { counted, host, money, number, sentence, theirs } from "../core/format.js";
import { action, field, form, input, select } from "../core/forms.js";
import { card, dotted, empty, link, note, rows } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { askToTrust } from "../mints/mint.js";
import { fee, mintLink } from "../mints/mints.js";
import { holdingsDialog, needsAMint } from "./holdings.js";
import { move } from "./pay.js";

/** @param {string} name */
export const addressInput = (name) =>
  input(name, { required: true, inputmode: "url", placeholder: "https://mint.example.com" });

async function checkAll() {
  /** @type {Recovery} */
  const { problems, operations } = await post("/wallet/check");
  const stuck = operations.filter(({ state }) => state === "deferred" || state === "executing");
  const causes = [...new Set([...problems, ...stuck.flatMap(({ cause }) => cause ?? [])])];
  if (causes.length === 0) return toast("Every mint answered, and all was checked.");
  dialog("Not all could be checked", () => causes.map((cause) => note("warn", theirs(sentence(cause)))));
}

function addMint() {
  dialog("Add a mint", ({ close }) => {
    /** @param {Record<string, string>} fields */
    async function look({ mint }) {
      await askToTrust(mint.trim());
      discardDraft("new mint");
      close();
    }
    return drafted("new mint", form("Continue", look, field("Its address", addressInput("mint"))));
  });
}

function relocate() {
  holdingsDialog("A mint has moved", needsAMint, ({ mints }, { close }) => {
    /** @param {Record<string, string>} fields */
    async function follow({ old_url, mint }) {
      await post("/wallet/relocate", { old_url, new_url: mint }).catch((thrown) => {
        throw Object.assign(Failure.of(thrown), { field: "mint" });
      });
      discardDraft("moved mint");
      close();
      toast("The wallet has followed the mint.");
    }
    const element = form(
      "Follow it",
      follow,
      field(
        "The mint",
        select(
          "old_url",
          mints.map(({ mint }) => [mint, host(mint)]),
        ),
      ),
      field(
        "Its new address",
        addressInput("mint"),
        "Take this only from the mint’s operator. The wallet checks that the keys are the same.",
      ),
    );
    return drafted("moved mint", element);
  });
}

/** @param {string} mint */
async function remove(mint) {
  /** @type {Untrusted} */
  const { unclaimed_sends } = await post("/wallet/untrust", { mint });
  if (unclaimed_sends.length === 0) return;
  const tokens = counted(unclaimed_sends.length, "token");
  dialog("Removed", () =>
    note("warn", `${tokens} that you sent from this mint may be unclaimed. To take any back, trust the mint again.`),
  );
}

/**
 * @param {TrustedMint} trusted
 * @param {Funds} funds
 */
function line({ mint, name, fee_ppk, holds_escrow }, { balances, locked }) {
  const held = balances.filter((one) => one.mint === mint && one.spendable + one.deferred + one.reserved > 0);
  const amounts = held.map(({ spendable, deferred, unit }) => [
    h("p.amount", money(spendable, unit)),
    deferred > 0 && h("p.hint", `${number(deferred)} waiting`),
  ]);
  const isInUse = held.length > 0 || locked.some((escrow) => escrow.mint === mint);
  return h(
    ".row",
    h(
      ".main",
      h("a.title", { href: mintLink(mint) }, theirs(name ?? host(mint))),
      h("p.hint", dotted(host(mint), fee_ppk != null && fee(fee_ppk), !holds_escrow && "Not for bounties")),
    ),
    h(".side", isInUse ? amounts : action("Remove", () => remove(mint), "small", mint)),
  );
}

/** @param {Holdings} holdings */
export function ownMints(holdings) {
  const trusted = holdings.mints;
  const hasAny = trusted.length > 0;
  return card(
    "Your mints",
    hasAny
      ? rows(trusted, (mint) => line(mint, holdings))
      : empty("No mint is trusted yet", "A mint holds the money. Choose one to begin."),
    h(
      ".actions",
      link("#/mints", "Choose a mint"),
      action("Add by address", addMint),
      hasAny && action("Check now", checkAll),
      trusted.length > 1 && action("Move money", move),
      hasAny && action("A mint has moved", relocate),
    ),
  );
}
