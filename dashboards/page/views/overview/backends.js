// A column of charts for each backend. Charts in the same row share a scale, so they can be compared.

import { activityOf, rates, sum } from "../../api/timeline.js";
import { frameOf, linearRange, logRange, valuesOf } from "../../charts/axes.js";
import { Chart } from "../../charts/chart.js";
import { bucketEdges } from "../../charts/marks.js";
import { el, fill, Keyed } from "../../ui/dom.js";
import { compact, duration, number, percent, plural } from "../../ui/format.js";
import { card } from "../../ui/panels.js";

/** @import { Sample, Timeline } from "../../api/shapes.js" */

const PERCENTILES = /** @type {const} */ ([
  ["p50", "p50_ms", "series-3"],
  ["p99", "p99_ms", "series-2"],
  ["p99.9", "p999_ms", "series-4"],
]);
const PHASES = /** @type {const} */ ([
  ["queue", "queue_ms", "series-2"],
  ["start", "start_ms", "series-4"],
  ["run", "run_ms", "bulk"],
  ["reset", "reset_ms", "series-3"],
]);

/**
 * What one backend's charts show. In an idle interval a rate is zero, but a latency is missing.
 * @param {Sample[]} samples
 * @param {string} backend
 */
function measure(samples, backend) {
  const activities = samples.map((sample) => activityOf(sample, backend));
  const rate = (/** @type {"requests" | "errors"} */ key) =>
    rates(samples, (sample) => activityOf(sample, backend)?.[key] ?? 0);
  const columns = activities.map((activity) => activity?.latencies ?? []);
  const fullest = columns.map((cells) => Math.max(0, ...cells.map(([, count]) => count)));
  return {
    requests: sum(activities, (activity) => activity?.requests ?? 0),
    rate: [
      { label: "requests", color: "series-1", values: rate("requests") },
      { label: "errors", color: "bad", values: rate("errors") },
    ],
    latency: PERCENTILES.map(([label, key, color]) => {
      // A logarithmic axis has no place for zero.
      const values = activities.map((activity) => activity?.[key] || null);
      // With few requests p99.9 is p99, which must show through.
      return { label, color, values, dashed: key === "p999_ms" };
    }),
    columns,
    heat: [{ label: "requests in the fullest cell", color: "heat", values: fullest }],
    phases: PHASES.map(([label, key, color]) => {
      const values = activities.map((one) => (one?.sandboxes ? one[key] / one.sandboxes : null));
      return { label, color, values };
    }),
  };
}

/** @param {string} backend */
function backendCard(backend) {
  const total = el("span", { class: "hint" });
  const charts = {
    rate: new Chart({ title: "Requests per second", kind: "lines", format: number, tick: compact }),
    latency: new Chart({ title: "Latency", kind: "lines", format: duration, log: true }),
    heat: new Chart({
      title: "Latency heat map",
      kind: "heat",
      format: number,
      tick: duration,
      log: true,
    }),
    phases: new Chart({
      title: "Time by phase",
      kind: "shares",
      format: duration,
      tick: (share) => percent(share, 1),
    }),
  };
  return { total, charts, node: card(backend, total, ...Object.values(charts)) };
}

export class BackendCharts {
  node = el("div", { class: "columns" });
  #cards = new Keyed(this.node, backendCard);

  /**
   * @param {Timeline} timeline
   * @param {string[]} backends
   */
  update(timeline, backends) {
    const { samples, latency_bounds_ms: bounds } = timeline;
    const frame = frameOf(timeline);
    const all = backends.map((backend) => measure(samples, backend));
    const buckets = new Set(all.flatMap((one) => one.columns.flat().map(([bucket]) => bucket)));
    const edges = [...buckets].flatMap((bucket) => bucketEdges(bounds, bucket));
    const rateRange = linearRange(valuesOf(all.flatMap((one) => one.rate)), 1);
    const latencyRange = logRange([...edges, ...valuesOf(all.flatMap((one) => one.latency))]);
    const most = Math.max(0, ...all.flatMap((one) => one.heat[0].values));

    this.#cards.arrange(backends, { force: true }).forEach(({ total, charts }, index) => {
      const { requests, rate, latency, heat, columns, phases } = all[index];
      fill(total, `${plural(requests, "request")} in the range`);
      charts.rate.update({ frame, series: rate, range: rateRange });
      charts.latency.update({ frame, series: latency, range: latencyRange });
      charts.heat.update({
        frame,
        series: heat,
        range: latencyRange,
        heat: { bounds, columns, most },
      });
      charts.phases.update({ frame, series: phases, range: [0, 1] });
    });
  }
}
