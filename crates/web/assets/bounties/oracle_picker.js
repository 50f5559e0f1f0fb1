// Choosing the Oracles that judge a bounty.

/** @import { ListedOracle } from "#api" */

import { Failure } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { field, input } from "../core/forms.js";
import { badge } from "../core/parts.js";
import {
  announcementSource,
  CHECK_THE_KEY,
  MOST_IN_A_REQUEST,
  oracleName,
  oracleOffer,
  trustSource,
} from "./oracle_facts.js";

const MOST_SHOWN = 30;

/**
 * Only the trusted Oracles are ticked, since anyone can announce one. It follows the home's list.
 * @param {AbortSignal} signal
 */
export function oraclePicker(signal) {
  /** @type {string[] | undefined} */
  let trusted;
  /** @type {ListedOracle[]} */
  let announced = [];
  /** @type {Map<string, HTMLInputElement>} Each box is made once, so that it stays as the user has left it. */
  const boxes = new Map();
  const own = h(".stack");
  const strangers = h(".stack.scroll");
  const others = h("details", h("summary", "Other Oracles"));
  const picker = h("fieldset.stack", h("legend.label", "Oracles"));

  /**
   * @param {"trusted_oracle" | "other_oracle"} name An Oracle that is dropped gets a new box, and so loses its tick.
   * @param {string} pubkey
   * @param {boolean} isTickedAtFirst
   */
  function option(name, pubkey, isTickedAtFirst) {
    const box = boxes.get(name + pubkey) ?? h("input", { type: "checkbox", name, value: pubkey, "data-key": pubkey });
    boxes.set(name + pubkey, box);
    box.defaultChecked = isTickedAtFirst;
    const listed = announced.find((one) => one.pubkey === pubkey);
    const mark = name === "trusted_oracle" && [" ", badge("Trusted", "good")];
    const offer = listed && h("span.hint", oracleOffer(listed));
    return h("label.choice", box, h("span", oracleName(pubkey, listed), mark, offer));
  }

  function draw() {
    if (!trusted) return;
    const unknown = announced.map((one) => one.pubkey).filter((pubkey) => !trusted?.includes(pubkey));
    fill(
      own,
      trusted.map((pubkey, place) => option("trusted_oracle", pubkey, place < MOST_IN_A_REQUEST)),
    );
    fill(
      strangers,
      unknown.slice(0, MOST_SHOWN).map((pubkey) => option("other_oracle", pubkey, false)),
    );
    // The cost depends on which are ticked.
    picker.dispatchEvent(new Event("change", { bubbles: true }));
  }

  /** @param {string[]} keys */
  function showTrusted(keys) {
    trusted = keys;
    if (keys.length === 0) others.open = true;
    draw();
    const manage = h("a", { href: "#/oracles" }, keys.length > 0 ? "Change which you trust" : "Trust one for good");
    return h("p.hint", "An Oracle checks the proof, and decides whether the Worker is paid. ", manage, ".");
  }

  /** @param {ListedOracle[]} oracles */
  function showAnnounced(oracles) {
    announced = oracles;
    draw();
    return h("p.hint", CHECK_THE_KEY);
  }

  const looking = announcementSource(signal).view(showAnnounced, (listing) => listing.oracles);
  const byKey = field("Others, by key", input("oracles", { placeholder: "npub1…, npub1…" }));
  others.append(h(".stack", looking, strangers, byKey));
  picker.append(
    trustSource(signal).view(showTrusted, (session) => session.oracles),
    own,
    others,
  );
  return picker;
}

/**
 * Refuses terms with no Oracle, for which the server would take the very ones that the user has unticked.
 * @template {{ oracles?: string[] }} Terms
 * @param {Terms} terms
 */
export function withAnOracle(terms) {
  if (!terms.oracles?.length) throw new Failure({ message: "choose at least one Oracle", field: "oracles" });
  return terms;
}
