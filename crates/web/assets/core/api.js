// Calls to the server.

/** @import { Error as ServerError } from "#api" */

import { authorization } from "./session.js";

/** The server's events, by their names. */
export const events = new EventTarget();

/** Why something was not done, in words for the user. */
export class Failure extends Error {
  /**
   * @param {Partial<Omit<ServerError, "code">> & { message: string, code?: string }} error
   *   Its `field` is the name of the form's field that is at fault.
   * @param {boolean} [isFinal] Whether the same call would fail again.
   */
  constructor({ code = "usage", message, field, operation }, isFinal = true) {
    super(message);
    this.code = code;
    this.field = field;
    this.operation = operation;
    this.isFinal = isFinal;
  }

  /**
   * @param {unknown} thrown
   * @returns {Failure}
   */
  static of(thrown) {
    if (thrown instanceof Failure) return thrown;
    return new Failure({ message: thrown instanceof Error ? thrown.message : String(thrown) });
  }
}

export const SIGNED_OUT = {
  code: "unauthorized",
  message: "this browser is not signed in any more. Open the link that “earnest serve” printed at its last start",
};

/** @returns {never} */
function unreachable() {
  throw new Failure({ code: "offline", message: "the server does not answer. Is “earnest serve” running?" }, false);
}

/**
 * Sends a request with the session's token, and throws the server's failure if it gives one.
 * @param {string} href
 * @param {RequestInit} [options]
 */
async function send(href, options = {}) {
  const headers = { ...authorization(), ...options.headers };
  const response = await fetch(href, { ...options, headers }).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401) throw new Failure(SIGNED_OUT);
  const answer = await response.json().catch(unreachable);
  throw new Failure(answer.error, response.status < 500);
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
async function call(path, options) {
  const response = await send(`/api/v1${path}`, options);
  return response.json().catch(unreachable);
}

/**
 * Fetches a file, which an element's `src` or `href` could not do with the token.
 * @param {string} href
 * @returns {Promise<string>} A `blob:` URL, which the caller revokes.
 */
export async function fileUrl(href) {
  const response = await send(href);
  return URL.createObjectURL(await response.blob().catch(unreachable));
}

/** @param {string} path */
export const get = (path) => call(path);

/**
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 */
export function post(path, body = {}, headers = {}) {
  if (body instanceof FormData) return call(path, { method: "POST", body, headers });
  const json = { "content-type": "application/json", ...headers };
  return call(path, { method: "POST", body: JSON.stringify(body), headers: json });
}
