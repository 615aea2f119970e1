// What every page is made of.

/** @import { Child, Warning } from "./types.d.ts" */
import { url } from "./api.js";
import { find, h, patch } from "./dom.js";
import { count, sentence } from "./format.js";

const NOTICE_MILLISECONDS = 8000;
/** The most rows that a table draws. It counts the rest. */
export const TABLE_ROWS = 500;

/** @type {Record<string, string>} */
const FAILURES = {
  nack_bad_dst_q: "no such queue",
  nack_reach_queue_timeout: "expired on the way",
  nack_q_exceed_quota: "queue full",
  nack_not_transactional_q: "queue not transactional",
  nack_not_transactional_msg: "message not transactional",
  nack_q_deleted: "queue deleted",
  nack_q_purged: "purged",
  nack_receive_timeout: "expired",
  nack_receive_timeout_at_sender: "expired",
  nack_receive_rejected: "rejected",
};

/** A negative class, in words. @param {string} name */
export const failure = (name) => FAILURES[name] ?? name.replace(/^nack_/, "").replaceAll("_", " ");

/** A sentence of the computer's, which puts commands between backticks. @param {string} text */
export const prose = (text) =>
  sentence(text).split(/`([^`]+)`/).map((part, index) => index % 2 ? h("code", {}, part) : part);

export const clusterLink = () => h("a", { href: "#/" }, "Cluster");

/** @param {string} name */
export const computerLink = (name) => h("a", { href: url`#/computer/${name}` }, name);

/** @type {(path: string, text?: string) => Element} */
export const queueLink = (path, text = path) => h("a", { href: url`#/queue/${path}` }, text);

/** @type {(path: string, text?: string) => Element} */
export const topicLink = (path, text = path) => h("a", { href: url`#/topic/${path}` }, text);

/** Disabled if it leads nowhere. @type {(text: string, href: string | false | null) => Element} */
export const pageLink = (text, href) =>
  h("a.button", href ? { href } : { "aria-disabled": "true" }, text);

/** @type {(text: string, action: () => void, kind?: string) => Element} */
export const button = (text, action, kind = "") =>
  h(`button.${kind}`, { type: "button", onclick: action }, text);

/** @type {(text: string, tone?: string) => Element} */
export const badge = (text, tone = "") => h(`span.badge.${tone}`, {}, text);

/** A count, with zero in the background. @param {number} number */
export const amount = (number) => h(number ? "span" : "span.muted", {}, count(number));

/** @type {(text: string, tone?: string) => Element} */
export const banner = (text, tone = "bad") => h(`p.banner.${tone}`, {}, prose(text));

/** @type {(trail: Child[], title: Child, ...actions: Child[]) => Child} */
export const heading = (trail, title, ...actions) => [
  trail.length > 0 &&
  h("nav.trail", { "aria-label": "Above this page" }, trail.map((step) => [step, " / "])),
  h("div.heading", {}, h("h1", {}, title), h("div.actions", {}, actions)),
];

/** @type {(title: string, content: Child, ...actions: Child[]) => Element} */
export const section = (title, content, ...actions) =>
  h(
    "section",
    {},
    h("div.heading", {}, h("h2", {}, title), h("div.actions", {}, actions)),
    content,
  );

/** Leaves out the figures that have no value. @param {[string, Child][]} entries */
export const figures = (entries) =>
  h(
    "dl.figures",
    {},
    entries.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} key
 * @param {Record<string, (item: T) => Child>} columns Named like `Messages.number`.
 * @param {string} whenEmpty
 */
export function table(items, key, columns, whenEmpty) {
  if (items.length === 0) return h("p.card.empty", {}, whenEmpty);
  const cells = Object.entries(columns).map(([name, show]) => {
    const [title, kind = ""] = name.split(".");
    return { title, kind, show };
  });
  const head = cells.map(({ title, kind }) =>
    h(`th.${kind}`, { scope: "col" }, h("span", {}, title))
  );
  const rows = items.slice(0, TABLE_ROWS).map((item) =>
    h(
      "tr",
      { "data-key": key(item) },
      cells.map(({ kind, show }) => h(`td.${kind}`, {}, show(item))),
    )
  );
  const body = [h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)];
  const rest = items.length > rows.length &&
    h("p.empty", {}, `And ${count(items.length - rows.length)} more.`);
  return h("div.card.scroll", {}, h("table", {}, body), rest);
}

let noticeTimer = 0;

/**
 * Says what an action did, and has the page show it.
 * @param {string} text
 * @param {Warning[]} warnings
 * @param {Child} next A link to what may be wanted next.
 */
export function done(text, warnings = [], next = null) {
  const lines = [text, ...warnings.map(({ message }) => message)];
  patch(find("#notice"), [lines.map((line) => h("p", {}, prose(line))), next]);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => patch(find("#notice"), []), NOTICE_MILLISECONDS * lines.length);
  refresh();
}

export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {unknown} error */
export const explain = (error) => error instanceof Error ? error.message : String(error);

/** @type {(label: string, name: string, attributes?: Record<string, string | boolean>) => Element} */
export const field = (label, name, attributes = {}) =>
  h("label.field", {}, label, h("input", { name, autocomplete: "off", ...attributes }));

/** @type {(label: string, name: string, rows: number, placeholder?: string) => Element} */
export const textArea = (label, name, rows, placeholder) =>
  h("label.field", {}, label, h("textarea", { name, rows, placeholder }));

/** @type {(label: string, name: string, options: Record<string, string>) => Element} */
export const menu = (label, name, options) =>
  h(
    "label.field",
    {},
    label,
    h(
      "select",
      { name },
      Object.entries(options).map(([value, text]) => h("option", { value }, text)),
    ),
  );

/** @type {(label: string, name: string, checked?: boolean) => Element} */
export const choice = (label, name, checked = false) =>
  h("label.choice", {}, h("input", { type: "checkbox", name, checked }), label);

/**
 * Asks before acting. A refusal is shown in the dialog, which keeps what was typed.
 * @param {{ title: string, verb: string, destroys?: boolean }} question
 * @param {Child} content
 * @param {(answers: Record<string, string>) => Promise<void>} act
 */
export function ask({ title, verb, destroys = false }, content, act) {
  const refusal = h("div", { role: "alert" });
  const confirm = h(destroys ? "button.danger" : "button.primary", { type: "submit" }, verb);
  // Enter alone must not destroy anything.
  const cancel = h("button", {
    type: "button",
    autofocus: destroys,
    onclick: () => dialog.close(),
  });
  cancel.append("Cancel");
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    confirm.setAttribute("disabled", "");
    try {
      await act(Object.fromEntries([...form].map(([name, value]) => [name, String(value)])));
      dialog.close();
    } catch (error) {
      patch(refusal, banner(explain(error)));
      refresh();
    }
    confirm.removeAttribute("disabled");
  };
  const buttons = h("div.actions", {}, cancel, confirm);
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "question" }, title),
    content,
    refusal,
    buttons,
  );
  const dialog =
    /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "question" }, form));
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}
