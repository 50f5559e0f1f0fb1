// What a bounty or a job asks for.

/** @import { Bounty, Job } from "#api" */

import { h } from "../core/dom.js";
import { key, money, theirs } from "../core/format.js";
import { badge, facts } from "../core/parts.js";
import { linkToMint } from "./cost.js";
import { coordinates } from "./evidence.js";

const LOCKS = { htlc: "Hash lock", p2pk_quorum: "Quorum of keys", p2pk_frost: "FROST group" };

/** @param {string[]} texts */
const paragraphs = (texts) => texts.length > 0 && texts.map((text) => h("p", theirs(text)));

/** @param {Bounty | Job} asked */
function address({ asked_url, private_url, private: isPrivate, method }) {
  const url = private_url ?? asked_url;
  if (!url) return null;
  const whoKnows = private_url
    ? "Only its site was published. The hired Worker and the Oracles get the rest."
    : "Only its site is shown here.";
  return [
    h("p", method !== "GET" && `${method} `, h("code", theirs(url)), isPrivate && [" ", badge("Private", "info")]),
    isPrivate && h("p.hint", whoKnows),
  ];
}

/** @param {Bounty | Job} asked */
export function terms(asked) {
  return facts({
    Page: address(asked),
    Headers: paragraphs(asked.request_headers),
    From: asked.from.join(" or "),
    Statuses: asked.statuses !== "2xx" && asked.statuses,
    Conditions: paragraphs(asked.conditions),
    Place: asked.near && `Within ${asked.within_km} km of ${coordinates(asked.near)}`,
    Bid: money(asked.bid),
    Mint: linkToMint(asked.mint),
    Oracles: [
      asked.oracle_ids.length > 1 && h("p", `${asked.quorum} of:`),
      asked.oracle_ids.map((oracle) => h("p", key(oracle))),
    ],
    Escrow: LOCKS[asked.escrow_type],
    Proof: asked.visibility === "public" ? "Public once approved" : "For the Requester and the Oracles",
    Id: key(asked.query_id),
  });
}
