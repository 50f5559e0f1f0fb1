// One mint: its health, its terms, who lists it and what people say.

import { post } from "../core/api.js";
import { confirm, dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { counted, day, key, percent, theirs, time } from "../core/format.js";
import { action, area, choice, field, form } from "../core/forms.js";
import { source } from "../core/live.js";
import { back, badge, card, dotted, empty, facts, heading, link, note, rows, stat } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { probeChart } from "./chart.js";
import { fee, marks, titleOf } from "./mints.js";

const NUTS = {
  4: "Deposits",
  5: "Withdrawals",
  7: "State check",
  8: "Fee change",
  9: "Restore",
  10: "Conditions",
  11: "Key locks",
  12: "DLEQ proofs",
  14: "Hash locks",
  15: "Multi-path",
  17: "WebSockets",
  19: "Cached answers",
  20: "Signed quotes",
  21: "Login",
  22: "Blind login",
};
const CIRCLES = { you: "You", followed: "You follow them", followed_by_followed: "Followed by someone you follow" };
const BINDINGS = { bound: ["Bound", "info"], not_bound: ["Third party"], unknown: ["Unknown", "warn"] };

const person = (hex, name) => h("span", name && [h("strong", theirs(name)), " "], key(hex));
const stars = (rating) =>
  h("span.stars", { role: "img", "aria-label": `${rating} of 5` }, "★".repeat(rating).padEnd(5, "☆"));

export function askToTrust(mint, after = () => {}) {
  const text = [
    h("strong", mint),
    " will hold the money that you keep there. It can lose it or keep it, and nobody can force it to pay. Keep only what you can afford to lose.",
  ];
  confirm("Trust this mint?", text, "Trust it", () =>
    post("/wallet/trust", { mint })
      .then(after)
      .then(() => toast("The mint is trusted.")),
  );
}

function review(id, reload) {
  dialog("Review this mint", ({ close }) => {
    const publish = async ({ rating, text }) => {
      await post(`/mints/${encodeURIComponent(id)}/review`, { rating: Number(rating), text });
      close();
      reload();
      toast("Your review is published.");
    };
    const ratings = [1, 2, 3, 4, 5].map((value) =>
      choice("radio", { name: "rating", value, required: true }, `${value} ★`),
    );
    return form(
      "Publish",
      publish,
      h("fieldset", h("legend.label", "Rating"), h(".toggles", ratings)),
      field(
        "Your experience",
        area("text", { rows: 4, spellcheck: "true" }),
        "It is public under this wallet’s key, and replaces your earlier review.",
      ),
    );
  });
}

function opinion(one) {
  const role =
    one.is_operator && (one.rating && !one.counts ? "The operator; not counted" : "Said to be a contact of the mint");
  return h(
    ".row.block",
    h(
      "p.byline",
      one.rating && stars(one.rating),
      person(one.author, one.author_name),
      one.circle && badge(CIRCLES[one.circle], "info"),
      role && badge(role, "warn"),
      h("span.hint", day(one.created_at)),
    ),
    one.text.trim() && h("p.prose", theirs(one.text.trim())),
  );
}

function binding(mint) {
  const lister = (one) =>
    h(
      ".row.block",
      h(
        "p.byline",
        person(one.signer, one.signer_name),
        one.binding && badge(...BINDINGS[one.binding.verdict]),
        h("span.hint", day(one.created_at)),
      ),
      one.invites.map((invite) => h("code", invite)),
    );
  const isUnknown = mint.listed_by.some((one) => one.binding?.verdict === "unknown");
  const proves =
    mint.kind === "fedimint"
      ? "A federation cannot be asked whose it is, so nothing ties these listings to its guardians."
      : mint.operator
        ? [
            "The key ",
            key(mint.operator),
            " announced this address, and the mint there names that key. So whoever holds the key speaks for the mint.",
          ]
        : mint.listed_by.length === 0
          ? "Nobody has announced it, so no key is known to speak for it."
          : isUnknown
            ? "The mint has not answered in the last day, so it is not known whether it names any of these keys."
            : "The mint names no key that announced it. That is usual, as most mints are listed by other people.";
  return card(
    "Who lists it",
    h("p", proves),
    h(
      "p.hint",
      "A binding does not prove that a mint is honest, solvent or the first to use its name. An impostor can bind its own address.",
    ),
    mint.listed_by.length > 0 && rows(mint.listed_by.slice(0, 20), lister),
  );
}

function terms({ info, holds_escrow, network }) {
  if (!info) return null;
  return card(
    "What it offers",
    facts({
      Fee: info.fee_ppk != null && fee(info.fee_ppk),
      Units: theirs(info.units.join(", ")),
      Network: theirs(network),
      Escrow: holds_escrow ? "Can hold one" : "Cannot hold one",
      Software: theirs(info.version),
    }),
    h("h3", "NUTs"),
    h(
      ".badges",
      info.nuts.map((nut) => badge([h("strong", nut), NUTS[nut] && ` ${NUTS[nut]}`])),
    ),
  );
}

function body(mint) {
  const isProbed = mint.probes.length > 0;
  return [
    mint.status === "offline" &&
      note(
        "bad",
        "It did not answer on ",
        time(mint.checked_at),
        " (",
        theirs(mint.problem),
        ").",
        mint.failures > 1 && ` That makes ${mint.failures} probes in a row.`,
      ),
    mint.is_missing_from_its_urls && note("warn", "The mint lists its own addresses, and this is not one of them."),
    mint.info?.motd && note("info", "The mint’s notice: ", theirs(mint.info.motd)),
    h(
      ".stats",
      stat("Score", mint.score.toFixed(2), "Each mint starts at 3.50"),
      stat(
        "Rating",
        mint.rating?.toFixed(1) ?? "–",
        dotted(
          counted(mint.reviews, "review"),
          mint.ratings_from_circles > 0 && `${mint.ratings_from_circles} from your circles`,
        ),
      ),
      stat(
        "Uptime",
        mint.uptime == null ? "–" : percent(mint.uptime),
        `${counted(mint.probes.length, "probe")} in 30 days`,
      ),
      stat("Latency", mint.latency_ms == null ? "–" : `${mint.latency_ms} ms`, "The mean, from this server"),
    ),
    h(
      ".split",
      h(
        ".stack",
        mint.kind === "cashu" &&
          card(
            "Uptime and latency",
            isProbed ? probeChart(mint.probes) : empty("Not probed yet", "Each probe will add a bar here."),
          ),
        card(
          "Reviews",
          mint.opinions.length > 0
            ? rows(mint.opinions, opinion)
            : empty("No reviews yet", "Nobody has said how it went."),
        ),
      ),
      h(
        ".stack",
        mint.description && card("About", h("p.prose", theirs(mint.description))),
        terms(mint),
        binding(mint),
      ),
    ),
  ];
}

export function mintPage({ id, session, signal }) {
  const detail = source(`/mints/${id}`, ["directory"], signal);
  const trust = (mint) => {
    const trusted = source("/wallet/mints", ["wallet"], signal);
    const button = (isTrusted) =>
      isTrusted
        ? link("#/wallet", "✓ Trusted: open the wallet")
        : action("Trust this mint", () => askToTrust(mint, trusted.reload), "primary");
    return trusted.view(button, ({ mints }) => mints.some((one) => one.mint === mint));
  };
  const top = ({ id, name, kind }) =>
    heading(
      titleOf({ id, name, kind }),
      h("code", id),
      session.signed_in && [kind === "cashu" && trust(id), action("Write a review", () => review(id, detail.reload))],
    );
  return [
    back("#/mints", "All mints"),
    detail.view(top, ({ id, name, kind }) => ({ id, name, kind })),
    detail.view((mint) => [h(".badges", marks(mint)), body(mint)]),
  ];
}
