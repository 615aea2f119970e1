// The path that a message took, and the one that a message would take.

/** @import { Child, Journey, Route, Sighting, View } from "./types.d.ts" */
import { call, get, url } from "./api.js";
import { h } from "./dom.js";
import { count, parsePath, span, time } from "./format.js";
import {
  badge,
  banner,
  clusterLink,
  computerLink,
  failure,
  figures,
  heading,
  prose,
  queueLink,
  section,
  table,
  topicLink,
} from "./parts.js";

/** Looking for a message may mean asking every computer. */
const SEARCH_PAUSE_MILLISECONDS = 10_000;
/** The most copies of topics whose paths are drawn. */
const BRANCHES = 20;

/** @type {(id: string) => View} */
export const pathView = (id) => ({
  title: "Path of a message",
  pause: SEARCH_PAUSE_MILLISECONDS,
  async draw() {
    /** @type {Journey} */
    const journey = await get(url`v1/messages/${id}`);
    const { history, copies, unasked } = journey;
    const first = history[0] ?? copies[0];
    const destination = first &&
      (first.topic ? topicLink(first.topic) : queueLink(first.destination));
    const untraced = history.length === 0 &&
      h("p.card.empty", {}, "It was not traced, so only the places that hold it are known.");
    return [
      heading([clusterLink()], "Path of a message"),
      figures([["Id", journey.id], ["Destination", destination]]),
      h(
        "div",
        {},
        unasked.map(({ computer, reason }) =>
          banner(`no word from ${computer}: ${reason}`, "warn")
        ),
      ),
      first ? [untraced || branches(journey), section("Where it is now", places(copies))] : h(
        "p.card.empty",
        {},
        "No computer has a record of it. A message that is neither traced nor journaled leaves none once it is received.",
      ),
    ];
  },
});

/** @type {(queue: string) => View} */
export const routeView = (queue) => ({
  title: `Route to ${queue}`,
  pause: SEARCH_PAUSE_MILLISECONDS,
  async draw() {
    /** @type {Route} */
    const { destination, hops, arrived } = await call("POST", url`v1/queues/${queue}/trace`, {
      dry_run: true,
    });
    const stops = hops.map(({ computer, reached, decision, problem }, index) => {
      const end = index === hops.length - 1;
      const outcome = !reached ? "Not asked" : end ? "Would store it" : "Would pass it on";
      const line = step(problem ? "Would stop it" : outcome, null, decision, problem);
      return [stop(computer, problem ? "bad" : reached ? "good" : "", [line])];
    });
    const verdict = arrived ? "a message would arrive" : "a message would not arrive now";
    return [
      heading([clusterLink()], `Route to ${destination}`),
      banner(`${verdict}; nothing was sent to find that out`, arrived ? "good" : "warn"),
      chain(stops),
    ];
  },
});

/** Each column has the computers that are one more link from the source. @param {Child[]} columns */
const chain = (columns) => h("ol.card.chain", {}, columns.map((column) => h("li", {}, column)));

/** @type {(computer: string, tone: string, steps: Child) => Element} */
const stop = (computer, tone, steps) =>
  h(`div.stop.${tone}`, {}, h("h2", {}, computerLink(computer)), steps);

/** @type {(what: Child, at: string | null, decision: string | null, reason: string | null) => Element} */
const step = (what, at, decision, reason) =>
  h(
    "div.step",
    {},
    h("p", {}, what),
    at && h("p.muted", {}, time(at, true)),
    decision && h("p.muted", {}, `Plugin: ${decision}`),
    reason && h("p.reason", {}, prose(reason)),
  );

/** The way of the message itself, and then that of each copy that a topic made. @param {Journey} journey */
function branches({ history, copies }) {
  const resting = copies.filter(({ kind }) => ["in_queue", "in_outgoing_queue"].includes(kind));
  const all = [...history, ...resting];
  /** @type {Map<string, Sighting[]>} */
  const byCopy = new Map();
  for (const sighting of all.filter(({ topic }) => topic)) {
    const key = `${sighting.topic}\n${sighting.destination}`;
    byCopy.set(key, [...byCopy.get(key) ?? [], sighting]);
  }
  const rank = (/** @type {Sighting[]} */ it) => ["bad", "warn", "good"].indexOf(tone(it));
  const ways = [...byCopy.values()];
  if (ways.length > BRANCHES) ways.sort((a, b) => rank(a) - rank(b));
  const own = all.filter(({ topic }) => !topic);
  const rest = ways.length - BRANCHES;
  return [
    own.length > 0 && journeyChain(own),
    ways.slice(0, BRANCHES).map((sightings) => {
      const [{ topic, destination }] = sightings;
      const title = ["Copy for ", queueLink(destination), " from ", topicLink(topic ?? "")];
      return h("div.branch", {}, h("h2", {}, title), journeyChain(sightings));
    }),
    rest > 0 && h("p.empty", {}, `And ${count(rest)} more. Copies that failed or wait come first.`),
  ];
}

/** @param {Sighting[]} way */
function journeyChain(way) {
  /** @type {Map<string, Sighting[]>[]} */
  const hops = [];
  for (const sighting of way) {
    const stops = hops[sighting.hop] ??= new Map();
    stops.set(sighting.computer, [...stops.get(sighting.computer) ?? [], sighting]);
  }
  const columns = [...hops].map((stops) =>
    stops
      ? [...stops].map(([computer, sightings]) => {
        const steps = sightings.map((it) => step(describe(it), it.at, it.decision, it.reason));
        return stop(computer, tone(sightings), steps);
      })
      : h("div.stop", {}, h("p.muted", {}, "A computer that left no record"))
  );
  return chain(columns);
}

/** @param {Sighting[]} sightings */
function tone(sightings) {
  if (sightings.some(({ kind }) => kind === "failed")) return "bad";
  return sightings.some(({ kind }) => kind === "in_outgoing_queue") ? "warn" : "good";
}

/** @type {(sighting: Sighting) => Child} */
function describe(sighting) {
  const { kind, next_hop, waited_seconds, destination } = sighting;
  const after = waited_seconds === null ? "" : ` after ${span(waited_seconds)}`;
  /** @type {Record<string, Child>} */
  const words = {
    sent: sighting.topic ? "Copied" : "Sent",
    arrived: "Arrived",
    departed: `Left for ${next_hop}${after}`,
    received: `Received${after}`,
    failed: ["Failed ", sighting.class && badge(failure(sighting.class), "bad")],
    in_queue: ["Now in ", place(sighting)],
    in_outgoing_queue: `Now waiting for ${next_hop ?? parsePath(destination).computer}`,
  };
  return words[kind] ?? kind.replaceAll("_", " ");
}

/** A link to the page that begins with this copy. @param {Sighting} copy */
function place({ queue, lookup_id, destination }) {
  if (!queue || !lookup_id) return `Outgoing queue for ${destination}`;
  const href = url`#/queue/${queue}?after=${String(BigInt(lookup_id) - 1n)}`;
  return h("a", { href }, parsePath(queue).title);
}

/** @param {Sighting[]} copies */
const places = (copies) =>
  table(copies, (copy) => `${copy.computer} ${copy.queue ?? copy.destination} ${copy.lookup_id}`, {
    "Computer": ({ computer }) => computerLink(computer),
    "Place.name": (copy) => [
      copy.kind === "in_outgoing_queue" ? place({ ...copy, queue: null }) : place(copy),
      copy.class && badge(failure(copy.class), "bad"),
      copy.in_doubt && badge("in doubt", "warn"),
    ],
    "Since": ({ at }) => time(at, true),
    "Why.prose": ({ reason }) => reason && prose(reason),
  }, "No computer that answered holds it now.");
