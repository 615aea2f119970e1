// One computer: its queues, its own queues, what waits on it, its links and its replicas.

/** @import { Child, Identity, Link, Outgoing, Queue, Replica, Status, Topic, View, Warning } from "./types.d.ts" */
import { createQueue, createTopic, purgeOutgoing, redirect, steer } from "./actions.js";
import { get, ifDenied, ifUnknown, Problem, url } from "./api.js";
import { h } from "./dom.js";
import { age, count, parsePath, SCHEDULED, size, span, time } from "./format.js";
import { backlog } from "./health.js";
import {
  amount,
  badge,
  banner,
  button,
  clusterLink,
  computerLink,
  figures,
  heading,
  pageLink,
  prose,
  queueLink,
  section,
  table,
  TABLE_ROWS,
  topicLink,
} from "./parts.js";

/** @type {Record<string, string>} */
const STATE_TONES = { connected: "good", waiting: "warn", paused: "warn" };
/** @type {Record<string, string>} */
const TRANSPORTS = { udp: "UDP", websocket: "WebSocket" };

const PAGE_QUEUES = 200;

/** Its queues are shown a page at a time. @type {(name: string, after: string | null) => View} */
export const computerView = (name, after) => ({
  title: name,
  async draw() {
    const from = after ? url`&after=${after}` : "";
    /** @type {[Status, { queues: Queue[] }, Queue[], { outgoing: Outgoing[] }, { links: Link[] }, Child, Child]} */
    const [status, { queues }, system, { outgoing }, { links }, replicas, topics] = await Promise
      .all([
        get(url`v1/computers/${name}`),
        get(url`v1/queues?computer=${name}&count=${String(PAGE_QUEUES + 1)}` + from),
        systemQueues(name),
        get(url`v1/outgoing?computer=${name}`),
        get(url`v1/links?computer=${name}`),
        replicaSection(name),
        topicSection(name),
      ]);
    const create = button("New queue", () => createQueue(status.name), "primary");
    const page = queues.slice(0, PAGE_QUEUES);
    const next = queues.length > page.length && page[page.length - 1].path;
    const pager = (after || next) && h(
      "nav.pager",
      { "aria-label": "Pages of queues" },
      pageLink("First", after && url`#/computer/${name}`),
      pageLink("Next", next && url`#/computer/${name}?after=${next}`),
    );
    const discards = Object.entries(status.discards).filter(([, number]) => number > 0);
    return [
      heading([clusterLink()], status.name, pageLink("Audit trail", url`#/audit/${status.name}`)),
      h("div", {}, status.problems.map(({ message }) => banner(message))),
      figures([
        ["Messages", count(status.messages)],
        ["Size", size(status.bytes) + (status.quota === null ? "" : ` of ${size(status.quota)}`)],
        ["Links up", count(status.connected_to.length)],
        ["Running since", time(status.started_at)],
      ]),
      replicas,
      section("Queues", [queueTable(page), pager], create),
      topics,
      section("Outgoing queues", outgoingTable(status.name, outgoing)),
      section("Journal and dead letters", systemTable(system)),
      section("Links", linkTable(links)),
      discards.length > 0 && section(
        "Discarded since it started",
        figures(discards.map(([reason, number]) => [reason.replaceAll("_", " "), count(number)])),
      ),
    ];
  },
});

/** @type {(computer: string) => Promise<Queue[]>} */
async function systemQueues(computer) {
  /** @type {(part: string) => Promise<Queue | Problem>} */
  const show = (part) => get(url`v1/queues/system:${part}@${computer}`);
  const asked = ["deadletter", "deadxact", "journal"].map((part) => show(part).catch(ifDenied));
  return (await Promise.all(asked)).flatMap((queue) => queue instanceof Problem ? [] : [queue]);
}

/** @type {Record<string, (queue: Queue) => Child>} */
const DEPTH_COLUMNS = {
  "Messages.number": ({ messages }) => amount(messages),
  "Size.number": ({ bytes }) => bytes > 0 && size(bytes),
  "Oldest.number": (queue) => age(queue.oldest_age_seconds),
};

/** @param {Queue[]} queues */
function queueTable(queues) {
  return table(queues, ({ path }) => path, {
    "Queue.name": (queue) => [
      queueLink(queue.path, parsePath(queue.path).title),
      queue.kind === "public" && badge("public"),
      queue.transactional && badge("transactional"),
      queue.ordered_by && badge(`ordered by ${queue.ordered_by}`),
      h("span.muted", {}, queue.label),
    ],
    ...DEPTH_COLUMNS,
    "Scheduled.number": ({ path, scheduled }) =>
      scheduled > 0 && queueLink(`${path};${SCHEDULED}`, count(scheduled)),
    "Readers.number": ({ readers }) => amount(readers),
    "Journal.number": ({ path, journal, journal_messages }) =>
      (journal || journal_messages > 0) && queueLink(`${path};JOURNAL`, count(journal_messages)),
    "Subqueues.name": ({ path, subqueues }) =>
      subqueues.map(({ name, messages }) =>
        queueLink(`${path};${name}`, `${name} (${count(messages)})`)
      ),
  }, "None yet, or none that you may see.");
}

/** Nothing for a computer of a version without topics. @type {(computer: string) => Promise<Child>} */
async function topicSection(computer) {
  /** @type {{ topics: Topic[] } | null} */
  const answer = await get(url`v1/topics?computer=${computer}`).catch(ifUnknown);
  if (!answer) return null;
  const list = table(answer.topics, ({ path }) => path, {
    "Topic.name": ({ path, transactional }) => [
      topicLink(path, parsePath(path).title),
      transactional && badge("transactional"),
    ],
    "Subscribers.number": ({ subscriber_count }) => amount(subscriber_count),
  }, "None yet, or none that you may see.");
  return section("Topics", list, button("New topic", () => createTopic(computer)));
}

/** @param {Queue[]} queues */
function systemTable(queues) {
  return table(queues, ({ path }) => path, {
    "Queue": ({ path }) => queueLink(path, parsePath(path).title),
    ...DEPTH_COLUMNS,
  }, "None that you may see.");
}

/** @param {Link[]} links */
function linkTable(links) {
  return table(links, ({ peer }) => peer, {
    "Neighbour.prose": ({ peer, last_error }) => [
      computerLink(peer),
      last_error && h("div.muted", {}, prose(`no link: ${last_error}`)),
    ],
    "State": ({ up }) => up ? badge("up", "good") : badge("down", "warn"),
    "Since": ({ since }) => since && time(since),
    "Transport": ({ transport }) => transport && (TRANSPORTS[transport] ?? transport),
    "Round trip.number": ({ round_trip_seconds: seconds }) => seconds !== null && span(seconds),
    "Sent.number": ({ bytes_sent }) => size(bytes_sent),
    "Received.number": ({ bytes_received }) => size(bytes_received),
  }, "It has no neighbours.");
}

/** Nothing for a lone computer. @type {(computer: string) => Promise<Child>} */
async function replicaSection(computer) {
  /** @type {{ replicas: Replica[] } | null} */
  const answer = await get(url`v1/replicas?computer=${computer}`).catch(ifUnknown);
  const replicas = answer?.replicas ?? [];
  if (replicas.every(({ term }) => term === null)) return null;
  /** @type {[Identity, { computer: string, problems: Warning[] }]} */
  const [identity, health] = await Promise.all([
    get("v1/identity"),
    get(url`v1/computers/${computer}/health`),
  ]);
  // The table says which are down.
  const warnings = health.problems.filter(({ warning }) =>
    warning.includes("replica") && warning !== "replica_down"
  );
  return section("Replicas", [
    h("div", {}, warnings.map(({ message }) => banner(message, "warn"))),
    replicaTable(replicas, identity.computer === health.computer),
  ]);
}

/** @type {(replicas: Replica[], servesThisPage: boolean) => Element} */
function replicaTable(replicas, servesThisPage) {
  return table(replicas, ({ name }) => name, {
    "Replica.name": ({ name, here }) => [
      h("span", {}, name),
      here && servesThisPage && h("span.muted", {}, "this page came through it"),
    ],
    "Role.name": ({ role, term }) => [
      badge(role, role === "leader" ? "good" : ""),
      term !== null && h("span.muted", {}, `elected in term ${count(term)}`),
    ],
    "State.prose": ({ reachable, last_error }) => [
      reachable ? badge("reachable", "good") : badge("unreachable", "warn"),
      last_error && h("div.muted", {}, prose(last_error)),
    ],
    "Address": ({ address }) => address,
    "Commits behind.number": ({ lag }) => lag !== null && amount(lag),
  }, "");
}

/** @type {(computer: string, queues: Outgoing[]) => Element} */
function outgoingTable(computer, queues) {
  // Only so many rows are drawn, so in a long list the fullest come first.
  const rows = queues.length > TABLE_ROWS
    ? queues.toSorted((a, b) => backlog(b) - backlog(a))
    : queues;
  return table(rows, ({ destination }) => destination, {
    "Destination.prose": ({ destination, last_error }) => [
      queueLink(destination),
      last_error && h("div.muted", {}, prose(last_error)),
    ],
    "State": ({ state }) => badge(state, STATE_TONES[state]),
    "Next hop": ({ next_hop }) => next_hop,
    "Unsent.number": ({ unsent }) => amount(unsent),
    "Unacknowledged.number": ({ unacknowledged }) => amount(unacknowledged),
    "Awaiting receipt.number": ({ awaiting_receipt }) => amount(awaiting_receipt),
    "Oldest.number": (queue) => age(queue.oldest_age_seconds),
    "Actions.buttons": (queue) => [
      queue.state === "paused"
        ? button("Resume", () => steer(computer, queue, "resume"))
        : button("Pause", () => steer(computer, queue, "pause")),
      button("Redirect", () => redirect(computer, queue)),
      button("Purge", () => purgeOutgoing(computer, queue), "risky"),
    ],
  }, "Nothing waits here for another computer.");
}
