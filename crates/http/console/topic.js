// One topic: who subscribes, to what, and who is behind.

/** @import { Child, Subscriber, Topic, View } from "./types.d.ts" */
import { deleteTopic, sendTest, subscribe, unsubscribe } from "./actions.js";
import { get, url } from "./api.js";
import { h } from "./dom.js";
import { age, count, parsePath, size, time } from "./format.js";
import {
  amount,
  badge,
  button,
  clusterLink,
  computerLink,
  figures,
  heading,
  prose,
  queueLink,
  section,
  table,
} from "./parts.js";

/** @type {(name: string) => View} */
export const topicView = (name) => ({
  title: parsePath(name).title,
  async draw() {
    /** @type {Topic} */
    const topic = await get(url`v1/topics/${name}`);
    const { computer, title } = parsePath(topic.path);
    const subscribers = topic.subscribers ?? [];
    return [
      heading(
        [clusterLink(), computerLink(computer)],
        [title, badge("topic"), topic.transactional && badge("transactional")],
        button("Send a test message", () => sendTest(topic), "primary"),
        button("Delete", () => deleteTopic(topic), "risky"),
      ),
      figures([
        ["Subscribers", count(topic.subscriber_count)],
        ["Behind", count(subscribers.filter(({ behind }) => behind).length)],
        ["Copies discarded", count(subscribers.reduce((sum, it) => sum + it.discarded, 0))],
        ["Format name", topic.format_name],
      ]),
      section(
        "Subscribers",
        subscriberTable(topic, subscribers),
        button("Subscribe a queue", () => subscribe(topic)),
      ),
    ];
  },
});

/** Only so many rows are drawn, so those in trouble come first. @param {Subscriber} subscriber */
const trouble = ({ problem, behind, discarded }) => problem ? 3 : behind ? 2 : discarded ? 1 : 0;

/** @type {(topic: Topic, subscribers: Subscriber[]) => Element} */
function subscriberTable(topic, subscribers) {
  return table(subscribers.toSorted((a, b) => trouble(b) - trouble(a)), ({ queue }) => queue, {
    "Queue.prose": ({ queue, subscribed_by, via, problem }) => [
      queueLink(queue),
      h("div.muted", {}, `By ${subscribed_by}`, via.length > 0 && `, via ${via.join(", ")}`),
      problem && h("div.muted", {}, prose(problem)),
    ],
    "Gets.prose": filters,
    "State": ({ behind, problem }) =>
      behind || problem
        ? badge(behind ? "behind" : "needs attention", "warn")
        : badge("up to date", "good"),
    "Waiting.number": ({ waiting }) => amount(waiting),
    "Size.number": ({ waiting_bytes }) => waiting_bytes > 0 && size(waiting_bytes),
    "Quota.number": ({ quota }) => quota !== null && size(quota),
    "Oldest.number": (subscriber) => age(subscriber.oldest_age_seconds),
    "Discarded.number": ({ discarded, last_discarded_at }) => [
      discarded ? badge(count(discarded), "bad") : amount(0),
      last_discarded_at && h("div.muted", {}, time(last_discarded_at)),
    ],
    "Actions.buttons": (subscriber) =>
      button("Unsubscribe", () => unsubscribe(topic, subscriber), "risky"),
  }, "None yet, so what is sent to it goes nowhere.");
}

/** @type {(subscriber: Subscriber) => Child} */
function filters({ label, headers }) {
  /** @type {(what: Child, pattern: string) => Element} */
  const filter = (what, pattern) =>
    h("div", {}, what, " is ", pattern ? h("code", {}, h("bdi", {}, pattern)) : "empty");
  const all = Object.entries(headers).map(([name, pattern]) =>
    filter(["Header ", h("code", {}, h("bdi", {}, name))], pattern)
  );
  if (label !== null) all.unshift(filter("Label", label));
  return all.length > 0 ? all : h("span.muted", {}, "Everything");
}
