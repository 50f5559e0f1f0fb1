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
