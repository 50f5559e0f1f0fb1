// The Oracles that announce themselves, and trusting or dropping one.

/** @import { Page } from "../core/parts.js" */
/** @import { ListedOracle, TrustedOracles } from "#api" */

import { post } from "../core/api.js";
import { confirm } from "../core/dialogs.js";
import { fill, h } from "../core/dom.js";
import { discardDraft, drafted } from "../core/drafts.js";
import { host, money, now, number, theirs } from "../core/format.js";
import { action, field, form, input } from "../core/forms.js";
import { back, badge, card, dotted, empty, heading, link, note, rows } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { announcementSource, CHECK_THE_KEY, MOST_IN_A_REQUEST, oracleOffer, trustSource } from "./oracle_facts.js";
import { itemsIn } from "./terms_fields.js";

const DRAFT = "oracle";
const MOST_SHOWN = 100;
/** A running Oracle announces itself hourly. */
const SILENT_AFTER_SECONDS = 2 * 3600;
const POWER = "An Oracle decides whether your money is paid out, and can read the proofs.";

/** @typedef {(verb: "trust" | "untrust", keys: string[]) => Promise<void>} Change */

/** @param {ListedOracle} listed */
function limits({ min_bid, max_bid, mints }) {
  const parts = [
    min_bid != null && `bids from ${money(min_bid)}`,
    max_bid != null && `bids up to ${money(max_bid)}`,
    mints.length > 0 && ["serves ", theirs(mints.map(host).join(", "))],
  ];
  return parts.some(Boolean) && h("p.hint.clamp", dotted(...parts));
}

/**
 * @param {string} pubkey
 * @param {ListedOracle | undefined} listed
 * @param {HTMLElement} button
 */
function row(pubkey, listed, button) {
  const isSilent = listed && listed.last_seen < now() - SILENT_AFTER_SECONDS;
  const about = listed && [
    h("p.title", theirs(listed.name), " ", isSilent && badge("Probably not running", "warn")),
    listed.description && h("p.clamp", theirs(listed.description)),
    h("p.hint", oracleOffer(listed)),
    limits(listed),
  ];
  const unheardOf = h("p.title", "No announcement of it has been seen");
  return h(".row", h(".main", about ?? unheardOf, h("p.hint", h("code", pubkey))), h(".side", button));
}

/**
 * @param {string[]} keys
 * @param {ListedOracle[]} announced
 * @param {Change} change
 */
function trustedList(keys, announced, change) {
  if (keys.length === 0)
    return empty("You trust no Oracle yet", "A bounty needs one. Pick one below, or give its key.");
  /** @param {string} pubkey */
  function trustedRow(pubkey) {
    const listed = announced.find((one) => one.pubkey === pubkey);
    const drop = action("Drop", () => change("untrust", [pubkey]), "small", pubkey);
    return row(pubkey, listed, drop);
  }
  const used = keys.length > MOST_IN_A_REQUEST ? `the first ${MOST_IN_A_REQUEST}` : "these";
  return [h("p.hint", `A new bounty is offered to ${used}, unless you tick others.`), rows(keys, trustedRow)];
}

/**
 * @param {ListedOracle[]} strangers
 * @param {Change} change
 */
function strangerList(strangers, change) {
  /** @param {ListedOracle} listed */
  function strangerRow(listed) {
    const warning = [POWER, " Trust it only if you know whose key this is: ", h("code", listed.pubkey)];
    const ask = () => confirm("Trust this Oracle?", warning, "Trust it", () => change("trust", [listed.pubkey]));
    return row(listed.pubkey, listed, action("Trust", ask, "small", listed.pubkey));
  }
  if (strangers.length === 0) return h("p.hint", "No other Oracle has been found on your relays.");
  const cut = h("p.hint", `These are the ${MOST_SHOWN} last seen, of ${number(strangers.length)}.`);
  return [
    h("p.hint", CHECK_THE_KEY),
    strangers.length > MOST_SHOWN && cut,
    rows(strangers.slice(0, MOST_SHOWN), strangerRow),
  ];
}

/** @param {Change} change */
function byKey(change) {
  const keys = input("oracles", { required: true, placeholder: "npub1…" });
  async function trust() {
    await change("trust", itemsIn(keys.value));
    keys.value = "";
    discardDraft(DRAFT);
  }
  return drafted(DRAFT, form("Trust this key", trust, field("Its key", keys, "As its operator gave it to you.")));
}

/** @type {Page} */
export function oraclesPage({ signal }) {
  const trust = trustSource(signal);
  const own = h(".contents");
  const others = h(".contents");
  /** @type {string[] | undefined} */
  let trusted;
  /** @type {ListedOracle[] | undefined} */
  let announced;

  /** @type {Change} */
  async function change(verb, keys) {
    /** @type {TrustedOracles} */
    const list = await post(`/oracles/${verb}`, { oracles: keys });
    if (list.overridden)
      toast("Your list is changed, but it is not used while the server’s settings name Oracles.", "bad");
    else toast(verb === "trust" ? "Trusted." : "Dropped. Bounties that are open go on with it.");
    trust.reload();
  }

  // The home's list is shown at once, and does not wait for the relays.
  function draw() {
    const strangers = announced?.filter((one) => !trusted?.includes(one.pubkey));
    fill(own, trusted && trustedList(trusted, announced ?? [], change));
    fill(others, trusted && strangers && strangerList(strangers, change));
  }

  const readingTrust = trust.view((session) => {
    trusted = session.oracles;
    draw();
    return null;
  });
  const readingRelays = announcementSource(signal).view(({ oracles, problem }) => {
    announced = problem ? undefined : oracles;
    draw();
    return problem && note("warn", "No announcements could be read: ", theirs(problem));
  });
  return h(
    ".narrow.stack",
    back("#/bounties", "All bounties"),
    heading("Oracles", POWER, link("#/bounties/new", "Post a bounty")),
    card("Trusted", readingTrust, own),
    card("Others on your relays", readingRelays, others),
    card("Trust one by its key", byKey(change)),
  );
}
