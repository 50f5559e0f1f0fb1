// The session's token. It is kept in this origin's storage, which no other port of the host can read or is sent.

const KEY = "session";

/** @returns {Record<string, string>} The header that a call needs, or none if this browser is not signed in. */
export function authorization() {
  const token = localStorage.getItem(KEY);
  return token ? { authorization: `Bearer ${token}` } : {};
}

/** @param {string} token */
export const keepToken = (token) => localStorage.setItem(KEY, token);

/** Forgets the token, and the drafts of whoever was signed in. */
export function forgetToken() {
  localStorage.removeItem(KEY);
  sessionStorage.clear();
}

/** @param {() => void} react Called when another tab signs in or out. */
export function onSessionChange(react) {
  addEventListener("storage", (event) => event.key === KEY && react());
}

/** @returns {boolean} Whether the address is a link that `earnest serve` printed. */
export const isSignInLink = () => /^#token=[\w-]+$/.test(location.hash);

/** @returns {string} The link's token, which is taken out of the address bar and the tab's history. */
export function takeLinkToken() {
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", "/#/wallet");
  return token;
}
