// How far each computer has applied the set-up.

/** @import { FleetComputer, FleetStatus, View } from "./types.d.ts" */
import { get, url } from "./api.js";
import { h } from "./dom.js";
import { count, counted, time } from "./format.js";
import {
  badge,
  banner,
  clusterLink,
  computerLink,
  figures,
  heading,
  prose,
  refresh,
  table,
} from "./parts.js";

const REFRESH_MILLISECONDS = 4000;
const DRIFT_LINES = 3;

/** @type {Record<string, string>} */
const TONES = { applied: "good", pending: "warn", failed: "bad" };

/** What is wrong with a computer, worst first. The filter takes these words too. */
const TROUBLES = Object.entries(
  /** @type {Record<string, (row: FleetComputer) => boolean>} */ ({
    failed: ({ state }) => state === "failed",
    drift: ({ drift }) => drift.length > 0,
    kept: ({ kept }) => kept.length > 0,
    pending: ({ state }) => state === "pending",
    offline: ({ reachable }) => !reachable,
  }),
);

const NAMES = new Intl.Collator("en", { numeric: true });

/** @type {(filter: string) => View} */
export function fleetView(filter) {
  /** @type {FleetStatus | null} */
  let fleet = null;
  let typed = false;
  /** @param {Event} event */
  const oninput = (event) => {
    filter = /** @type {HTMLInputElement} */ (event.target).value;
    history.replaceState(null, "", filter ? url`#/fleet?filter=${filter}` : "#/fleet");
    typed = true;
    refresh();
  };
  return {
    title: "Fleet",
    pause: REFRESH_MILLISECONDS,
    async draw() {
      // Typing asks nothing of the computer.
      if (!typed || !fleet) fleet = /** @type {FleetStatus} */ (await get("v1/fleet"));
      typed = false;
      const { version, computers, warnings } = fleet;
      const words = filter.toLowerCase().split(/\s+/);
      const rows = computers.filter((row) => fits(row, words));
      rows.sort((a, b) => urgency(a) - urgency(b) || NAMES.compare(a.computer, b.computer));
      const notes = warnings.map(({ message }) => banner(message, "warn"));
      if (!version) {
        notes.push(banner("the cluster has no set-up; `postroad apply` gives it one", ""));
      }
      const label = "Filter by name, tag, state or reason";
      return [
        heading([clusterLink()], "Fleet"),
        h("div", {}, notes),
        totals(fleet),
        h(
          "div.filter",
          {},
          h("input", {
            type: "search",
            value: filter,
            oninput,
            autocomplete: "off",
            placeholder: label,
            "aria-label": label,
          }),
          h(
            "span.muted",
            { role: "status" },
            filter.trim() && `${count(rows.length)} of ${counted(computers.length, "computer")}`,
          ),
        ),
        table(rows, ({ computer }) => computer, {
          "Computer": ({ computer, tags }) => [
            computerLink(computer),
            h("span.muted", {}, tags.map((tag) => ` ${tag}`)),
          ],
          "State": ({ state }) => badge(state, TONES[state]),
          "Version.number": ({ version }) => version ? count(version) : h("span.muted", {}, "none"),
          "Reason.prose": ({ reason }) => reason && prose(reason),
          "Drift.prose": drift,
          "Last contact": lastContact,
          "Postroad": ({ software }) => h("span.muted", {}, software),
        }, "No computer fits the filter."),
      ];
    },
  };
}

/** @param {FleetStatus} fleet */
function totals({ version, applied_by, applied_at, computers }) {
  /** @type {(has: (row: FleetComputer) => boolean) => number} */
  const many = (has) => computers.filter(has).length;
  const applied = many(({ state }) => state === "applied");
  const [failed, drifted, , pending, offline] = TROUBLES.map(([, has]) => count(many(has)));
  return figures([
    ["Version", version > 0 && count(version)],
    ["By", applied_by],
    ["At", applied_at && time(applied_at)],
    ["Applied", `${count(applied)} of ${count(computers.length)}`],
    ["Pending", pending],
    ["Failed", failed],
    ["With drift", drifted],
    ["Offline", offline],
  ]);
}

/** @param {FleetComputer} row */
function urgency(row) {
  const worst = TROUBLES.findIndex(([, has]) => has(row));
  return worst < 0 ? TROUBLES.length : worst;
}

/** @type {(row: FleetComputer, words: string[]) => boolean} */
function fits(row, words) {
  const troubles = TROUBLES.filter(([, has]) => has(row)).map(([name]) => name);
  const tags = row.tags.map((tag) => `tag:${tag}`);
  const text = [row.computer, row.state, row.reason, row.software, tags, row.drift, troubles]
    .flat().join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

/** @param {FleetComputer} row */
function drift({ drift }) {
  const rest = drift.length - DRIFT_LINES;
  return [
    drift.slice(0, DRIFT_LINES).map((line) => h("div", {}, line.replaceAll(" -> ", " → "))),
    rest > 0 && h("div.muted", { title: drift.join("\n") }, `And ${count(rest)} more.`),
  ];
}

/** @param {FleetComputer} row */
function lastContact({ reachable, last_seen_at }) {
  if (reachable) return h("span.muted", {}, "now");
  return [badge("offline", "bad"), " ", last_seen_at ? time(last_seen_at) : "unknown"];
}
