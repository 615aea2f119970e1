// Everything that changes something.

/** @import { Message, Outgoing, Queue, Warning } from "./types.d.ts" */
import { call, url } from "./api.js";
import { h } from "./dom.js";
import { count, counted, parsePath } from "./format.js";
import { ask, choice, done, explain, field } from "./parts.js";

const IN_DOUBT = "Include messages in doubt, which may then be delivered twice";

/** @param {string} computer */
export function createQueue(computer) {
  const content = [
    field("Name", "name", { required: true, pattern: String.raw`[^\\\/;,]+` }),
    field("Label", "label"),
    choice("Transactional: exactly once, in order", "transactional"),
    choice("Keep received messages in a journal", "journal"),
    choice("Public: list it in the directory", "listed"),
  ];
  ask({ title: `New queue on ${computer}`, verb: "Create" }, content, async (answers) => {
    const path = `${computer}\\${answers.listed ? "" : "private$\\"}${answers.name.trim()}`;
    const { label, transactional, journal } = answers;
    const properties = { label, transactional: !!transactional, journal: !!journal };
    await call("PUT", url`v1/queues/${path}`, properties);
    done(`created ${path}`);
  });
}

/** @param {Queue} queue */
export function sendTest({ path, transactional }) {
  const content = [
    field("Label", "label", { value: "test" }),
    h("label.field", {}, "Body", h("textarea", { name: "text", rows: 5 })),
    choice("Trace its path", "trace", true),
  ];
  ask({ title: `Send a test message to ${path}`, verb: "Send" }, content, async (answers) => {
    const draft = { label: answers.label, text: answers.text, trace: !!answers.trace };
    const route = url`v1/queues/${path}/messages?transactional=${String(transactional)}`;
    /** @type {{ id: string, warnings: Warning[] }} */
    const sent = await call("POST", route, draft);
    done(
      "sent the message",
      sent.warnings,
      h("a", { href: url`#/message/${sent.id}` }, "Follow it"),
    );
  });
}

/** @type {(title: string, what: string, route: string) => void} */
function purge(title, what, route) {
  const content = h(
    "p",
    {},
    `This discards ${what}, and any that come meanwhile. It cannot be undone.`,
  );
  ask({ title, verb: "Purge", destroys: true }, content, async () => {
    /** @type {{ purged: number }} */
    const { purged } = await call("POST", route);
    done(`purged ${counted(purged, "message")}`);
  });
}

/** @param {Queue} queue */
export function purgeQueue({ path, messages }) {
  purge(`Purge ${path}?`, counted(messages, "message"), url`v1/queues/${path}/purge`);
}

/** @param {Queue} queue */
export function deleteQueue({ path, messages, subqueues, journal_messages }) {
  const held = counted(subqueues.reduce((sum, part) => sum + part.messages, messages), "message");
  const text = `This discards the queue, its ${held} and the ${
    count(journal_messages)
  } in its journal.`;
  const content = h("p", {}, `${text} It cannot be undone.`);
  ask({ title: `Delete ${path}?`, verb: "Delete", destroys: true }, content, async () => {
    await call("DELETE", url`v1/queues/${path}`);
    location.hash = url`#/computer/${parsePath(path).computer}`;
    done(`deleted ${path}`);
  });
}

/** @type {(queue: Queue, message: Message) => void} */
export function move({ path }, { lookup_id }) {
  const { queue, part } = parsePath(path);
  const content = part
    ? field("Subqueue, or nothing for the queue itself", "subqueue")
    : field("Subqueue", "subqueue", { value: "poison", required: true });
  ask({ title: "Move the message", verb: "Move" }, content, async ({ subqueue }) => {
    const to = subqueue.trim() ? `${queue};${subqueue.trim()}` : queue;
    await call("POST", url`v1/queues/${path}/move`, { lookup_id, to });
    done(`moved the message to ${to}`);
  });
}

/** Requeues one message, or all without one. @param {Queue} queue @param {Message} [message] */
export function requeue({ path, messages }, message) {
  const title = message ? "Send the message again?" : `Send ${counted(messages, "message")} again?`;
  const content = [
    h("p", {}, "A requeued message leaves this queue and is sent with a new id."),
    field("Destination, if not the original", "to", { placeholder: message?.destination ?? "" }),
    (!message || message.in_doubt) && choice(IN_DOUBT, "doubtful"),
  ];
  ask({ title, verb: "Requeue" }, content, async ({ to, doubtful }) => {
    const which = message ? { lookup_id: message.lookup_id } : { all: true };
    const request = { ...which, to: to.trim() || null, include_in_doubt: !!doubtful };
    /** @type {{ requeued: number, in_doubt: number, warnings: Warning[] }} */
    const result = await call("POST", url`v1/queues/${path}/requeue`, request);
    done(
      `requeued ${counted(result.requeued, "message")}${left(result.in_doubt)}`,
      result.warnings,
    );
  });
}

/** @param {number} inDoubt */
const left = (inDoubt) => inDoubt ? `, and left ${count(inDoubt)} in doubt` : "";

/** @type {(computer: string, outgoing: Outgoing, action: string) => string} */
const outgoingRoute = (computer, { destination }, action) =>
  url`v1/outgoing/${destination}/${action}?computer=${computer}`;

/** @type {(computer: string, outgoing: Outgoing, action: "pause" | "resume") => void} */
export function steer(computer, outgoing, action) {
  call("POST", outgoingRoute(computer, outgoing, action)).then(
    () => done(`${action}d the outgoing queue for ${outgoing.destination}`),
    (error) => done(`could not ${action} it: ${explain(error)}`),
  );
}

/** @type {(computer: string, outgoing: Outgoing) => void} */
export function purgeOutgoing(computer, outgoing) {
  const what = `${counted(outgoing.unsent + outgoing.unacknowledged, "message")} on ${computer}`;
  purge(
    `Purge what waits for ${outgoing.destination}?`,
    what,
    outgoingRoute(computer, outgoing, "purge"),
  );
}

/** @type {(computer: string, outgoing: Outgoing) => void} */
export function redirect(computer, outgoing) {
  const title = `Redirect what waits for ${outgoing.destination}`;
  const content = [
    field("New destination", "to", { required: true, placeholder: "orders@hq" }),
    choice(IN_DOUBT, "doubtful"),
  ];
  ask({ title, verb: "Redirect" }, content, async ({ to, doubtful }) => {
    const request = { to, include_in_doubt: !!doubtful };
    /** @type {{ redirected: number, in_doubt: number, from_elsewhere: number }} */
    const result = await call("POST", outgoingRoute(computer, outgoing, "redirect"), request);
    const others = result.from_elsewhere
      ? `; ${count(result.from_elsewhere)} can be redirected only by their source`
      : "";
    done(`redirected ${counted(result.redirected, "message")}${left(result.in_doubt)}${others}`);
  });
}
