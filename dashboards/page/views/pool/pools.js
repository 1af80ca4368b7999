// A card for each backend's pool: its slots, how they are reset, and how they are torn down.

import { activeBackends, rates, sum } from "../../api/timeline.js";
import { linearRange, totalsOf } from "../../charts/axes.js";
import { Chart } from "../../charts/chart.js";
import { el, fill, Keyed } from "../../ui/dom.js";
import { compact, number } from "../../ui/format.js";
import { card, Placeholder } from "../../ui/panels.js";
import { SlotMap, slotsPerCell } from "./slot-map.js";

/** @import { Sample, Timeline } from "../../api/shapes.js" */
/** @import { Frame } from "../../charts/axes.js" */

const METHODS = /** @type {const} */ ([
  ["rewind", "series-3"],
  ["copy", "series-1"],
  ["teardown", "series-2"],
]);

/**
 * @param {Sample} sample
 * @param {string} backend
 */
function poolOf(sample, backend) {
  return sample.host?.pools.find((pool) => pool.backend === backend);
}

/** How many teardown batches there were of each size. */
class Batches {
  #list = el("dl", { class: "histogram" });
  #placeholder = new Placeholder(this.#list);
  node = el("div", {}, el("h3", {}, "Teardown batches, by slots in each"), this.#placeholder.node);

  /**
   * @param {number[]} bounds
   * @param {number[]} counts One more than the bounds, for larger batches.
   */
  update(bounds, counts) {
    const most = Math.max(...counts);
    this.#placeholder.say(most ? "" : "No teardowns in the range.");
    const bars = counts.map((count, index) => {
      const [low, high] = [(bounds[index - 1] ?? 0) + 1, bounds[index]];
      const size = high === undefined ? `>${low - 1}` : low === high ? `${high}` : `${low}–${high}`;
      const column = el("dd", {}, count > 0 && compact(count));
      column.style.setProperty("--height", count ? (count / most).toFixed(3) : "0");
      return el("div", {}, el("dt", {}, size), column);
    });
    fill(this.#list, ...bars);
  }
}

/** @param {string} backend */
function poolCard(backend) {
  const [map, batches] = [new SlotMap(), new Batches()];
  const resets = new Chart({
    title: "Resets per second, by method",
    kind: "stack",
    format: number,
    tick: compact,
  });
  return { map, resets, batches, node: card(backend, null, map.node, resets, batches.node) };
}

export class PoolCards {
  #cards = new Keyed(el("div", { class: "columns" }), poolCard);
  #idle = el("p", { class: "hint" });
  node = el("div", { class: "stack" }, this.#cards.parent, this.#idle);

  /**
   * @param {Timeline} timeline
   * @param {Frame} frame
   */
  update({ samples, batch_bounds }, frame) {
    const active = activeBackends(samples);
    const pools = samples.at(-1)?.host?.pools ?? [];
    const shown = pools
      .filter(({ backend, slots }) => {
        return (
          active.includes(backend) || slots.busy + slots.warm + slots.dirty + slots.retired > 0
        );
      })
      .sort((a, b) => a.backend.localeCompare(b.backend));
    const idle = pools.filter((pool) => !shown.includes(pool)).map((pool) => pool.backend);
    fill(this.#idle, idle.length > 0 && `No slot in use and no traffic: ${idle.join(", ")}.`);

    const backends = shown.map((pool) => pool.backend);
    const resets = backends.map((backend) =>
      METHODS.map(([label, color]) => {
        const values = rates(samples, (sample) => poolOf(sample, backend)?.resets[label] ?? 0);
        return { label, color, values };
      }),
    );
    const range = linearRange(resets.flatMap(totalsOf), 1);
    const perCell = Math.max(1, ...shown.map((pool) => slotsPerCell(pool.slots)));
    this.#cards.arrange(backends, { force: true }).forEach((card, index) => {
      const { backend, slots } = shown[index];
      const counts = Array.from({ length: batch_bounds.length + 1 }, (_, size) =>
        sum(samples, (sample) => poolOf(sample, backend)?.batches[size] ?? 0),
      );
      card.map.update(slots, perCell);
      card.resets.update({ frame, series: resets[index], range });
      card.batches.update(batch_bounds, counts);
    });
  }
}
