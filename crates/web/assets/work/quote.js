// The offer to do a job, with all that a person should know before making it.

/** @import { Job, Session } from "#api" */

import { coordinates } from "../bounties/evidence.js";
import { terms } from "../bounties/terms.js";
import { Failure, get, post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { fill, h } from "../core/dom.js";
import { counted, duration, key, money, theirs, time } from "../core/format.js";
import { choice, field, form, whole } from "../core/forms.js";
import { badge, note } from "../core/parts.js";

/** @param {Job} job */
function needsASigningCamera({ kind, near, factors }) {
  if (kind !== "photo") return false;
  const signed = near ? "the time and the place" : "the time";
  return note(
    "warn",
    h("strong", "You need a camera that signs its photos"),
    ` with Content Credentials (C2PA), including ${signed}. Most phones do not, and an unsigned or edited photo is not paid.`,
    factors.includes("nonce") && " This job also has the camera sign a code, which few can.",
  );
}

/** @param {Job} job */
function judging({ kind, factors }) {
  if (kind !== "photo") return "An Oracle judges whether your work is what was asked for. If not, you are not paid.";
  if (!factors.includes("oracle")) return "An Oracle checks what the camera signed, and not what the photo shows.";
  return "An Oracle judges whether the photo shows what was asked for. If not, you are not paid.";
}

/** @param {Job} job */
function conditions(job) {
  return h(
    "ul.steps",
    job.near && h("li", `Take it within ${job.within_km} km of ${coordinates(job.near)}.`),
    h("li", "The Requester chooses by ", time(job.expires_at), ". Start only once you are hired."),
    h("li", `Then expect ${duration(job.time_allowed)} to hand it in. You can give up until you do.`),
    h("li", judging(job)),
    job.visibility === "public" && h("li", "Once approved, anyone can see what you handed in."),
  );
}

/** @param {Job} job */
function priceField({ bid }) {
  const price = whole("price", { required: true, value: bid, max: bid });
  const net = h("span");
  function showNet() {
    const pay = price.validity.valid ? money(price.valueAsNumber) : "your whole price";
    fill(net, `You get ${pay}: the Requester pays all fees. The price cannot be changed once it is sent.`);
  }
  price.addEventListener("input", showNet);
  showNet();
  return field("Your price in sats", price, net);
}

/** @param {Job} job */
export async function quote(job) {
  // An Oracle may have been trusted since the page was loaded.
  /** @type {Session} */
  const { oracles: trustedOracles } = await get("/session");
  /** @type {(fields: Record<string, string>, data: FormData) => Promise<void>} */
  const offer = async ({ price }, data) => {
    const oracles = data.getAll("oracle");
    if (oracles.length < job.quorum) {
      throw new Failure({ message: `tick at least ${counted(job.quorum, "Oracle")}, or leave this job` });
    }
    await post(`/jobs/${job.query_id}/quote`, { oracles, price: Number(price) });
    location.hash = `#/bounties/${job.query_id}`;
  };
  /** @param {string} value */
  function oracle(value) {
    const checked = trustedOracles.includes(value);
    return choice("checkbox", { name: "oracle", value, checked }, [key(value), " ", checked && badge("Yours", "info")]);
  }
  dialog("Quote for this job", () =>
    form(
      "Send the quote",
      offer,
      h("p.title.prose", { tabindex: -1, autofocus: true }, theirs(job.description)),
      needsASigningCamera(job),
      conditions(job),
      h("details", h("summary", "All terms"), terms(job)),
      priceField(job),
      h("fieldset.stack", h("legend.label", "Oracles that you trust to decide on your pay"), job.oracles.map(oracle)),
    ),
  );
}
