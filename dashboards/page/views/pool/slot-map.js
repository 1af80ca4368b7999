// Draws a pool's slots as cells, grouped by state. Most slots are free, so the scale is set by
// those that are not, and free ones only fill the room that is left.

import { sum } from "../../api/timeline.js";
import { el, fill } from "../../ui/dom.js";
import { number, plural } from "../../ui/format.js";

/** @import { Slots } from "../../api/shapes.js" */

const CELLS = 200;
/** @type {(keyof Slots)[]} */
const TAKEN = ["busy", "warm", "dirty", "retired"];
/** @type {(keyof Slots)[]} */
const STATES = [...TAKEN, "free"];
const MEANINGS = {
  busy: "Has a live sandbox",
  warm: "Clean, and kept for one function",
  dirty: "Awaits teardown",
  retired: "Will not be used again",
  free: "Ready for any function",
};

/**
 * The smallest power of two at which all the slots that are not free fit.
 * @param {Slots} slots
 */
export function slotsPerCell(slots) {
  let perCell = 1;
  while (sum(TAKEN, (state) => Math.ceil(slots[state] / perCell)) >= CELLS) perCell *= 2;
  return perCell;
}

export class SlotMap {
  #cells = Array.from({ length: CELLS }, () => el("span"));
  #scale = el("span", { class: "hint" });
  #counts = STATES.map(() => el("dd"));
  node = el(
    "div",
    { role: "group", "aria-label": "Slots" },
    el("div", { class: "chart-title" }, el("h3", {}, "Slots"), this.#scale),
    el("div", { class: "slot-map", "aria-hidden": "true" }, ...this.#cells),
    el(
      "dl",
      { class: "legend" },
      ...STATES.map((state, index) => {
        const term = el("dt", { "data-state": state, title: MEANINGS[state] }, state);
        return el("div", {}, term, this.#counts[index]);
      }),
    ),
  );

  /**
   * @param {Slots} slots
   * @param {number} perCell
   */
  update(slots, perCell) {
    // Rounded up, so that a single slot in a state still shows.
    const states = STATES.flatMap((state) =>
      Array(Math.min(CELLS, Math.ceil(slots[state] / perCell))).fill(state),
    );
    this.#cells.forEach((cell, index) => {
      cell.dataset.state = states[index] ?? "";
    });
    STATES.forEach((state, index) => {
      fill(this.#counts[index], number(slots[state]));
    });
    const drawn = states.slice(0, CELLS).filter((state) => state === "free").length * perCell;
    const undrawn = slots.free > drawn && `; ${number(slots.free - drawn)} more are free`;
    fill(
      this.#scale,
      `a cell is ${perCell > 1 ? "up to " : ""}${plural(perCell, "slot")}`,
      undrawn,
    );
  }
}
