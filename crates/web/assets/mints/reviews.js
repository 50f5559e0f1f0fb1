// What people say of a mint, and the form for one's own review.

/** @import { Circle, Detail, Opinion, Session } from "#api" */

import { post } from "../core/api.js";
import { dialog } from "../core/dialogs.js";
import { h } from "../core/dom.js";
import { discardDraft, drafted } from "../core/drafts.js";
import { day, number, theirs } from "../core/format.js";
import { area, choice, field, form } from "../core/forms.js";
import { badge, card, empty, rows } from "../core/parts.js";
import { toast } from "../core/toast.js";
import { person } from "./listers.js";

/** @type {Record<Circle, string>} */
const OWN_CIRCLES = { you: "You", followed: "You follow them", followed_by_followed: "Followed by someone you follow" };
/** @type {Record<Circle, string>} In a public directory, the circles are those of whoever runs it. */
const HOSTS_CIRCLES = {
  you: "This directory’s host",
  followed: "Followed by the host",
  followed_by_followed: "Followed by someone the host follows",
};

/** @param {number} rating */
const stars = (rating) =>
  h("span.stars", { role: "img", "aria-label": `${rating} of 5` }, "★".repeat(rating).padEnd(5, "☆"));

/**
 * @param {Opinion} one
 * @param {Record<Circle, string>} circles
 */
function opinion(one, circles) {
  const nearness = one.is_own ? "Your review" : one.circle && circles[one.circle];
  const role = one.rating && !one.counts ? "The operator; not counted" : "Said to be a contact of the mint";
  return h(
    ".row.block",
    h(
      "p.byline",
      one.rating && stars(one.rating),
      person(one.author, one.author_name),
      nearness && badge(nearness, "info"),
      one.is_operator && badge(role, "warn"),
      h("span.hint", day(one.created_at)),
    ),
    one.text.trim() && h("p.prose", theirs(one.text.trim())),
  );
}

/**
 * @param {Detail} mint
 * @param {Session} session
 */
export function reviewsCard({ opinions, reviews }, session) {
  if (opinions.length === 0) return card("Reviews", empty("No reviews yet", "Nobody has said how it went."));
  const circles = session.signed_in ? OWN_CIRCLES : HOSTS_CIRCLES;
  return card(
    "Reviews",
    opinions.length < reviews && h("p.hint", `Only ${number(opinions.length)} of the ${number(reviews)} are shown.`),
    rows(opinions, (one) => opinion(one, circles)),
  );
}

/**
 * @param {string} id The mint's.
 * @param {Pick<Opinion, "rating" | "text"> | undefined} earlier The review that this one replaces.
 * @param {() => unknown} after
 */
export function writeReview(id, earlier, after) {
  const draft = `review of ${id}`;
  dialog("Review this mint", ({ close }) => {
    /** @param {Record<string, string>} fields */
    const publish = async ({ rating, text }) => {
      await post(`/mints/${encodeURIComponent(id)}/review`, { rating: Number(rating), text });
      discardDraft(draft);
      close();
      after();
      toast("Your review is published.");
    };
    const ratings = [1, 2, 3, 4, 5].map((value) =>
      choice("radio", { name: "rating", value, required: true, checked: value === earlier?.rating }, `${value} ★`),
    );
    const text = area("text", { rows: 4, spellcheck: "true" });
    text.value = earlier?.text ?? "";
    const hint = `It is public under this wallet’s key${earlier ? ", and replaces your earlier review" : ""}.`;
    const rating = h("fieldset", h("legend.label", "Rating"), h(".ratings", ratings));
    return drafted(draft, form("Publish", publish, rating, field("Your experience", text, hint)));
  });
}
