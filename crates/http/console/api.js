// Calls the computer. The token travels in a header, which no other site can make a browser send.

const TOKEN = "postroad-token";
const PATIENCE_MILLISECONDS = 30_000;

export class Problem extends Error {
  /** @param {string} code @param {string} detail */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

export const session = {
  token: () => localStorage.getItem(TOKEN),
  /** @param {string} token */
  begin: (token) => localStorage.setItem(TOKEN, token),
  end: () => localStorage.removeItem(TOKEN),
};

/**
 * A template tag that percent-encodes what is put into it.
 * @param {TemplateStringsArray} fixed
 * @param {string[]} values
 */
export function url(fixed, ...values) {
  return String.raw(fixed, ...values.map(encodeURIComponent));
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(method, path, body, token = session.token()) {
  const looks = method === "GET";
  let response;
  try {
    response = await fetch(path, {
      method,
      headers: { authorization: `Bearer ${token}` },
      body: body && JSON.stringify(body),
      signal: looks ? AbortSignal.timeout(PATIENCE_MILLISECONDS) : null,
    });
  } catch {
    const outcome = looks ? "" : ", so this may or may not have been done";
    throw new Problem("unanswered", `the computer does not answer${outcome}`);
  }
  const revive = path.includes("/messages?") ? exactly : undefined;
  const answer = await response.text().then((json) => JSON.parse(json, revive)).catch(() => null);
  if (response.ok) return answer;
  throw new Problem(answer?.error ?? "other", answer?.detail ?? `status ${response.status}`);
}

/**
 * A header may be a whole number of 64 bits, which a `number` would round.
 * @type {(key: string, value: unknown, context?: { source?: string }) => unknown}
 */
function exactly(_, value, { source = "" } = {}) {
  return typeof value === "number" && /^-?\d{16,}$/.test(source) ? BigInt(source) : value;
}

/** @type {<T>(path: string) => Promise<T>} */
export const get = (path) => call("GET", path);

/**
 * Catches only the refusal of a computer whose version does not know the request.
 * @param {unknown} error
 */
export function ifUnknown(error) {
  if (error instanceof Problem && error.code === "unsupported_operation") return null;
  throw error;
}

/** Catches only a lack of rights. @param {unknown} error */
export function ifDenied(error) {
  if (error instanceof Problem && error.code === "access_denied") return error;
  throw error;
}
