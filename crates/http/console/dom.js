// Builds the page from nodes, never from markup, so that users' text stays text.

/** @import { Child } from "./types.d.ts" */
/** @typedef {Record<string, string | number | boolean | null | undefined | EventListener>} Attributes */

/** @type {readonly ["onclick", "oninput", "onsubmit"]} */
const HANDLERS = ["onclick", "oninput", "onsubmit"];
const SHAPES = new Set(["svg", "path", "text"]);

/**
 * An element, named like `td.number.muted`.
 * @param {string} name
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [key]: value });
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value != null) element.setAttribute(key, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {(child: Child) => Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (typeof child === "string") return [document.createTextNode(escapeControl(child))];
  return child ? [child] : [];
}

const ACTING = /[^\P{Cc}\n\t]|[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Spells out control characters, and those that would reorder the text around them.
 * @param {string} text
 */
export function escapeControl(text) {
  return text.replace(ACTING, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);
}

/**
 * Makes `parent` show `content`, changing only what differs, so that a refresh disturbs neither
 * focus nor selection nor scrolling.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const wanted = nodes(content);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || key(old) !== key(node)) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) update(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  present.slice(wanted.length).forEach((node) => node.remove());
}

/**
 * A row that is about something else is replaced, so that a focused button never changes its aim.
 * @param {Node} node
 */
function key(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/** @type {(old: Element, fresh: Element) => void} */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const handler of HANDLERS) Object.assign(old, { [handler]: fresh[handler] });
  }
  if (!old.hasAttribute("data-drawn-later")) patch(old, [...fresh.childNodes]);
}

/** @param {string} selector */
export function find(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}
