// The tables of the requests that failed lately and of the slowest, for one function or for many.

import { get, withQuery } from "../api/client.js";
import { poll } from "../api/poll.js";
import { functionLink } from "../shell/route.js";
import { el } from "../ui/dom.js";
import { button } from "../ui/fields.js";
import { duration, moment, visible } from "../ui/format.js";
import { card, Notice } from "../ui/panels.js";
import { Table } from "../ui/table.js";

/** @import { Notable } from "../api/shapes.js" */
/** @import { Column } from "../ui/table.js" */

/**
 * A cause's first line, which opens to show the rest, such as a backtrace.
 * @param {Notable} request
 */
function cause({ cause }) {
  const [first, ...rest] = visible(cause?.trim() || "–").split("\n");
  if (!rest.length) return el("div", { class: "cause" }, first);
  return el(
    "details",
    { class: "cause" },
    el("summary", {}, first),
    el("pre", {}, rest.join("\n")),
  );
}

/**
 * @param {string} title
 * @param {"duration_ms" | "queue_ms" | "start_ms" | "run_ms" | "cpu_ms"} key
 * @returns {Column<Notable>}
 */
function timeColumn(title, key) {
  return { title, kind: "number", cell: (request) => duration(request[key]) };
}

/**
 * @param {() => { tenant: string, function?: string }} scope
 * @param {AbortSignal} signal
 * @param {(id: string) => void} [showLog] Given on a function's own page, which has its log.
 */
export function notableRequests(scope, signal, showLog) {
  /** @type {Column<Notable>[]} */
  const identity = [
    { title: "Time", cell: ({ time }) => el("time", { datetime: time }, moment(time)) },
    showLog
      ? { title: "Version", cell: ({ version }) => `v${version}` }
      : {
          title: "Function",
          cell: ({ tenant, function: name }) =>
            el("a", { href: functionLink(tenant, name) }, `${tenant}/${name}`),
        },
    { title: "Backend", cell: ({ backend }) => backend },
    { title: "Request", kind: "wide", cell: ({ request }) => el("code", {}, visible(request)) },
  ];
  /** @type {Column<Notable>} */
  const outcome = {
    title: "Outcome",
    cell: ({ error }) => (error ? el("span", { class: "tag bad" }, error) : "ok"),
  };
  /** @type {Column<Notable>} */
  const log = {
    title: "Log",
    cell: ({ tenant, function: name, request_id: id }) => {
      const label = id.slice(-8);
      const control = showLog
        ? button(label, () => showLog(id), "link")
        : el("a", { href: functionLink(tenant, name, id) }, label);
      control.title = `Show the log of request ${id}`;
      return el("code", {}, control);
    },
  };
  const key = (/** @type {Notable} */ request) => request.request_id;
  const failed = new Table("Recent failures", key, [
    ...identity,
    outcome,
    { title: "Cause", kind: "wide", cell: cause },
    timeColumn("Took", "duration_ms"),
    log,
  ]);
  const slowest = new Table("Slowest requests", key, [
    ...identity,
    outcome,
    timeColumn("Took", "duration_ms"),
    timeColumn("Queue", "queue_ms"),
    timeColumn("Start", "start_ms"),
    timeColumn("Run", "run_ms"),
    timeColumn("CPU", "cpu_ms"),
    log,
  ]);

  const notice = new Notice();
  const read = async (/** @type {AbortSignal} */ signal) => {
    /** @type {{ failed: Notable[], slowest: Notable[] }} */
    const requests = await get(withQuery("v1/requests", scope()), signal);
    failed.update(requests.failed, "No failures are on record.");
    slowest.update(requests.slowest, "No requests are on record for the last few minutes.");
  };
  return {
    refresh: poll(read, { everyMs: 5000, signal, notice }),
    nodes: [
      card("Recent failures", "newest first", notice.node, failed.node),
      card("Slowest requests", "of the last few minutes", slowest.node),
    ],
  };
}
