// Everything that changes something.

/** @import { Message, Outgoing, Queue, Subscriber, Topic, Warning } from "./types.d.ts" */
import { call, url } from "./api.js";
import { h } from "./dom.js";
import { count, counted, parsePath, time } from "./format.js";
import { ask, choice, done, explain, field, menu, textArea } from "./parts.js";

const IN_DOUBT = "Include messages in doubt, which may then be delivered twice";
const NAME = { required: true, pattern: String.raw`[^\\\/;,]+` };
const ORDERINGS = {
  "": "Any message to any reader",
  group: "By group: one message of a group at a time",
  source: "By source: one message of a computer at a time",
};

/** @param {string} computer */
export function createQueue(computer) {
  const content = [
    field("Name", "name", NAME),
    field("Label", "label"),
    menu("Order among readers", "order", ORDERINGS),
    choice("Transactional: exactly once, in order", "transactional"),
    choice("Keep received messages in a journal", "journal"),
    choice("Public: list it in the directory", "listed"),
  ];
  ask({ title: `New queue on ${computer}`, verb: "Create" }, content, async (answers) => {
    const path = `${computer}\\${answers.listed ? "" : "private$\\"}${answers.name.trim()}`;
    const { label, transactional, journal } = answers;
    const properties = {
      label,
      transactional: !!transactional,
      journal: !!journal,
      ordered_by: answers.order || undefined,
    };
    await call("PUT", url`v1/queues/${path}`, properties);
    done(`created ${path}`);
  });
}

/** @param {string} computer */
export function createTopic(computer) {
  const content = [
    field("Name", "name", NAME),
    choice("Transactional: each subscriber exactly once, in order", "transactional"),
  ];
  ask({ title: `New topic on ${computer}`, verb: "Create" }, content, async (answers) => {
    const path = `${computer}\\private$\\${answers.name.trim()}`;
    await call("PUT", url`v1/topics/${path}`, { transactional: !!answers.transactional });
    done(`created ${path}`);
  });
}

/** @param {Topic} topic */
export function deleteTopic({ path, subscriber_count }) {
  const text = `This discards the topic and its ${counted(subscriber_count, "subscription")}.`;
  const content = h("p", {}, `${text} Copies on their way still arrive. It cannot be undone.`);
  ask({ title: `Delete ${path}?`, verb: "Delete", destroys: true }, content, async () => {
    await call("DELETE", url`v1/topics/${path}`);
    location.hash = url`#/computer/${parsePath(path).computer}`;
    done(`deleted ${path}`);
  });
}

/** @param {Topic} topic */
export function subscribe({ path }) {
  const content = [
    field("Queue", "queue", { required: true, placeholder: "prices@shop7" }),
    field("Label must fit", "label", { placeholder: "price list *" }),
    textArea("Headers must fit, one to a line", "headers", 2, "region=north*"),
    field("Discard copies once this many MiB wait", "quota", {
      type: "number",
      min: "0",
      step: "any",
    }),
    h(
      "p.muted",
      {},
      "A * stands for any text. If the queue subscribes already, these replace what it has.",
    ),
  ];
  ask({ title: `Subscribe a queue to ${path}`, verb: "Subscribe" }, content, async (answers) => {
    // The API would look for a bare name on the computer that serves this page.
    const queue = answers.queue.trim().replace(
      /^[^@\\/=:]+$/,
      (name) => `${name}@${parsePath(path).computer}`,
    );
    const subscription = {
      label: answers.label || null,
      headers: pairs(answers.headers),
      quota: answers.quota ? Math.round(Number(answers.quota) * 1024 ** 2) : null,
    };
    /** @type {{ warnings: Warning[] }} */
    const { warnings } = await call(
      "PUT",
      url`v1/topics/${path}/subscribers/${queue}`,
      subscription,
    );
    done(`subscribed ${queue}`, warnings);
  });
}

/** @type {(topic: Topic, subscriber: Subscriber) => void} */
export function unsubscribe({ path }, { queue }) {
  const content = h(
    "p",
    {},
    `It gets no later message of ${path}. Copies on their way still arrive.`,
  );
  ask(
    { title: `Unsubscribe ${queue}?`, verb: "Unsubscribe", destroys: true },
    content,
    async () => {
      await call("DELETE", url`v1/topics/${path}/subscribers/${queue}`);
      done(`unsubscribed ${queue}`);
    },
  );
}

/** Reads lines like `region=north`. @param {string} lines */
function pairs(lines) {
  /** @type {Map<string, string>} */
  const found = new Map();
  for (const line of lines.split(/\r?\n/).filter((line) => line.trim())) {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`the line "${line}" has no =; write it like region=north`);
    const name = line.slice(0, at).trim();
    if (found.has(name)) throw new Error(`the header "${name}" is there twice; keep one`);
    found.set(name, line.slice(at + 1).trim());
  }
  return Object.fromEntries(found);
}

/** @param {Queue | Topic} target */
export function sendTest({ path, transactional }) {
  const content = [
    field("Label", "label", { value: "test" }),
    textArea("Body", "text", 5),
    h(
      "details",
      {},
      h("summary", {}, "More properties"),
      textArea("Headers, one to a line", "headers", 2, "region=north"),
      field("Content type", "content_type", { placeholder: "application/json" }),
      field("Group", "group"),
      field("Correlation id", "correlation_id"),
      field("Deliver at", "deliver_at", {
        type: "datetime-local",
        step: "1",
        max: "9999-01-01T00:00",
      }),
    ),
    choice("Trace its path", "trace", true),
  ];
  ask({ title: `Send a test message to ${path}`, verb: "Send" }, content, async (answers) => {
    const draft = {
      label: answers.label,
      text: answers.text,
      headers: pairs(answers.headers),
      content_type: answers.content_type.trim() || null,
      group: answers.group || null,
      correlation_id: answers.correlation_id || null,
      deliver_at: answers.deliver_at ? new Date(answers.deliver_at).toISOString() : null,
      trace: !!answers.trace,
    };
    const route = url`v1/queues/${path}/messages?transactional=${String(transactional)}`;
    /** @type {{ id: string, warnings: Warning[] }} */
    const sent = await call("POST", route, draft);
    done(
      `sent the message${draft.deliver_at ? `, which is due at ${time(draft.deliver_at)}` : ""}`,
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
export function purgeQueue({ path, messages, scheduled }) {
  const kept = scheduled ? ` (not the ${count(scheduled)} scheduled)` : "";
  purge(`Purge ${path}?`, counted(messages, "message") + kept, url`v1/queues/${path}/purge`);
}

/** Cancels one scheduled message, or all without one. @param {Queue} queue @param {Message} [message] */
export function cancel({ path, messages }, message) {
  const what = message ? "this scheduled message" : counted(messages, "scheduled message");
  const others = message ? "" : ", and any that are scheduled meanwhile";
  const content = h("p", {}, `This discards ${what}${others}. It cannot be undone.`);
  ask({ title: `Cancel ${what}?`, verb: "Discard", destroys: true }, content, async () => {
    const which = message ? { lookup_id: message.lookup_id } : { all: true };
    const route = url`v1/queues/${parsePath(path).queue}/scheduled/cancel`;
    /** @type {{ cancelled: number }} */
    const { cancelled } = await call("POST", route, which);
    done(`cancelled ${counted(cancelled, "message")}`);
  });
}

/** @type {(queue: Queue, message: Message) => void} */
export function deliverNow({ path }, { lookup_id }) {
  const content = h("p", {}, "Readers can then get it before its time. It cannot be undone.");
  ask({ title: "Deliver the message now?", verb: "Deliver", destroys: true }, content, async () => {
    const to = parsePath(path).queue;
    await call("POST", url`v1/queues/${path}/move`, { lookup_id, to });
    done(`moved the message to ${to}`);
  });
}

/** @param {Queue} queue */
export function deleteQueue({ path, messages, scheduled, subqueues, journal_messages }) {
  const all = subqueues.reduce((sum, part) => sum + part.messages, messages + scheduled);
  const held = counted(all, "message");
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
