// Calls to the server, and its stream of events.

export const events = new EventTarget();

export class Failure extends Error {
  constructor({ code, message }, isFinal) {
    super(message);
    Object.assign(this, { code, isFinal });
  }
}

async function call(path, options) {
  const unreachable = () => {
    throw new Failure({ code: "offline", message: "the server does not answer. Is “earnest serve” running?" }, false);
  };
  const response = await fetch(`/api/v1${path}`, options).catch(unreachable);
  const answer = await response.json().catch(unreachable);
  if (!response.ok) throw new Failure(answer.error, response.status < 500);
  return answer;
}

export const get = (path) => call(path);

export function post(path, body = {}, headers = {}) {
  if (body instanceof FormData) return call(path, { method: "POST", body });
  const json = { "content-type": "application/json", ...headers };
  return call(path, { method: "POST", body: JSON.stringify(body), headers: json });
}

/** The keys of spends whose outcome is unknown. Trying one again must not spend twice. */
const unsettled = new Map();

export async function spend(path, body) {
  const attempt = path + JSON.stringify(body);
  if (!unsettled.has(attempt)) unsettled.set(attempt, crypto.randomUUID());
  try {
    const answer = await post(path, body, { "idempotency-key": unsettled.get(attempt) });
    unsettled.delete(attempt);
    return answer;
  } catch (failure) {
    if (failure.isFinal) unsettled.delete(attempt);
    throw failure;
  }
}

/** A browser has few connections to one server, so a hidden tab gives its own up. */
export function listen(path, onChange) {
  let stream;
  const connect = () => {
    stream?.close();
    if (document.hidden) return;
    stream = new EventSource(`/api/v1${path}`);
    stream.onopen = () => onChange("open");
    stream.onerror = () => onChange(stream.readyState === EventSource.CLOSED ? "refused" : "lost");
    for (const name of ["ready", "directory", "operation", "wallet", "bounty"]) {
      stream.addEventListener(name, () => events.dispatchEvent(new Event(name)));
    }
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}
