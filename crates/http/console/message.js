// One message: its body and its properties.

/** @import { Child, Message, Queue } from "./types.d.ts" */
import { cancel, deliverNow, move, requeue } from "./actions.js";
import { url } from "./api.js";
import { h } from "./dom.js";
import { byteLength, capital, hexDump, parsePath, size, time } from "./format.js";
import { badge, banner, button, queueLink, refresh, topicLink } from "./parts.js";

const SHOWN_BYTES = 64 * 1024;
/** Shown in another way. */
const UNLISTED = new Set(["text", "body_base64", "reason", "label", "headers"]);

/** @type {(queue: Queue, message: Message, shown: { hex: boolean }) => Element} */
export function messagePanel(queue, message, shown) {
  const application = ["private", "public"].includes(queue.kind);
  // A report or an acknowledgment is about another message, whose path is the one of interest.
  const about = message.class === "normal" || queue.kind === "dead_letter"
    ? message.id
    : message.correlation_id;
  const actions = h(
    "div.actions",
    {},
    h("a.button", { href: url`#/message/${about ?? message.id}` }, "Path"),
    button("Save body", () => save(message)),
    parsePath(queue.path).scheduled
      ? [
        button("Deliver now", () => deliverNow(queue, message)),
        button("Cancel it", () => cancel(queue, message), "risky"),
      ]
      : [
        (application || queue.kind === "subqueue") && button("Move", () => move(queue, message)),
        !application && button("Requeue", () => requeue(queue, message)),
      ],
  );
  const doubt = message.in_doubt ? " It may have been delivered after all." : "";
  return h(
    "aside.card",
    { "aria-label": "The chosen message", "data-key": message.lookup_id },
    h("div.heading", {}, h("h2", {}, h("bdi", {}, message.label || "No label")), actions),
    message.reason && banner(message.reason.replace(/\.?$/, ".") + doubt),
    body(message, shown),
    headers(message),
    h("dl.properties", {}, Object.entries(message).map(([name, value]) => property(name, value))),
  );
}

/** @type {(message: Message, shown: { hex: boolean }) => Child} */
function body({ text, body_base64, sealed }, shown) {
  const [bytes, hex] = [byteLength(body_base64), shown.hex || text === null];
  /** @type {(name: string, isHex: boolean) => Element} */
  const tab = (name, isHex) =>
    h("button", {
      type: "button",
      "aria-pressed": String(hex === isHex),
      disabled: !isHex && text === null,
      onclick: () => {
        shown.hex = isHex;
        refresh();
      },
    }, name);
  const cut = (hex ? bytes : text?.length ?? 0) > SHOWN_BYTES;
  const note = [
    size(bytes),
    sealed && "encrypted for other computers",
    cut && "only the start is shown",
  ];
  const content = hex
    ? hexDump(body_base64, SHOWN_BYTES)
    : text?.slice(0, SHOWN_BYTES).replaceAll("\r\n", "\n");
  return [
    h(
      "div.tabs",
      {},
      tab("Text", false),
      tab("Hex", true),
      h("span.muted", {}, note.filter(Boolean).join(", ")),
    ),
    h(hex ? "pre.hex" : "pre", { tabindex: 0, "aria-label": "The body" }, content),
  ];
}

/** Apart from the properties, so that a header cannot pass for one. @type {(message: Message) => Child} */
function headers(message) {
  const rows = Object.entries(message.headers).map(([name, value]) => {
    const kind = typeof value === "boolean" ? "boolean" : "number";
    const note = typeof value === "string" ? !value && "empty" : kind;
    return [
      h("dt", {}, h("bdi", {}, name)),
      h("dd", {}, h("bdi", {}, String(value)), note && [" ", badge(note)]),
    ];
  });
  return rows.length > 0 &&
    [h("h3", {}, "Headers"), h("dl.properties.headers", {}, rows), h("h3", {}, "Properties")];
}

/** Leaves out what is not set. @type {(name: string, value: unknown) => Child} */
function property(name, value) {
  const text = value === true ? "yes" : String(value ?? "");
  if (UNLISTED.has(name) || !text || value === false || (value === 0 && name !== "priority")) {
    return null;
  }
  const shown = name.endsWith("_at") ? time(text, true) : text.slice(0, SHOWN_BYTES / 64);
  const link = name === "topic" ? topicLink : name === "copy_of" && queueLink;
  const content = h("bdi", {}, link ? link(text) : shown);
  return [h("dt", {}, capital(name.replaceAll("_", " "))), h("dd", {}, content)];
}

/** @param {Message} message */
function save({ body_base64, lookup_id }) {
  const bytes = Uint8Array.from(atob(body_base64), (byte) => byte.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: `${lookup_id}.bin` }).click();
  URL.revokeObjectURL(href);
}
