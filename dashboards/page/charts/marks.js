// What charts draw beside uPlot's lines: stacked columns, heat maps, and values with no neighbour.

import { sum } from "../api/timeline.js";
import { color } from "../shell/theme.js";

/** @import uPlot from "../vendor/uplot/uPlot.esm.js" */
/** @import { Frame } from "./axes.js" */

/**
 * @typedef {object} Heat
 * @property {number[]} bounds The upper bound of each bucket.
 * @property {[bucket: number, count: number][][]} columns One for each interval.
 * @property {number} most The count that gets the strongest colour.
 */

/** The opacity of a cell with one request, which must still be seen. */
const FAINTEST = 0.16;

/**
 * The left edge and the width of an interval, in whole pixels of the canvas.
 * @param {uPlot} plot
 * @param {Frame} frame
 * @param {number} index
 */
function column(plot, frame, index) {
  const left = Math.round(plot.valToPos(frame.starts[index], "x", true));
  return [left, Math.max(1, Math.round(plot.valToPos(frame.times[index], "x", true)) - left)];
}

/**
 * @param {uPlot} plot
 * @param {number} value
 */
function level(plot, value) {
  return Math.round(plot.valToPos(value, "y", true));
}

/**
 * Draws a series on top of those before it. The plot's data stays as it was measured.
 * @param {() => Frame} frame
 * @param {boolean} shares Whether each column is scaled to a height of 1.
 * @returns {uPlot.Series.PathBuilder}
 */
export function stackedColumns(frame, shares) {
  return (plot, series, first, last) => {
    const fill = new Path2D();
    for (let index = first; index <= last; index++) {
      const value = plot.data[series][index];
      if (!value) continue;
      const before = (/** @type {number} */ end) =>
        sum(plot.data.slice(1, end), (values) => values[index] ?? 0);
      const [base, unit] = [before(series), shares ? before(plot.data.length) : 1];
      const [left, width] = column(plot, frame(), index);
      const top = level(plot, (base + value) / unit);
      fill.rect(left, top, width, level(plot, base / unit) - top);
    }
    return { fill, stroke: null };
  };
}

/**
 * The values between two gaps, which a line would leave out.
 * @param {uPlot} plot
 * @param {number} series
 */
export function loneMarks(plot, series) {
  const values = plot.data[series];
  const has = (/** @type {number} */ index) => values[index] != null;
  return [...values.keys()].filter((index) => has(index) && !has(index - 1) && !has(index + 1));
}

/**
 * The values that a bucket covers. There are two to a doubling, and the ends get a width like the rest.
 * @param {number[]} bounds
 * @param {number} bucket
 */
export function bucketEdges(bounds, bucket) {
  const upper = bounds[bucket] ?? bounds[bounds.length - 1] * Math.SQRT2;
  return [bounds[bucket - 1] ?? upper / Math.SQRT2, upper];
}

/**
 * Colours each cell by the logarithm of its count, so that the tail shows beside the bulk.
 * @param {uPlot} plot
 * @param {Frame} frame
 * @param {Heat | undefined} heat
 */
export function drawHeat(plot, frame, heat) {
  if (!heat) return;
  const { ctx } = plot;
  ctx.save();
  ctx.fillStyle = color("heat");
  heat.columns.forEach((cells, index) => {
    const [left, width] = column(plot, frame, index);
    for (const [bucket, count] of cells) {
      const [bottom, top] = bucketEdges(heat.bounds, bucket).map((edge) => level(plot, edge));
      const strength = heat.most > 1 ? Math.log(count) / Math.log(heat.most) : 1;
      ctx.globalAlpha = FAINTEST + (1 - FAINTEST) * strength;
      ctx.fillRect(left, top, width, Math.max(1, bottom - top));
    }
  });
  ctx.restore();
}
