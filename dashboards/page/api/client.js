// Calls the admin API with the caller's token, and turns its refusals into errors.

const TOKEN_KEY = "berth.token";
/** A read that takes longer than this counts as a lost connection. */
const READ_TIMEOUT_MS = 10_000;

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** No answer came from the server. */
export class Unreachable extends Error {
  constructor(message = "The server cannot be reached.") {
    super(message);
  }
}

/** The token of this tab. It fires `refused` when the server no longer takes it. */
class Credentials extends EventTarget {
  get token() {
    return sessionStorage.getItem(TOKEN_KEY);
  }

  /** @param {string} token */
  keep(token) {
    sessionStorage.setItem(TOKEN_KEY, token);
  }

  forget() {
    sessionStorage.removeItem(TOKEN_KEY);
  }
}

export const credentials = new Credentials();

/**
 * The error for an answer that is not a success.
 * @param {number} status
 * @param {string} body
 * @param {string | null} token The one that was sent.
 */
export function failure(status, body, token) {
  if (status === 401 && token === credentials.token) {
    credentials.dispatchEvent(new Event("refused"));
  }
  try {
    const { detail } = JSON.parse(body);
    if (typeof detail === "string") return new Refusal(status, detail);
  } catch {
    // Berth's own errors are JSON, so this one is a proxy's.
  }
  if (status >= 502 && status <= 504) return new Unreachable();
  return new Refusal(status, `The server answered with status ${status}.`);
}

/** @returns {never} */
export function unreachable() {
  throw new Unreachable();
}

/**
 * Gives the response if it is a success.
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} options
 */
export async function send(path, options, token = credentials.token) {
  const headers = { ...options.headers, authorization: `Bearer ${token}` };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(unreachable);
  if (response.ok) return response;
  throw failure(response.status, await response.text().catch(unreachable), token);
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function get(path, signal, token = credentials.token) {
  const timeout = AbortSignal.timeout(READ_TIMEOUT_MS);
  const options = { signal: signal ? AbortSignal.any([signal, timeout]) : timeout };
  return (await send(path, options, token)).json().catch(unreachable);
}

/**
 * `path` with those of the parameters that have a value.
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} parameters
 */
export function withQuery(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value || value === 0) query.set(name, String(value));
  }
  return query.size ? `${path}?${query}` : path;
}
