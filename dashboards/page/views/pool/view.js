// Pool and scheduler: who has the cores, what waits, and what state the slots are in.

import { activeBackends, activityOf, rates } from "../../api/timeline.js";
import { frameOf, linearRange, valuesOf } from "../../charts/axes.js";
import { Chart } from "../../charts/chart.js";
import { Palette } from "../../charts/palette.js";
import { el } from "../../ui/dom.js";
import { bytes, compact, number, plural } from "../../ui/format.js";
import { card, heading, Placeholder, Tiles } from "../../ui/panels.js";
import { liveTimeline } from "../live-timeline.js";
import { PoolCards } from "./pools.js";
import { TenantShares } from "./tenants.js";

/** @import { Timeline } from "../../api/shapes.js" */
/** @import { Visit } from "../../shell/route.js" */

/**
 * @param {Tiles} tiles
 * @param {Timeline} timeline
 */
function drawTiles(tiles, { samples, capacity }) {
  const host = samples.at(-1)?.host;
  if (!host || !capacity) return;
  tiles.update(
    { value: number(host.runnable), note: `with ${plural(capacity.workers, "worker")}` },
    {
      value: number(host.queued),
      note: `of ${number(capacity.queue)} that may wait`,
      bad: host.queued > 0,
    },
    { value: number(host.slots), note: `of ${number(capacity.slots)}` },
    { value: bytes(host.memory_bytes), note: `of ${bytes(capacity.memory_bytes)}` },
  );
}

/** @param {Visit} visit */
export function poolView(visit) {
  const tiles = new Tiles(
    "Waiting for a core",
    "Waiting for a slot or memory",
    "Slots in use",
    "Sandbox memory",
  );
  const look = /** @type {const} */ ({ kind: "lines", format: number, tick: compact });
  const queue = new Chart({ ...look, title: "Requests that wait" });
  const preemptions = new Chart({ ...look, title: "Slices ended by the timer, per second" });
  const [tenants, pools, palette] = [new TenantShares(), new PoolCards(), new Palette()];
  const body = new Placeholder(
    tiles.node,
    tenants.node,
    el(
      "div",
      { class: "columns" },
      card("Queue depth", null, queue),
      card("Preemptions", null, preemptions),
    ),
    pools.node,
  );

  /** @param {Timeline} timeline */
  function draw(timeline) {
    const { samples } = timeline;
    const [frame, backends] = [frameOf(timeline), activeBackends(samples)];
    drawTiles(tiles, timeline);
    tenants.update(timeline, frame);
    pools.update(timeline, frame);

    const depth = (/** @type {"runnable" | "queued"} */ key) =>
      samples.map((sample) => sample.host?.[key] ?? null);
    const waiting = [
      { label: "for a core", color: "series-1", values: depth("runnable") },
      { label: "for a slot or memory", color: "series-2", values: depth("queued") },
    ];
    queue.update({ frame, series: waiting, range: linearRange(valuesOf(waiting), 4) });

    palette.assign(backends);
    const ended = backends.map((backend) => ({
      label: backend,
      color: palette.colorOf(backend),
      values: rates(samples, (sample) => activityOf(sample, backend)?.preemptions ?? 0),
    }));
    const series = ended.length
      ? ended
      : [{ label: "all backends", color: "rest", values: samples.map(() => 0) }];
    preemptions.update({ frame, series, range: linearRange(valuesOf(series), 4) });
  }

  const { range, notice } = liveTimeline(visit, { body, tenant: null, draw });
  return [heading("Pool and scheduler", range), notice, body.node];
}
