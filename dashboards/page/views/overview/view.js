// The overview: how much is asked of the server, what fails, and how fast each backend answers.

import {
  activeBackends,
  NO_BACKEND,
  newest,
  overBackends,
  perSecond,
  RECENT_MS,
  sum,
} from "../../api/timeline.js";
import { field, tenantNames, tenantSelect } from "../../ui/fields.js";
import { duration, number, percent, plural } from "../../ui/format.js";
import { card, heading, Placeholder, Tiles } from "../../ui/panels.js";
import { Table } from "../../ui/table.js";
import { liveTimeline } from "../live-timeline.js";
import { notableRequests } from "../notable-requests.js";
import { BackendCharts } from "./backends.js";

/** @import { Sample, Timeline } from "../../api/shapes.js" */
/** @import { Visit } from "../../shell/route.js" */
/** @typedef {{ kind: string, backend: string, count: number }} Failures */

/**
 * @param {Tiles} tiles
 * @param {Timeline} timeline
 */
function drawTiles(tiles, { samples, capacity }) {
  const recent = newest(samples, RECENT_MS);
  const span = `last ${number(Math.round(sum(recent, (sample) => sample.duration_ms) / 1000))} s`;
  const requests = sum(recent, overBackends("requests"));
  const errors = sum(recent, overBackends("errors"));
  const [worst] = recent
    .flatMap((sample) => sample.backends)
    .filter((activity) => activity.p99_ms !== null && activity.backend !== NO_BACKEND)
    .sort((a, b) => (b.p99_ms ?? 0) - (a.p99_ms ?? 0));
  const cores = perSecond(recent, overBackends("cpu_ms")) / 1000;
  tiles.update(
    { value: number(perSecond(recent, overBackends("requests"))), note: span },
    {
      value: percent(errors, requests),
      note: `${number(errors)} of ${number(requests)}, ${span}`,
      bad: errors > 0,
    },
    { value: duration(worst?.p99_ms), note: worst ? `on ${worst.backend}, ${span}` : span },
    {
      value: number(cores),
      note: capacity ? `of ${plural(capacity.workers, "worker")}, ${span}` : span,
    },
  );
}

/**
 * The commonest first.
 * @param {Sample[]} samples
 */
function failuresByKind(samples) {
  /** @type {Map<string, Failures>} */
  const rows = new Map();
  for (const { backend, failures } of samples.flatMap((sample) => sample.backends)) {
    for (const [kind, count] of Object.entries(failures)) {
      const key = `${kind} ${backend}`;
      rows.set(key, { kind, backend, count: count + (rows.get(key)?.count ?? 0) });
    }
  }
  return [...rows.values()].sort((a, b) => b.count - a.count);
}

/** @param {Visit} visit */
export function overviewView(visit) {
  const { caller, options, signal } = visit;
  const tenant = caller.tenant
    ? null
    : tenantSelect(tenantNames(signal), options.get("tenant") ?? "");
  const tiles = new Tiles("Requests per second", "Errors", "Highest p99", "Cores in use");
  const charts = new BackendCharts();
  const traffic = new Placeholder(charts.node);
  /** @type {Table<Failures>} */
  const kinds = new Table("Errors by kind", ({ kind, backend }) => `${kind} ${backend}`, [
    { title: "Kind", cell: ({ kind }) => kind },
    {
      title: "Backend",
      kind: "wide",
      cell: ({ backend }) => (backend === NO_BACKEND ? "reached no function" : backend),
    },
    { title: "Requests", kind: "number", cell: ({ count }) => number(count) },
  ]);
  const body = new Placeholder(
    tiles.node,
    traffic.node,
    card("Errors by kind", "in the range", kinds.node),
  );

  /** @type {(timeline: Timeline, span: string) => void} */
  const draw = (timeline, span) => {
    const backends = activeBackends(timeline.samples);
    drawTiles(tiles, timeline);
    traffic.say(backends.length ? "" : `No request has reached a function ${span}.`);
    charts.update(timeline, backends);
    kinds.update(failuresByKind(timeline.samples), `No errors ${span}.`);
  };
  const { range, notice } = liveTimeline(visit, { body, tenant, draw });
  const notable = notableRequests(() => ({ tenant: tenant?.value ?? "" }), signal);
  tenant?.addEventListener("change", notable.refresh);

  return [
    heading("Overview", tenant && field("Tenant", tenant), range),
    notice,
    body.node,
    ...notable.nodes,
  ];
}
