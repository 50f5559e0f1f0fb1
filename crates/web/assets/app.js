// Finds the page for the address, and keeps the header current.

import { get, post } from "./api.js";
import { askPage } from "./ask.js";
import { bountiesPage } from "./bounties.js";
import { bountyPage } from "./bounty.js";
import { fill, h, svg } from "./dom.js";
import { jobsPage } from "./jobs.js";
import { mintPage } from "./mint.js";
import { mintsPage } from "./mints.js";
import { action, card, empty, heading, link, problem } from "./parts.js";
import { forgetToken, isSignInLink, keepToken, onSessionChange, takeLinkToken } from "./session.js";
import { listen } from "./stream.js";
import { walletPage } from "./wallet.js";
import { xrayPage } from "./xray.js";

const SECTIONS = {
  mints: { title: "Mints", isOpen: true, page: (id) => (id ? mintPage : mintsPage), icon: "M3 9l9-5 9 5M5 11v6m7-6v6m7-6v6M3 20h18" },
  wallet: { title: "Wallet", page: () => walletPage, icon: "M4 7h16v12H4zM4 7l12-3v3m0 6h1" },
  bounties: {
    title: "Bounties",
    page: (id) => (id === "new" ? askPage : id ? bountyPage : bountiesPage),
    icon: "M6 21V4m0 1h13l-3 4 3 4H6",
  },
  jobs: { title: "Jobs", page: () => jobsPage, icon: "M3 8h4l2-3h6l2 3h4v11H3zm9 2a3 3 0 100 6 3 3 0 000-6" },
  xray: { title: "X-ray", isOpen: true, page: () => xrayPage, icon: "M3 12h4l3-7 4 14 3-7h4" },
};

const [main, nav, connection] = ["main", "nav", "#connection"].map((selector) => document.querySelector(selector));
let leaving = new AbortController();

const signInPage = () => [
  heading("Not signed in"),
  card(null, empty("Open the link that “earnest serve” printed", "Only that link lets a browser use this wallet, and it is new at each start.")),
];

const missingPage = () => [
  heading("Not found"),
  card(null, empty("There is no such page", "The address may be mistyped.", link("#/mints", "See the mints"))),
];

function show(session) {
  const [path, query] = location.hash.slice(2).split("?");
  const [name = "", id] = path.split("/");
  const current = name || (session.signed_in ? "wallet" : "mints");
  const offered = Object.entries(SECTIONS).filter(([, section]) => section.isOpen || session.has_wallet);
  const tab = ([name, { title, icon }]) =>
    h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })), title);
  fill(nav, offered.map(tab));

  const section = new Map(offered).get(current);
  const page = !section ? missingPage : section.isOpen || session.signed_in ? section.page(id) : signInPage;
  leaving.abort();
  leaving = new AbortController();
  fill(main, page({ id, query: new URLSearchParams(query), session, signal: leaving.signal }));
  document.title = `${section?.title ?? "Not found"} · Earnest`;
}

/** Trades the link's token for a session. A link of an earlier run is refused, which changes nothing. */
async function signIn() {
  try {
    const { token } = await post("/sign-in", {}, { authorization: `Bearer ${takeLinkToken()}` });
    keepToken(token);
  } catch (failure) {
    if (!failure.isFinal) throw failure;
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
  const session = await get("/session");
  if (session.signed_in) connection.after(action("Sign out", signOut, "sign-out"));
  onSessionChange(() => location.reload());
  const states = { open: "", lost: "Reconnecting…", refused: "Disconnected. Reload, or open the new link." };
  listen(session.signed_in ? "/events" : "/mints/events", (state) => fill(connection, states[state]));
  addEventListener("hashchange", () => {
    // A link that is pasted into an open tab changes only the fragment, and loads nothing.
    if (isSignInLink()) return location.reload();
    show(session);
    fill(document.getElementById("toast"));
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  show(session);
}

start().catch((failure) => fill(main, heading("Earnest"), problem(failure, () => location.reload())));
