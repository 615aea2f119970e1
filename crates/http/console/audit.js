// Who has administered a computer or the whole cluster, and who tried.

/** @import { AuditPage, AuditRecord, View } from "./types.d.ts" */
import { get, url } from "./api.js";
import { h } from "./dom.js";
import { count, counted, time } from "./format.js";
import { badge, banner, clusterLink, computerLink, heading, pageLink, table } from "./parts.js";

const PAGE_RECORDS = 100;
/** Each refresh of the cluster's trail asks every computer. */
const REFRESH_MILLISECONDS = 15_000;
const NAMED_COMPUTERS = 10;

/** @type {Record<string, string>} */
const WAYS = { data_directory: "data directory", http: "HTTP" };
/** @type {Record<string, string>} */
const TONES = { refused: "warn", failed: "bad" };

/** Of one computer or, without a name, of all. @type {(name: string, after: string | null) => View} */
export function auditView(name, after) {
  const page = url`#/audit/${name}`;
  const query = [
    name ? url`computer=${name}` : "all_computers=true",
    `limit=${PAGE_RECORDS}`,
    after && url`after=${after}`,
  ].filter(Boolean).join("&");
  return {
    title: name ? `Audit trail of ${name}` : "Audit trail",
    pause: REFRESH_MILLISECONDS,
    async draw() {
      /** @type {AuditPage} */
      const { records, next, unasked } = await get(`v1/audit?${query}`);
      const names = unasked.slice(0, NAMED_COMPUTERS).map(({ computer }) => computer).join(", ");
      const rest = unasked.length - NAMED_COMPUTERS;
      const others = rest > 0 ? ` and ${counted(rest, "other")}` : "";
      return [
        heading(
          name ? [clusterLink(), computerLink(name)] : [clusterLink()],
          "Audit trail",
          pageLink("Newest", after && page),
          pageLink("Older", next && page + url`?after=${next}`),
        ),
        h(
          "div",
          {},
          names &&
            banner(`the records of ${names}${others} are missing: ${unasked[0].reason}`, "warn"),
        ),
        table(records, ({ computer, id }) => `${computer} ${id}`, {
          "When.unbroken": ({ at }) => time(at),
          ...(name ? {} : { "Computer.unbroken": ({ computer }) => computerLink(computer) }),
          "Who": who,
          "Action.unbroken": ({ action }) => h("code", {}, action),
          "What": ({ target, detail }) => [h("div", {}, target), h("div.muted", {}, detail)],
          "Outcome": outcome,
        }, "There are no audit records."),
      ];
    },
  };
}

/** @param {AuditRecord} record */
function who({ user, from: { way, address, token, relayed_by } }) {
  const from = [
    WAYS[way] ?? way,
    address,
    token && `token ${token}`,
    relayed_by && `on ${relayed_by}`,
  ];
  return [h("div", {}, user ?? "Unknown"), h("div.muted", {}, from.filter(Boolean).join(" "))];
}

/** @param {AuditRecord} record */
function outcome({ outcome, error, count: times }) {
  const why = [error?.replaceAll("_", " "), times > 1 && `${count(times)} times`];
  return [badge(outcome, TONES[outcome]), h("div.muted", {}, why.filter(Boolean).join(", "))];
}
