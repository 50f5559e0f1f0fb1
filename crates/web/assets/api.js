// Calls to the server.

import { authorization } from "./session.js";

/** The server's events, by their names. */
export const events = new EventTarget();

export class Failure extends Error {
  constructor({ code, message }, isFinal) {
    super(message);
    Object.assign(this, { code, isFinal });
  }
}

/** @returns {never} */
function unreachable() {
  throw new Failure({ code: "offline", message: "the server does not answer. Is “earnest serve” running?" }, false);
}

/**
 * Sends a request with the session's token, and throws the server's failure if it gives one.
 * @param {string} href
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
async function send(href, options = {}) {
  const headers = { ...authorization(), ...options.headers };
  const response = await fetch(href, { ...options, headers }).catch(unreachable);
  if (response.ok) return response;
  const answer = await response.json().catch(unreachable);
  throw new Failure(answer.error, response.status < 500);
}

async function call(path, options) {
  const response = await send(`/api/v1${path}`, options);
  return response.json().catch(unreachable);
}

/**
 * Fetches a file of some evidence, which an element's `src` or `href` could not do with the token.
 * @param {string} href
 * @returns {Promise<string>} A `blob:` URL, which the caller revokes.
 */
export async function fileUrl(href) {
  const response = await send(href);
  return URL.createObjectURL(await response.blob().catch(unreachable));
}

export const get = (path) => call(path);

export function post(path, body = {}, headers = {}) {
  if (body instanceof FormData) return call(path, { method: "POST", body });
  const json = { "content-type": "application/json", ...headers };
  return call(path, { method: "POST", body: JSON.stringify(body), headers: json });
}

/** For one form. Submitting the same again after an unknown outcome does not spend twice. */
export function spender(path) {
  let [key, unsettled] = [];
  return async (body) => {
    if (unsettled !== JSON.stringify(body)) [key, unsettled] = [crypto.randomUUID(), JSON.stringify(body)];
    try {
      const answer = await post(path, body, { "idempotency-key": key });
      unsettled = null;
      return answer;
    } catch (failure) {
      if (failure.isFinal) unsettled = null;
      else failure.message = `it may have gone through, and pressing the button again will not repeat it (${failure.message})`;
      throw failure;
    }
  };
}
