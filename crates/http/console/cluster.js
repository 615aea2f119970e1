// The map: routers in a row, and under them the computers that use them.

/** @import { Computer, Survey, View } from "./types.d.ts" */
/** @import { Health } from "./health.js" */
import { get, url } from "./api.js";
import { h, patch } from "./dom.js";
import { age, capital, count, counted } from "./format.js";
import { backlog, findings, health } from "./health.js";
import { badge, computerLink, figures, heading, pageLink, prose, section, table } from "./parts.js";

/** In a larger group the healthy computers are drawn small. */
const ROOMY_GROUP = 8;
const TONES = ["bad", "warn", "good"];

/** @typedef {{ key: string, site: string, via: string[], members: Health[] }} Group */
/** @typedef {{ from: string, to: string, up: number, of: number, label: string }} Wire */

/** @returns {View} */
export function clusterView() {
  /** @type {Wire[]} */
  let lines = [];
  return {
    title: "Cluster",
    async draw() {
      /** @type {{ surveys: Survey[] }} */
      const { surveys } = await get("console/survey");
      const all = health(surveys).sort(inOrder);
      const routers = all.filter(({ computer }) => computer.router).sort(bySite);
      const groups = group(all.filter(({ computer }) => !computer.router));
      lines = wires(routers.map(({ computer }) => computer), groups);
      const map = h(
        "div.card.map",
        {},
        h("svg", { "aria-hidden": "true", "data-drawn-later": true }),
        h("div.routers", {}, routers.map((router) => tile(router, true))),
        groups.length > 0 && h("div.groups", {}, groups.map(groupBox)),
      );
      return [
        heading([], "Cluster", pageLink("Fleet", "#/fleet"), pageLink("Audit trail", "#/audit")),
        totals(surveys),
        map,
        attention(surveys),
      ];
    },
    drawn: () => drawWires(lines),
  };
}

/** @type {(a: Health, b: Health) => number} */
const byName = (a, b) => a.computer.name.localeCompare(b.computer.name, "en", { numeric: true });
/** @type {(a: Health, b: Health) => number} */
const inOrder = (a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone) || byName(a, b);
/** @type {(a: Health, b: Health) => number} */
const bySite = (a, b) => a.computer.site.localeCompare(b.computer.site) || byName(a, b);

/** @param {Health[]} computers */
function group(computers) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  for (const member of computers) {
    const { site } = member.computer;
    const via = member.computer.via.map((name) => name.toLowerCase()).sort();
    const key = JSON.stringify([site, via]);
    if (!groups.has(key)) groups.set(key, { key, site, via, members: [] });
    groups.get(key)?.members.push(member);
  }
  return [...groups.values()].sort((a, b) => a.key.localeCompare(b.key));
}

/** @param {Survey[]} surveys */
function totals(surveys) {
  const online = surveys.filter(({ computer }) => computer.reachable).length;
  const outgoing = surveys.flatMap((survey) => survey.outgoing).filter(backlog);
  const oldest = outgoing.reduce((most, queue) => Math.max(most, queue.oldest_age_seconds ?? 0), 0);
  return figures([
    ["Computers online", `${count(online)} of ${count(surveys.length)}`],
    ["Messages under way", count(outgoing.reduce((sum, queue) => sum + backlog(queue), 0))],
    ["Longest wait", outgoing.length ? age(oldest) : "none"],
    ["Dead letters", count(surveys.reduce((sum, survey) => sum + survey.dead_letters, 0))],
  ]);
}

/** @type {(health: Health, roomy: boolean) => Element} */
function tile({ computer, tone, state, backlog }, roomy) {
  const { name, router, site } = computer;
  const words = [
    router && (site === "default" ? "router" : `router in ${site}`),
    state,
    backlog && `${count(backlog)} waiting`,
  ].filter(Boolean).join(" · ");
  const small = !roomy && tone === "good";
  const attributes = { href: url`#/computer/${name}`, title: `${name}: ${words}` };
  return h(
    `a.tile.${tone}.${small ? "small" : ""}`,
    { ...attributes, "data-key": name.toLowerCase() },
    h("strong", {}, name),
    !small && h("span", {}, words),
  );
}

/** @param {Group} group */
function groupBox({ key, site, via, members }) {
  const way = via.length ? `via ${via.join(", ")}` : "connected directly";
  const caption = `${site === "default" ? "" : `${site}: `}${
    counted(members.length, "computer")
  } ${way}`;
  const roomy = members.length <= ROOMY_GROUP;
  const tiles = members.map((member) => tile(member, roomy));
  const large = tiles.filter((tile) => !tile.classList.contains("small"));
  const rows = [large, tiles.slice(large.length)];
  return h(
    `div.group.${roomy ? "" : "crowded"}`,
    { "data-key": key, role: "group", "aria-label": caption },
    h("p.muted", {}, caption),
    rows.map((row) => row.length > 0 && h("div.tiles", {}, row)),
  );
}

/** @type {(routers: Computer[], groups: Group[]) => Wire[]} */
function wires(routers, groups) {
  /** @type {(router: Computer, other: Computer) => boolean} */
  const joins = (router, other) =>
    router.reachable &&
    router.connected_to.some((name) => name.toLowerCase() === other.name.toLowerCase());
  /** @type {(router: Computer, other: Computer) => number | undefined} */
  const cost = (router, other) =>
    Object.entries(router.links).find(([name]) => name.toLowerCase() === other.name.toLowerCase())
      ?.[1];
  /** @type {Wire[]} */
  const all = [];
  routers.forEach((router, index) => {
    const from = router.name.toLowerCase();
    for (const other of routers.slice(index + 1)) {
      const price = cost(router, other) ?? cost(other, router);
      if (price === undefined && router.site !== other.site) continue;
      const up = joins(router, other) || joins(other, router);
      const label = [price && `cost ${price}`, !up && "down"].filter(Boolean).join(", ");
      all.push({ from, to: other.name.toLowerCase(), up: Number(up), of: 1, label });
    }
    for (const { key, site, via, members } of groups) {
      if (via.length ? !via.includes(from) : site !== router.site) continue;
      // Without `via`, links are made on demand, so having none is no fault.
      const works = members.filter(({ computer }) =>
        via.length ? joins(router, computer) : computer.reachable && router.reachable
      );
      const [up, of] = [works.length, members.length];
      all.push({ from, to: key, up, of, label: `${up} of ${of} up` });
    }
  });
  return all;
}

/** Drawn after the boxes, since it needs to know where they are. @param {Wire[]} wires */
function drawWires(wires) {
  const canvas = document.querySelector(".map > svg");
  if (!canvas) return;
  const origin = canvas.getBoundingClientRect();
  /** @param {string} key */
  const box = (key) => {
    const element = document.querySelector(`.map [data-key="${CSS.escape(key)}"]`) ?? canvas;
    const { left, top, width, height } = element.getBoundingClientRect();
    const [x, y] = [left - origin.left, top - origin.top];
    return { left: x, right: x + width, middle: x + width / 2, top: y, bottom: y + height };
  };
  const drawn = wires.map(({ from, to, up, of, label }) => {
    const [a, b] = [box(from), box(to)];
    let [line, x, y] = ["", (a.middle + b.middle) / 2, 0];
    if (b.top >= a.bottom) {
      const end = Math.min(Math.max(a.middle, b.left + 48), b.right - 48);
      [x, y] = [(a.middle + end) / 2, (a.bottom + b.top) / 2];
      line = `M${a.middle} ${a.bottom}C${a.middle} ${y} ${end} ${y} ${end} ${b.top}`;
    } else {
      const rise = Math.min(56, 24 + Math.abs(b.middle - a.middle) / 16);
      line = `M${a.middle} ${a.top}c0 ${-rise} ${b.middle - a.middle} ${-rise} ${
        b.middle - a.middle
      } 0`;
      y = a.top - rise * 0.75;
    }
    const tone = up === of ? "good" : up ? "warn" : "bad";
    return [h(`path.${tone}`, { d: line }), h("text", { x, y }, label)];
  });
  patch(canvas, [drawn.map(([line]) => line), drawn.map(([, label]) => label)]);
}

/** @param {Survey[]} surveys */
function attention(surveys) {
  const list = table(findings(surveys), ({ computer, what }) => `${computer} ${what}`, {
    "Computer": ({ computer }) => computerLink(computer),
    "What": ({ what, tone }) => badge(capital(what), tone),
    "Messages.number": ({ messages }) => messages ? count(messages) : "",
    "Oldest.number": (finding) => age(finding.age ?? null),
    "Why.prose": ({ why }) => prose(why),
  }, "Nothing. Every computer is online, and no message is held up.");
  return section("Needs attention", list);
}
