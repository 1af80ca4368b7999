// A table whose rows are refreshed in place.

import { el, fill, Keyed } from "./dom.js";
import { Placeholder } from "./panels.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell
 * @property {"number" | "wide"} [kind] Numbers align right, and a wide column wraps.
 */

/** @template Row */
export class Table {
  /**
   * @param {string} label
   * @param {(row: Row) => string} key
   * @param {Column<Row>[]} columns The first names the row.
   */
  constructor(label, key, columns) {
    this.key = key;
    this.columns = columns;
    const body = el("tbody");
    this.rows = new Keyed(body, () => {
      const cells = columns.map(({ kind }, index) =>
        index ? el("td", { class: kind }) : el("th", { class: kind, scope: "row" }),
      );
      return { cells, node: el("tr", {}, ...cells) };
    });
    const titles = columns.map(({ title, kind }) => el("th", { scope: "col", class: kind }, title));
    const head = el("thead", {}, el("tr", {}, ...titles));
    const table = el("table", { "aria-label": label }, head, body);
    this.placeholder = new Placeholder(el("div", { class: "scroller" }, table));
    this.node = this.placeholder.node;
  }

  /**
   * @param {Row[]} rows
   * @param {string} whenEmpty
   * @param {{ force?: boolean }} [options] With `force`, no earlier row stays for being in use.
   */
  update(rows, whenEmpty, options) {
    this.rows.arrange(rows.map(this.key), options).forEach(({ cells }, index) => {
      this.columns.forEach(({ cell }, column) => {
        fill(cells[column], ...[cell(rows[index])].flat());
      });
    });
    this.placeholder.say(rows.length ? "" : whenEmpty);
  }
}
