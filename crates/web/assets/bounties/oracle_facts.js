// What is known of Oracles, for the list of them and for the forms that hire them.

/** @import { Source } from "../core/live.js" */
/** @import { ListedOracle, Oracles, Session } from "#api" */

import { Failure, get, SIGNED_OUT } from "../core/api.js";
import { key, now, percent, theirs, time } from "../core/format.js";
import { source } from "../core/live.js";
import { dotted } from "../core/parts.js";

/** No event tells that a command has changed the list, and reading it asks no relay. */
const TRUST_EVERY_SECONDS = 3;
const ANNOUNCEMENTS_EVERY_SECONDS = 60;
const WORK = new Map([
  ["tlsn", "pages"],
  ["c2pa", "photos"],
  ["oracle", "tasks"],
]);
const LIST = new Intl.ListFormat("en-GB");

export const MOST_IN_A_REQUEST = 5;
export const CHECK_THE_KEY = "Anyone can announce an Oracle under any name, so check its key with its operator.";

/** The server answers anyone, and tells a stranger of no Oracles. Those that were read before then stay up. */
async function readSession() {
  /** @type {Session} */
  const session = await get("/session");
  if (!session.signed_in) throw new Failure(SIGNED_OUT, false);
  return session;
}

/**
 * The session, whose `oracles` are those that a bounty relies on by default.
 * @param {AbortSignal} signal
 * @returns {Source<Session>}
 */
export function trustSource(signal) {
  const session = source(readSession, [], signal);
  // A deadline would have it drawn again each time, which takes a key that is being copied from under the pointer.
  const timer = setInterval(session.reload, 1000 * TRUST_EVERY_SECONDS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return session;
}

/**
 * @param {AbortSignal} signal
 * @returns {Source<Oracles>}
 */
export const announcementSource = (signal) => source("/oracles", [], signal, () => now() + ANNOUNCEMENTS_EVERY_SECONDS);

/**
 * @param {string} pubkey
 * @param {ListedOracle | undefined} listed
 */
export const oracleName = (pubkey, listed) => [listed && [theirs(listed.name), " "], key(pubkey)];

/** @param {ListedOracle["places"]} places */
function placesTold(places) {
  if (!places) return "does not say whether it tells places";
  const told = [places.countries ? ["countries"] : [], places.networks ? ["networks"] : []].flat();
  return told.length > 0 ? `tells ${LIST.format(told)}` : "cannot tell places";
}

/**
 * What an Oracle says that it charges and does.
 * @param {ListedOracle} listed
 */
export function oracleOffer(listed) {
  const work = listed.factors.flatMap((factor) => WORK.get(factor) ?? []);
  const fee = `${percent(listed.fee_ppm / 1e6)} fee`;
  const judged = work.length > 0 && `judges ${LIST.format(work)}`;
  return dotted(fee, judged, placesTold(listed.places), ["seen ", time(listed.last_seen)]);
}
