// One queue, a page at a time. Pages are found by lookup id, so depth costs nothing.

/** @import { Child, Message, Queue, View } from "./types.d.ts" */
import { cancel, deleteQueue, purgeQueue, requeue, sendTest } from "./actions.js";
import { get, ifDenied, Problem, url } from "./api.js";
import { h } from "./dom.js";
import { age, byteLength, count, parsePath, SCHEDULED, size, time } from "./format.js";
import { messagePanel } from "./message.js";
import {
  badge,
  banner,
  button,
  clusterLink,
  computerLink,
  failure,
  figures,
  heading,
  pageLink,
  queueLink,
  refresh,
  table,
} from "./parts.js";

const PAGE_MESSAGES = 15;
const PREVIEW_CHARACTERS = 120;

/** @typedef {{ messages: Message[], earlier: boolean, later: boolean }} Page */

/** @type {(name: string, place: URLSearchParams) => View} */
export function queueView(name, place) {
  /** @type {Page | Problem | undefined} */
  let page;
  let pageOf = "";
  let chosen = place.get("message");
  const shown = { hex: false };
  /** @param {Message} message */
  const choose = ({ lookup_id }) => {
    chosen = lookup_id;
    refresh();
  };
  return {
    title: parsePath(name).title,
    async draw() {
      /** @type {Queue} */
      const queue = await get(url`v1/queues/${name}`);
      // A topic is named like a queue, so a link to a destination may lead here.
      if (queue.kind === "topic") {
        location.replace(url`#/topic/${queue.path}`);
        return null;
      }
      // Bodies may be large and far away, so they are read again only if the queue has changed.
      const state = [queue.messages, queue.bytes, queue.locked_messages, oldestArrival(queue)]
        .join();
      if (!page || page instanceof Problem || state !== pageOf) {
        [page, pageOf] = [await readPage(name, place).catch(ifDenied), state];
      }
      if (page instanceof Problem) return [summary(queue), banner(page.message, "warn")];
      const message = page.messages.find(({ lookup_id }) => lookup_id === chosen) ??
        page.messages[0];
      const list = h(
        "div",
        {},
        messageTable(queue, page, message, choose),
        pager(name, page, place),
      );
      return [
        summary(queue),
        h(message ? "div.split" : "div", {}, list, message && messagePanel(queue, message, shown)),
      ];
    },
  };
}

/** To the nearest ten seconds. @param {Queue} queue */
const oldestArrival = ({ oldest_age_seconds }) =>
  oldest_age_seconds === null ? 0 : Math.round((Date.now() / 1000 - oldest_age_seconds) / 10);

/** @type {(name: string, place: URLSearchParams) => Promise<Page>} */
async function readPage(name, place) {
  /** @type {(query: string) => Promise<Message[]>} */
  const peek = async (query) => {
    /** @type {{ messages: Message[] }} */
    const answer = await get(url`v1/queues/${name}/messages?` + query);
    return answer.messages;
  };
  const from = ["after", "before", "last"].find((key) => place.has(key));
  const start = from ? url`&${from}=${place.get(from) ?? ""}` : "";
  const messages = await peek(`count=${PAGE_MESSAGES}${start}`);
  if (from === "before" || from === "last") messages.reverse();
  if (messages.length === 0) return { messages, earlier: false, later: false };
  const [earlier, later] = await Promise.all([
    from ? peek(`before=${messages[0].lookup_id}`) : [],
    from === "last" ? [] : peek(`after=${messages[messages.length - 1].lookup_id}`),
  ]);
  return { messages, earlier: earlier.length > 0, later: later.length > 0 };
}

/** @type {(queue: Queue) => Child} */
function summary(queue) {
  const { computer, title, system, part, scheduled, queue: parent } = parsePath(queue.path);
  const application = ["private", "public"].includes(queue.kind);
  /** @type {Child[]} */
  const trail = [clusterLink(), computerLink(computer)];
  if (part && !system) trail.push(queueLink(parent, parsePath(parent).title));
  const journal = application && (queue.journal || queue.journal_messages > 0);
  return [
    heading(
      trail,
      [
        title,
        queue.transactional && badge("transactional"),
        application && queue.ordered_by && badge(`ordered by ${queue.ordered_by}`),
        h("span.muted", {}, queue.label),
      ],
      application && h("a.button", { href: url`#/route/${queue.path}` }, "Route"),
      application && button("Send a test message", () => sendTest(queue), "primary"),
      !application && queue.messages > 0 &&
        (scheduled
          ? button("Cancel all", () => cancel(queue), "risky")
          : button("Requeue all", () => requeue(queue))),
      (application || queue.kind === "subqueue") && !scheduled &&
        button("Purge", () => purgeQueue(queue), "risky"),
      application && button("Delete", () => deleteQueue(queue), "risky"),
    ),
    figures([
      ["Messages", count(queue.messages)],
      ["Size", size(queue.bytes) + (queue.quota === null ? "" : ` of ${size(queue.quota)}`)],
      ["Oldest", age(queue.oldest_age_seconds) || "none"],
      ["Held by readers", count(queue.locked_messages)],
      [
        "Scheduled",
        application && queue.scheduled > 0 &&
        queueLink(`${parent};${SCHEDULED}`, count(queue.scheduled)),
      ],
      ["Journal", journal && queueLink(`${parent};JOURNAL`, count(queue.journal_messages))],
      ...queue.subqueues.map((
        { name, messages },
      ) => /** @type {[string, Child]} */ ([
        `Subqueue ${name}`,
        queueLink(`${parent};${name}`, count(messages)),
      ])),
    ]),
  ];
}

/** @type {(queue: Queue, page: Page, chosen: Message, choose: (message: Message) => void) => Element} */
function messageTable(queue, { messages }, chosen, choose) {
  const hidden = queue.locked_messages ? " Those that readers hold are not shown." : "";
  const { scheduled } = parsePath(queue.path);
  const grouped = messages.some(({ group }) => group);
  return table(messages, ({ lookup_id }) => lookup_id, {
    "Message.subject": (message) =>
      h(
        "button.row",
        {
          type: "button",
          "aria-pressed": String(message === chosen),
          onclick: () => choose(message),
        },
        message.class.startsWith("nack") &&
          badge(failure(message.class), "bad"),
        message.label && h("bdi", {}, message.label),
        " ",
        h(message.label || !message.text ? "bdi.muted" : "bdi", {}, preview(message)),
      ),
    ...grouped && { "Group.clipped": ({ group }) => group && h("bdi", {}, group) },
    "From": ({ source_computer }) => source_computer,
    "Size.number": ({ body_base64 }) => size(byteLength(body_base64)),
    ...scheduled
      ? { "Due.number": ({ deliver_at }) => deliver_at && time(deliver_at) }
      : { "Arrived.number": ({ arrived_at }) => time(arrived_at) },
  }, `No messages${queue.messages > queue.locked_messages ? " on this page" : ""}.${hidden}`);
}

/** @param {Message} message */
const preview = ({ text }) =>
  text === null ? "binary" : text.slice(0, PREVIEW_CHARACTERS) || "empty";

/** @type {(name: string, page: Page, place: URLSearchParams) => Child} */
function pager(name, { messages, earlier, later }, place) {
  const lost = messages.length === 0 && place.size > 0;
  /** @type {(text: string, enabled: boolean, query: string) => Element} */
  const link = (text, enabled, query) => pageLink(text, enabled && url`#/queue/${name}` + query);
  return (earlier || later || lost) && h(
    "nav.pager",
    { "aria-label": "Pages" },
    link("First", earlier || lost, ""),
    link("Previous", earlier, `?before=${messages[0]?.lookup_id}`),
    link("Next", later, `?after=${messages.at(-1)?.lookup_id}`),
    link("Last", later, "?last=true"),
  );
}
