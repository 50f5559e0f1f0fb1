// The server's stream of events. It is read with `fetch`, as `EventSource` cannot send the session's token.

import { events } from "./api.js";
import { authorization } from "./session.js";

const RETRY_MS = 3000;

/** @typedef {"open" | "lost" | "refused"} Connection */

/**
 * Passes the events at `path` on to `events`. A browser has few connections to one server, so a hidden tab gives its own up.
 * @param {string} path
 * @param {(state: Connection) => void} onChange
 */
export function listen(path, onChange) {
  let stop = new AbortController();
  const connect = () => {
    stop.abort();
    stop = new AbortController();
    if (!document.hidden) follow(path, onChange, stop.signal);
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

/**
 * Reconnects until `signal` ends it, or the server no longer knows the session.
 * @param {string} path
 * @param {(state: Connection) => void} onChange
 * @param {AbortSignal} signal
 */
async function follow(path, onChange, signal) {
  while (!signal.aborted) {
    try {
      const response = await fetch(`/api/v1${path}`, { headers: authorization(), signal });
      if (response.status === 401) return onChange("refused");
      if (response.ok && response.body) {
        onChange("open");
        await announce(response.body);
      }
    } catch {
      // A broken connection is handled like a closed one, below.
    }
    if (signal.aborted) return;
    onChange("lost");
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

/**
 * The pages read anew whatever an event is about, so only the events' names are needed.
 * @param {ReadableStream<BufferSource>} body
 */
async function announce(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event: ")) events.dispatchEvent(new Event(line.slice("event: ".length)));
    }
  }
}
