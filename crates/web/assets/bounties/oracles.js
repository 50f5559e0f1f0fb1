// Choosing the Oracles that judge a bounty.

import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { key, percent, theirs, time } from "../core/format.js";
import { choice, field, input } from "../core/forms.js";
import { badge, dotted, problem } from "../core/parts.js";

const MOST_SHOWN = 30;
const MOST_IN_A_REQUEST = 5;
const ABILITIES = { tlsn: "pages", c2pa: "photos", oracle: "tasks" };

function option(pubkey, listed, isOwn, isTicked = false) {
  const about =
    listed &&
    dotted(
      `${percent(listed.fee_ppm / 1e6)} fee`,
      listed.factors
        .map((factor) => ABILITIES[factor])
        .filter(Boolean)
        .join(", "),
      ["seen ", time(listed.last_seen)],
    );
  const name = [listed && [theirs(listed.name), " "], key(pubkey), " ", isOwn && badge("Yours", "info")];
  return choice("checkbox", { name: "oracle", value: pubkey, checked: isTicked }, name, about);
}

/** Only the trusted ones are ticked, since anyone can announce an Oracle. */
export function oraclePicker(own) {
  const [mine, others] = [
    h(
      ".stack",
      own.map((pubkey, place) => option(pubkey, null, true, place < MOST_IN_A_REQUEST)),
    ),
    h(".stack.scroll", h("p.loading", "Looking for Oracles…")),
  ];
  const show = ({ oracles }) => {
    const unticked = [...mine.querySelectorAll("input:not(:checked)")].map((box) => box.value);
    fill(
      mine,
      own.map((pubkey) =>
        option(
          pubkey,
          oracles.find((one) => one.pubkey === pubkey),
          true,
        ),
      ),
    );
    for (const box of mine.querySelectorAll("input")) box.checked = !unticked.includes(box.value);
    const strangers = oracles.filter((one) => !own.includes(one.pubkey)).slice(0, MOST_SHOWN);
    fill(
      others,
      strangers.map((one) => option(one.pubkey, one, false)),
    );
  };
  get("/oracles").then(show, (failure) => fill(others, problem(failure)));
  return h(
    "fieldset.stack",
    h("legend.label", "Oracles"),
    h(
      "p.hint",
      "An Oracle decides whether the Worker is paid. Anyone can announce one under any name, so check its key.",
    ),
    mine,
    others,
    field("Others, by key", input("other_oracles", { placeholder: "npub1…, npub1…" })),
  );
}

export const keysIn = (text) => text.split(/[\s,]+/).filter(Boolean);

export function chosenOracles(data) {
  const chosen = [...data.getAll("oracle"), ...keysIn(data.get("other_oracles"))];
  if (chosen.length === 0) throw new Error("choose at least one Oracle");
  return chosen;
}
