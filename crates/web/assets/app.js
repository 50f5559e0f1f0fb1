// Finds the page for the address, and keeps the header current.

/** @import { Page } from "./core/parts.js" */
/** @import { Session } from "#api" */

import { askPage } from "./bounties/ask.js";
import { bountiesPage } from "./bounties/bounties.js";
import { bountyPage } from "./bounties/bounty.js";
import { oraclesPage } from "./bounties/oracles.js";
import { Failure, get, post } from "./core/api.js";
import { fill, fixed, h, svg } from "./core/dom.js";
import { action } from "./core/forms.js";
import { card, empty, heading, link, problem } from "./core/parts.js";
import { turnPage } from "./core/scroll.js";
import { forgetToken, isSignInLink, keepToken, onSessionChange, takeLinkToken } from "./core/session.js";
import { listen } from "./core/stream.js";
import { clearToast } from "./core/toast.js";
import { mintPage } from "./mints/mint.js";
import { mintsPage } from "./mints/mints.js";
import { xrayPage } from "./mints/xray.js";
import { newSurveyPage } from "./surveys/new_survey.js";
import { surveyPage } from "./surveys/survey.js";
import { surveysPage } from "./surveys/surveys.js";
import { welcomePage } from "./wallet/first_run.js";
import { walletPage } from "./wallet/wallet.js";
import { earningsPage } from "./work/earnings.js";
import { jobsPage } from "./work/jobs.js";
import { workersPage } from "./work/workers.js";

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {boolean} [isOpen] Whether anyone may see it, signed in or not.
 * @property {(id: string) => Page} page
 * @property {string} [icon] The path of its tab's icon. Without one it has no tab.
 * @property {string} [under] The section whose tab stands for it.
 */

/** @type {Record<string, Section>} */
const SECTIONS = {
  wallet: { title: "Wallet", page: () => walletPage, icon: "M4 7h16v12H4zM4 7l12-3v3m0 6h1" },
  surveys: {
    title: "Surveys",
    page: (id) => (id === "new" ? newSurveyPage : id ? surveyPage : surveysPage),
    icon: "M4 5h16v14H4zm0 5h16M4 14.5h16M10 5v14",
  },
  bounties: {
    title: "Bounties",
    page: (id) => (id === "new" ? askPage : id ? bountyPage : bountiesPage),
    icon: "M6 21V4m0 1h13l-3 4 3 4H6",
  },
  oracles: { title: "Oracles", page: () => oraclesPage, under: "bounties" },
  jobs: { title: "Jobs", page: () => jobsPage, icon: "M3 8h4l2-3h6l2 3h4v11H3zm9 2a3 3 0 100 6 3 3 0 000-6" },
  earnings: { title: "Your earnings", page: () => earningsPage, under: "jobs" },
  workers: { title: "Workers online", page: () => workersPage, under: "jobs" },
  mints: {
    title: "Mints",
    isOpen: true,
    page: (id) => (id ? mintPage : mintsPage),
    icon: "M3 9l9-5 9 5M5 11v6m7-6v6m7-6v6M3 20h18",
  },
  xray: { title: "X-ray", isOpen: true, page: () => xrayPage, icon: "M3 12h4l3-7 4 14 3-7h4" },
};

const main = fixed("main");
const connection = fixed("#connection");
let leaving = new AbortController();

const signInPage = () => [
  heading("Not signed in"),
  card(
    null,
    empty(
      "Open the link that “earnest serve” printed",
      "Only that link lets a browser use this wallet, and it is new at each start.",
    ),
  ),
];

const missingPage = () => [
  heading("Not found"),
  card(null, empty("There is no such page", "The address may be mistyped.", link("#/mints", "See the mints"))),
];

/**
 * @param {string} name
 * @param {Section} section
 * @param {boolean} isCurrent
 */
function tab(name, { title, icon }, isCurrent) {
  const drawing = svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon }));
  return icon && h("a", { href: `#/${name}`, "aria-current": isCurrent && "page" }, drawing, title);
}

/**
 * @param {Section | undefined} section
 * @param {string} id
 * @param {Session} session
 * @returns {Page}
 */
function pageFor(section, id, session) {
  if (session.needs_wallet) return welcomePage;
  if (!section) return missingPage;
  return section.isOpen || session.signed_in ? section.page(id) : signInPage;
}

/** @param {Session} session */
function show(session) {
  const [path, query] = location.hash.slice(2).split("?");
  const [name = "", id = ""] = path.split("/");
  const current = name || (session.signed_in ? "wallet" : "mints");
  const offered = new Map(Object.entries(SECTIONS).filter(([, section]) => section.isOpen || session.has_wallet));
  if (session.needs_wallet) offered.clear();
  const section = offered.get(current);
  fill(
    fixed("nav"),
    [...offered].map(([name, other]) => tab(name, other, name === (section?.under ?? current))),
  );

  const page = pageFor(section, id, session);
  leaving.abort();
  leaving = new AbortController();
  fill(main, page({ id, query: new URLSearchParams(query), session, signal: leaving.signal }));
  document.title = `${section?.title ?? (session.needs_wallet ? "Welcome" : "Not found")} · Earnest`;
}

/** Trades the link's token for a session. A link of an earlier run is refused, which changes nothing. */
async function signIn() {
  try {
    const { token } = await post("/sign-in", {}, { authorization: `Bearer ${takeLinkToken()}` });
    keepToken(token);
  } catch (failure) {
    if (!Failure.of(failure).isFinal) throw failure;
  }
}

/** The token is forgotten even if the server cannot be told. The reload drops all that the page holds. */
async function signOut() {
  try {
    await post("/sign-out");
  } finally {
    forgetToken();
    location.reload();
  }
}

async function start() {
  if (isSignInLink()) await signIn();
  /** @type {Session} */
  const session = await get("/session");
  if (session.signed_in) connection.after(action("Sign out", signOut, "sign-out"));
  onSessionChange(() => location.reload());
  const states = { open: "", lost: "Reconnecting…", refused: "Disconnected. Reload, or open the new link." };
  listen(session.signed_in ? "/events" : "/mints/events", (state) => fill(connection, states[state]));
  addEventListener("hashchange", (change) => {
    // A link that is pasted into an open tab changes only the fragment, and loads nothing.
    if (isSignInLink()) return location.reload();
    turnPage(change, () => show(session));
    clearToast();
    main.focus({ preventScroll: true });
  });
  show(session);
}

start().catch((failure) =>
  fill(
    main,
    heading("Earnest"),
    problem(failure, () => location.reload()),
  ),
);
