// Nodes: which of a cluster's are in step, and each backend's latency over all of them.

import { get, withQuery } from "../api/client.js";
import { poll } from "../api/poll.js";
import { el, fill } from "../ui/dom.js";
import { duration, moment, number, percent, plural, visible } from "../ui/format.js";
import { card, heading, Notice, Tiles } from "../ui/panels.js";
import { Table } from "../ui/table.js";

/** @import { ClusterNode, Figures, Page, Stats } from "../api/shapes.js" */
/** @import { Visit } from "../shell/route.js" */
/** @import { Column } from "../ui/table.js" */

/** Each read asks every node. */
const REFRESH_MS = 3000;
const MOST_NODES = 1000;

const PERCENTILES = /** @type {const} */ ([
  ["p50", "p50_ms"],
  ["p99", "p99_ms"],
  ["p99.9", "p999_ms"],
]);

/**
 * @template Row
 * @param {(row: Row) => Figures | undefined} figuresOf
 * @returns {Column<Row>[]}
 */
function figureColumns(figuresOf) {
  /** @type {(title: string, write: (figures: Figures) => string) => Column<Row>} */
  const column = (title, write) => ({
    title,
    kind: "number",
    cell: (row) => {
      const figures = figuresOf(row);
      return figures?.requests ? write(figures) : number(null);
    },
  });
  return [
    column("Requests/s", ({ rate }) => number(rate)),
    column("Errors", ({ errors, requests }) => percent(errors, requests)),
    ...PERCENTILES.map(([title, key]) => column(title, (figures) => duration(figures[key]))),
  ];
}

/** @param {ClusterNode} node */
function stateOf({ status }) {
  if (!status) return el("span", { class: "bad" }, "unreachable");
  if (!status.trouble) return status.phase;
  return el("span", { class: "bad" }, `cut off: ${visible(status.trouble)}`);
}

/** @type {Column<ClusterNode>[]} */
const NODE_COLUMNS = [
  { title: "Node", cell: ({ name, is_this }) => visible(name) + (is_this ? " (this one)" : "") },
  { title: "State", kind: "wide", cell: stateOf },
  { title: "Change", kind: "number", cell: ({ status }) => number(status?.change) },
  ...figureColumns((/** @type {ClusterNode} */ { status }) => status?.figures),
  { title: "Version", cell: ({ status }) => status?.version },
  { title: "Started", cell: ({ status }) => status && moment(status.started) },
  { title: "Backends", kind: "wide", cell: ({ status }) => status?.backends.join(", ") },
];

/** @type {Column<Stats["backends"][number]>[]} */
const BACKEND_COLUMNS = [
  { title: "Backend", cell: (row) => row.backend },
  ...figureColumns((/** @type {Stats["backends"][number]} */ row) => row),
];

/** @param {Visit} visit */
export function nodesView({ signal }) {
  const [notice, tiles] = [new Notice(), new Tiles("Nodes", "Not in step", "Requests per second")];
  const nodes = new Table("Nodes", (node) => `${node.name} ${node.id}`, NODE_COLUMNS);
  const backends = new Table("Backends", (row) => row.backend, BACKEND_COLUMNS);
  const merged = el("span", { class: "hint" });

  /** @param {AbortSignal} signal */
  async function read(signal) {
    /** @type {[Page<ClusterNode>, Stats]} */
    const [{ items, next }, stats] = await Promise.all([
      get(withQuery("v1/nodes", { limit: MOST_NODES }), signal),
      get("v1/stats?cluster=true", signal),
    ]);
    const troubled = items.filter(({ status }) => !status || status.trouble).length;
    const isAlone = items.some(({ status }) => status?.change === null);
    const busy = stats.backends.filter((backend) => backend.requests);
    const rate = busy.reduce((sum, backend) => sum + backend.rate, 0);
    const size = next ? "the first of more" : "in the cluster";
    tiles.update(
      { value: number(items.length), note: isAlone ? "a single server, with no NATS" : size },
      { value: number(troubled), note: "unreachable or cut off", bad: troubled > 0 },
      { value: number(rate), note: "over the last minute" },
    );
    nodes.update(items, "There are no nodes.");
    backends.update(busy, "No node has had a request in the last minute.");
    fill(merged, `from the merged histograms of ${plural(stats.nodes, "node")}`);
  }

  poll(read, { everyMs: REFRESH_MS, signal, notice });
  return [
    heading("Nodes"),
    notice.node,
    tiles.node,
    card("Each node", "The other views tell only of this one.", nodes.node),
    card("All nodes, by backend", merged, backends.node),
  ];
}
