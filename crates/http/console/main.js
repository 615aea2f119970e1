// Signs in, shows the page that the address names, and keeps it fresh.

/** @import { Child, Identity, View } from "./types.d.ts" */
import { call, get, Problem, session, url } from "./api.js";
import { auditView } from "./audit.js";
import { clusterView } from "./cluster.js";
import { computerView } from "./computer.js";
import { escapeControl, find, h, patch } from "./dom.js";
import { fleetView } from "./fleet.js";
import { banner, button, clusterLink, explain, field, heading } from "./parts.js";
import { pathView, routeView } from "./path.js";
import { queueView } from "./queue.js";
import { topicView } from "./topic.js";

const REFRESH_MILLISECONDS = 2000;
/** A page that takes long to ask for is asked for this many times as seldom. */
const REFRESH_RESTRAINT = 5;
const THEME = "postroad-theme";
/** The errors of a computer whose replicas are between two leaders. */
const LEADERLESS = ["no_quorum", "outcome_unknown", "service_unavailable"];

/** @type {View | null} */
let view = null;
/** Rises with every request to draw, so that a late answer is not shown over a newer one. */
let turn = 0;
let timer = 0;
/** @type {View | null} */
let onPage = null;
let hasReplicas = false;

/** @returns {View} */
function route() {
  const [path, query] = location.hash.split("?");
  const [, kind, name = ""] = path.split("/").map(decodeURIComponent);
  if (kind === "computer") return computerView(name, new URLSearchParams(query).get("after"));
  if (kind === "queue") return queueView(name, new URLSearchParams(query));
  if (kind === "audit") return auditView(name, new URLSearchParams(query).get("after"));
  if (kind === "fleet") return fleetView(new URLSearchParams(query).get("filter") ?? "");
  if (kind === "topic") return topicView(name);
  if (kind === "route") return routeView(name);
  return kind === "message" ? pathView(name) : clusterView();
}

async function draw() {
  clearTimeout(timer);
  if (!view) return;
  const [own, drawing, began] = [++turn, view, performance.now()];
  const slow = setTimeout(
    () => own === turn && onPage !== drawing && showAlone(drawing, waiting()),
    400,
  );
  try {
    const content = await drawing.draw().finally(() => clearTimeout(slow));
    if (own !== turn) return;
    show([h("div", { id: "trouble", role: "alert" }), content]);
    drawing.drawn?.();
    onPage = drawing;
  } catch (error) {
    if (own !== turn) return;
    if (error instanceof Problem && error.code === "invalid_credentials") {
      const why = "; one that began with a link ends when another replica takes the lead";
      return signInPage(`your session has ended${hasReplicas ? why : ""}`);
    }
    if (onPage !== drawing) showAlone(drawing, banner(explain(error)));
    else patch(find("#trouble"), banner(`this page is out of date: ${explain(error)}`));
  }
  const pause = Math.max(
    drawing.pause ?? REFRESH_MILLISECONDS,
    (performance.now() - began) * REFRESH_RESTRAINT,
  );
  timer = setTimeout(() => document.hidden || draw(), Math.min(pause, 15 * REFRESH_MILLISECONDS));
}

const waiting = () => h("p.muted", {}, "Asking…");

/** @type {(view: View, content: Child) => void} */
const showAlone = ({ title }, content) => show([heading([clusterLink()], title), content]);

/** @param {Child} content */
function show(content) {
  const main = find("main");
  const page = location.hash.split("?")[0];
  const moved = main.dataset.page !== page;
  if (moved) main.replaceChildren();
  patch(main, content);
  if (moved && main.dataset.page !== undefined) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  main.dataset.page = page;
}

function navigate() {
  try {
    view = route();
  } catch {
    view = clusterView();
  }
  document.title = `${escapeControl(view.title)} · Postroad`;
  draw();
}

/** @type {(event: Event, name: string) => string} */
function submitted(event, name) {
  event.preventDefault();
  return String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get(name)).trim();
}

/** @param {Identity} [identity] */
function drawHeader(identity) {
  const search = h(
    "form",
    {
      role: "search",
      onsubmit: (event) => location.hash = url`#/message/${submitted(event, "id")}`,
    },
    h("input", {
      name: "id",
      type: "search",
      required: true,
      autocomplete: "off",
      placeholder: "Find a message by its id",
      "aria-label": "Find a message by its id",
      "aria-keyshortcuts": "/",
    }),
  );
  patch(find("header"), [
    h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Postroad"),
    identity && [search, h("span.muted", {}, identity.user)],
    button(isDark() ? "Light" : "Dark", () => {
      localStorage.setItem(THEME, isDark() ? "light" : "dark");
      applyTheme();
      drawHeader(identity);
    }, "quiet"),
    identity && button("Sign out", signOut, "quiet"),
  ]);
}

const isDark = () =>
  localStorage.getItem(THEME)?.startsWith("dark") ??
    matchMedia("(prefers-color-scheme: dark)").matches;

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
}

async function signOut() {
  await call("POST", "console/sign-out").catch(() => {});
  signInPage();
}

/** @param {string} [trouble] */
function signInPage(trouble) {
  session.end();
  [view, onPage] = [null, null];
  turn++;
  document.title = "Sign in · Postroad";
  drawHeader();
  /** @param {Event} event */
  const onsubmit = (event) => {
    session.begin(submitted(event, "token"));
    start();
  };
  show(h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", {}, "Sign in"),
    h("div", { role: "alert" }, trouble && banner(trouble, "warn")),
    h("p", {}, "Run ", h("code", {}, "postroad console"), " and open the link that it prints."),
    field("Or use a token of the HTTP API", "token", { type: "password", required: true }),
    h("button.primary", { type: "submit" }, "Sign in"),
  ));
}

async function start(ticket = location.hash.match(/^#ticket=(.*)/)?.[1]) {
  clearTimeout(timer);
  try {
    if (ticket !== undefined) {
      history.replaceState(null, "", "#/");
      /** @type {{ token: string }} */
      const { token } = await call("POST", "console/sign-in", undefined, ticket);
      session.begin(token);
    }
    if (!session.token()) return signInPage();
    /** @type {Identity} */
    const identity = await get("v1/identity");
    hasReplicas = identity.replicas !== undefined;
    drawHeader(identity);
    navigate();
  } catch (error) {
    // That says nothing about the token or the link, so they are kept for another try.
    if (error instanceof Problem && LEADERLESS.includes(error.code)) {
      [view, onPage] = [null, null];
      turn++;
      drawHeader();
      show([heading([], "Waiting for the computer"), banner(explain(error))]);
      timer = setTimeout(() => start(ticket), REFRESH_MILLISECONDS);
      return;
    }
    // A link that is opened again need not end the session that it began.
    if (ticket !== undefined && session.token()) return start();
    signInPage(explain(error));
  }
}

addEventListener(
  "hashchange",
  () => view && !location.hash.startsWith("#ticket=") ? navigate() : start(),
);
addEventListener("refresh", draw);
addEventListener("resize", () => onPage?.drawn?.());
document.addEventListener("visibilitychange", () => document.hidden || draw());
addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (event.key !== "/" || typing || !view) return;
  event.preventDefault();
  find("header input").focus();
});
applyTheme();
start();
