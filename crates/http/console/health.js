// Works out from a survey of the cluster who needs attention.

/** @import { Computer, Outgoing, Survey } from "./types.d.ts" */
import { counted, parsePath } from "./format.js";

/** Messages that are younger than this, and have a way to go, are merely in transit. */
const STUCK_SECONDS = 60;

/**
 * @typedef {object} Finding
 * @property {"bad" | "warn"} tone
 * @property {string} computer Where to look.
 * @property {string} what
 * @property {string} why
 * @property {number} [messages]
 * @property {number | null} [age]
 *
 * @typedef {object} Health
 * @property {Computer} computer
 * @property {"good" | "warn" | "bad"} tone
 * @property {string} state
 * @property {number} backlog What waits on it or for it.
 */

/** @param {Outgoing} queue */
export const backlog = (queue) => queue.unsent + queue.unacknowledged;

/** @param {Outgoing} queue */
const isStuck = (queue) =>
  backlog(queue) > 0 &&
  (["waiting", "paused"].includes(queue.state) || (queue.oldest_age_seconds ?? 0) > STUCK_SECONDS);

/** The name or the GUID of its computer, in lower case. @param {Outgoing} queue */
const targetOf = ({ destination }) =>
  parsePath(destination).computer.toLowerCase().replace(/^(private|machine)=/, "");

/** @param {Computer} computer */
const spellings = ({ name, id }) => [name.toLowerCase(), id];

/** @type {(surveys: Survey[]) => Health[]} */
export function health(surveys) {
  /** @type {Map<string, Outgoing[]>} */
  const byTarget = new Map();
  for (const queue of surveys.flatMap(({ outgoing }) => outgoing)) {
    const target = targetOf(queue);
    if (!byTarget.has(target)) byTarget.set(target, []);
    byTarget.get(target)?.push(queue);
  }
  const offline = new Set(
    surveys.flatMap(({ computer }) => computer.reachable ? [] : spellings(computer)),
  );
  return surveys.map(
    ({ computer, outgoing, problems, dead_letters, unanswered, replicas_down }) => {
      const inbound = spellings(computer).flatMap((target) => byTarget.get(target) ?? []);
      const waiting = [...outgoing, ...inbound].reduce((sum, queue) => sum + backlog(queue), 0);
      // What waits for an offline computer is that computer's trouble, not its router's.
      const own = outgoing.filter((queue) => !offline.has(targetOf(queue)));
      /** @type {(tone: Health["tone"], state: string) => Health} */
      const verdict = (tone, state) => ({ computer, tone, state, backlog: waiting });
      if (!computer.reachable) return verdict("bad", "offline");
      if (problems.length) return verdict("bad", "needs attention");
      if ([...own, ...inbound].some(isStuck)) return verdict("warn", "held up");
      if (replicas_down.length) {
        return verdict("warn", `${counted(replicas_down.length, "replica")} down`);
      }
      if (dead_letters) return verdict("warn", counted(dead_letters, "dead letter"));
      return unanswered ? verdict("warn", "no answer") : verdict("good", "up");
    },
  );
}

/** The gravest first, and among those the oldest. @type {(surveys: Survey[]) => Finding[]} */
export function findings(surveys) {
  /** @type {Finding[]} */
  const found = [];
  for (const { computer: { name: computer, reachable }, ...survey } of surveys) {
    if (!reachable) {
      found.push({ tone: "bad", computer, what: "Offline", why: "no route to it is up" });
    }
    if (survey.unanswered) {
      found.push({ tone: "warn", computer, what: "No answer", why: survey.unanswered });
    }
    for (const { message } of survey.problems) {
      found.push({ tone: "bad", computer, what: "Problem", why: message });
    }
    for (const { name, last_error } of survey.replicas_down) {
      const why = last_error ?? "it has not connected yet";
      found.push({ tone: "warn", computer, what: `Replica ${name} is down`, why });
    }
    for (const queue of survey.outgoing.filter(isStuck)) {
      const why = queue.state === "paused" ? "it is paused" : queue.last_error ?? "it moves slowly";
      const [what, age] = [`Waiting for ${queue.destination}`, queue.oldest_age_seconds];
      found.push({ tone: "warn", computer, what, why, messages: backlog(queue), age });
    }
    if (survey.dead_letters) {
      const why = "they were refused or expired";
      found.push({
        tone: "warn",
        computer,
        what: "Dead letters",
        why,
        messages: survey.dead_letters,
      });
    }
  }
  return found.sort((a, b) => a.tone.localeCompare(b.tone) || (b.age ?? 0) - (a.age ?? 0));
}
