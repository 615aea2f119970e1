// Numbers, times and names, as people read them.

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${bytes} B`;
}

/** @param {number | null} seconds */
export function age(seconds) {
  if (seconds === null) return "";
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${Math.floor(seconds)} s`;
}

/** A time that may be short. @param {number} seconds */
export function span(seconds) {
  if (seconds >= 60) return age(seconds);
  return seconds >= 1 ? `${seconds.toFixed(1)} s` : `${(seconds * 1000).toFixed(1)} ms`;
}

/** In the browser's time zone. @param {string} moment */
export function time(moment, precise = false) {
  const date = new Date(moment);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toISOString().replace("T", " ").slice(0, precise ? 23 : 19);
}

/** @param {string} text */
export const sentence = (text) => text.replace(/^[a-z]+(?= )/, capital).replace(/[^.?]$/, "$&.");

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {Record<string, string>} */
const SYSTEM_QUEUES = {
  journal: "Computer journal",
  deadletter: "Dead letters",
  deadxact: "Transactional dead letters",
};

/** The subqueue in which messages wait until they are due. */
export const SCHEDULED = "scheduled$";

/**
 * Takes a path name like `hq\private$\orders;poison` apart.
 * @param {string} path
 */
export function parsePath(path) {
  const [queue, part = ""] = path.split(";");
  const steps = queue.split("\\");
  const system = steps[1]?.toLowerCase() === "system$";
  const name = steps.at(-1) ?? queue;
  const scheduled = part.toLowerCase() === SCHEDULED;
  const words = scheduled ? ", scheduled" : part.toLowerCase() === "journal" && " journal";
  const suffix = words || part && `;${part}`;
  const title = system ? SYSTEM_QUEUES[part.toLowerCase()] ?? path : name + suffix;
  return { queue, part, system, scheduled, computer: steps[0], title };
}

/** @param {string} base64 */
export const byteLength = (base64) => Math.floor(base64.replace(/=+$/, "").length * 3 / 4);

/**
 * Up to `limit` bytes, sixteen to a line, with their characters beside them.
 * @param {string} base64
 * @param {number} limit
 */
export function hexDump(base64, limit) {
  const bytes = atob(base64.slice(0, Math.ceil(limit / 3) * 4)).slice(0, limit);
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = bytes.slice(at, at + 16);
    const hex = [...line].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
    const offset = at.toString(16).padStart(4, "0");
    lines.push(`${offset}  ${hex.padEnd(47)}  ${line.replace(/[^ -~]/g, ".")}`);
  }
  return lines.join("\n");
}
