// The ranges and axes of charts. Ranges are worked out apart from any chart, so that several can share one.

import { color } from "../shell/theme.js";
import { clock } from "../ui/format.js";

/** @import { Timeline } from "../api/shapes.js" */
/** @import uPlot from "../vendor/uplot/uPlot.esm.js" */
/** @import { Series } from "./chart.js" */

/**
 * @typedef {object} Frame The intervals that a chart covers, in Unix milliseconds.
 * @property {number[]} starts
 * @property {number[]} times Their ends.
 * @property {[number, number]} range
 */

/** A server that has just started gets an axis this many steps long. */
const FEWEST_STEPS = 60;
/** A time closer to the right edge than this many pixels would be cut off. */
const LABEL_OVERHANG = 14;
const FONT = '11px -apple-system, "Segoe UI", Roboto, Arial, sans-serif';

/**
 * @param {Timeline} timeline With at least one sample.
 * @returns {Frame}
 */
export function frameOf({ samples, step_s }) {
  const times = samples.map((sample) => sample.time_ms);
  const starts = samples.map(({ time_ms, duration_ms }, index) => {
    // Intervals that all but touch are joined, or rounding would leave stripes between columns.
    const [start, before] = [Math.round(time_ms - duration_ms), times[index - 1]];
    return Math.abs(start - before) < step_s * 500 ? before : start;
  });
  const end = times[times.length - 1];
  return { starts, times, range: [Math.min(starts[0], end - FEWEST_STEPS * step_s * 1000), end] };
}

/**
 * From zero to a round number that is at least `least` and above all the values.
 * @param {(number | null)[]} values
 * @param {number} least
 * @returns {[number, number]}
 */
export function linearRange(values, least) {
  const most = values.reduce((/** @type {number} */ a, b) => Math.max(a, b ?? 0), least);
  const unit = 10 ** Math.floor(Math.log10(most));
  return [0, unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= most) ?? 10)];
}

/**
 * The powers of ten around the values.
 * @param {(number | null)[]} values
 * @returns {[number, number]}
 */
export function logRange(values) {
  const powers = values.flatMap((value) => (value ? Math.log10(value) : []));
  if (!powers.length) return [0.1, 10];
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b)));
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b)));
  return [10 ** low, 10 ** Math.max(high, low + 1)];
}

/** @param {Series[]} series */
export function valuesOf(series) {
  return series.flatMap((one) => one.values);
}

/**
 * The height of the stack in each interval.
 * @param {Series[]} series
 */
export function totalsOf(series) {
  const total = (/** @type {number} */ index) =>
    series.reduce((sum, one) => sum + (one.values[index] ?? 0), 0);
  return series[0]?.values.map((_, index) => total(index)) ?? [];
}

/** @type {uPlot.Axis.Splits} */
const powersOfTen = (_plot, _axis, min, max) => {
  const [low, high] = [Math.round(Math.log10(min)), Math.round(Math.log10(max))];
  const stride = Math.ceil((high - low) / 5);
  const length = Math.floor((high - low) / stride) + 1;
  return Array.from({ length }, (_, index) => 10 ** (low + index * stride));
};

/**
 * @param {(value: number) => string} tick
 * @param {boolean} log
 * @returns {uPlot.Axis[]}
 */
export function axes(tick, log) {
  const shared = { font: FONT, stroke: () => color("muted"), ticks: { show: false }, gap: 4 };
  return [
    {
      ...shared,
      size: 20,
      space: 54,
      grid: { show: false },
      values: (plot, times, _axis, _space, step) => {
        const end = plot.valToPos(plot.scales.x.max ?? 0, "x");
        const fits = (/** @type {number} */ time) =>
          end - plot.valToPos(time, "x") > LABEL_OVERHANG;
        return times.map((time) => (fits(time) ? clock(time).slice(0, step < 60_000 ? 8 : 5) : ""));
      },
    },
    {
      ...shared,
      size: 50,
      space: 22,
      grid: { stroke: () => color("grid"), width: 1 },
      values: (_plot, values) => values.map(tick),
      ...(log && { splits: powersOfTen, filter: (_plot, values) => values }),
    },
  ];
}
