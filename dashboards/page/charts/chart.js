// A chart over time, whose legend gives the newest figures or those under the cursor.

import { color, theme } from "../shell/theme.js";
import { el, fill, Keyed } from "../ui/dom.js";
import { clock } from "../ui/format.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { axes } from "./axes.js";
import { drawHeat, loneMarks, stackedColumns } from "./marks.js";

/** @import { Value } from "../ui/format.js" */
/** @import { Frame } from "./axes.js" */
/** @import { Heat } from "./marks.js" */

/** @typedef {{ label: string, color: string, values: (number | null)[], dashed?: boolean }} Series */

/**
 * @typedef {object} Look
 * @property {string} title
 * @property {"lines" | "stack" | "shares" | "heat"} kind With `heat`, the series are only for the legend.
 * @property {(value: Value) => string} format
 * @property {(value: number) => string} [tick] For the axis, if not `format`.
 * @property {boolean} [log]
 * @property {number} [height]
 */

/** @typedef {{ frame: Frame, series: Series[], range: [number, number], heat?: Heat }} Drawing */

/** @type {Record<string, number>} How many samples a key moves the cursor by. */
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -15, PageDown: 15, Home: -1e9, End: 1e9 };

export class Chart extends HTMLElement {
  /** @type {uPlot | null} */
  plot = null;
  /** @type {Drawing | null} */
  #drawing = null;
  /** The labels and colours that `plot` was made for. */
  #madeFor = "";
  #look;
  #when = el("span", { class: "hint" });
  #area = el("div", { class: "plot" });
  #legend = new Keyed(el("dl", { class: "legend" }), () => {
    const [term, value] = [el("dt"), el("dd")];
    return { term, value, node: el("div", {}, term, value) };
  });
  #resizes = new ResizeObserver(() => this.#draw());
  #repaint = () => this.plot?.redraw(true, true);

  /** @param {Look} look */
  constructor(look) {
    super();
    this.#look = look;
    this.role = "group";
    this.ariaLabel = look.title;
    this.tabIndex = 0;
    this.#area.style.height = `${look.height ?? 120}px`;
    const title = el("div", { class: "chart-title" }, el("h3", {}, look.title), this.#when);
    this.append(title, this.#area, this.#legend.parent);
    this.addEventListener("keydown", (event) => this.#step(event));
    this.addEventListener("blur", () => this.#point(null));
  }

  connectedCallback() {
    this.#resizes.observe(this.#area);
    theme.addEventListener("change", this.#repaint);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    theme.removeEventListener("change", this.#repaint);
    this.plot?.destroy();
    this.plot = null;
  }

  /** @param {Drawing} drawing */
  update(drawing) {
    this.#drawing = drawing;
    this.#draw();
  }

  #draw() {
    const size = { width: this.#area.clientWidth, height: this.#area.clientHeight };
    if (!this.#drawing || !size.width) return;
    const { frame, series } = this.#drawing;
    /** @type {uPlot.AlignedData} */
    const data = [frame.times, ...series.map((one) => one.values)];
    const identity = series.map((one) => `${one.label} ${one.color}`).join();
    if (this.plot && identity === this.#madeFor) {
      if (this.plot.width !== size.width) this.plot.setSize(size);
      this.plot.setData(data);
    } else {
      this.plot?.destroy();
      this.plot = new uPlot({ ...size, ...this.#options(this.#drawing) }, data, this.#area);
      this.#madeFor = identity;
    }
    this.#describe();
  }

  /**
   * @param {Drawing} first
   * @returns {Omit<uPlot.Options, "width" | "height">}
   */
  #options(first) {
    const { kind, log = false, format, tick = format } = this.#look;
    const now = () => this.#drawing ?? first;
    /** @type {(series: Series) => uPlot.Series} */
    const style = ({ label, color: name, dashed }) => {
      const [paint, points] = [() => color(name), { show: false }];
      if (kind === "heat") return { label, points, paths: () => null };
      if (kind !== "lines") {
        const paths = stackedColumns(() => now().frame, kind === "shares");
        return { label, points, width: 0, fill: paint, paths };
      }
      const lone = { show: false, filter: loneMarks, size: 4, fill: paint };
      return { label, points: lone, width: 1.5, stroke: paint, dash: dashed ? [4, 6] : undefined };
    };
    return {
      ms: 1,
      padding: [8, 8, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { x: false, y: false },
        sync: { key: "time" },
      },
      scales: {
        x: { range: () => now().frame.range },
        y: { distr: log ? 3 : 1, range: () => now().range },
      },
      axes: axes(tick, log),
      series: [{}, ...first.series.map(style)],
      hooks: {
        setCursor: [() => this.#describe()],
        draw: [(plot) => drawHeat(plot, now().frame, now().heat)],
      },
    };
  }

  #describe() {
    if (!this.#drawing) return;
    const { frame, series } = this.#drawing;
    const pointed = this.plot?.cursor.idx;
    const index = Math.min(pointed ?? Number.POSITIVE_INFINITY, frame.times.length - 1);
    fill(this.#when, pointed != null && clock(frame.times[index]));
    const labels = series.map((one) => one.label);
    this.#legend.arrange(labels, { force: true }).forEach(({ term, value }, position) => {
      const { label, color, values } = series[position];
      term.style.setProperty("--swatch", `var(--${color})`);
      fill(term, label);
      fill(value, this.#look.format(values[index]));
    });
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    if (event.key === "Escape") this.#point(null);
    if (!this.plot || !(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const last = this.plot.data[0].length - 1;
    this.#point(Math.max(0, Math.min(last, (this.plot.cursor.idx ?? last) + STEPS[event.key])));
  }

  /**
   * Moves the cursor of every chart to a sample, or away.
   * @param {number | null} index
   */
  #point(index) {
    for (const plot of uPlot.sync("time").plots) {
      const left = index === null ? -10 : Math.max(0, plot.valToPos(plot.data[0][index], "x"));
      plot.setCursor({ left, top: index === null ? -10 : 1 });
    }
  }
}

customElements.define("berth-chart", Chart);
