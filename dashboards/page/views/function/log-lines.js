// Shows the newest entries of a log, and marks where some are missing.

import { el, isSelected } from "../../ui/dom.js";
import { moment, number, visible } from "../../ui/format.js";

/** @import { LogEntry } from "../../api/shapes.js" */

export const MOST_LINES = 500;
/** Entries are drawn this often, however fast they come. */
const DRAW_MS = 250;
/** No server restarts in less than this many microseconds. */
const RESTART_US = 100_000;

/**
 * What to say between two entries that should be consecutive.
 * @param {LogEntry} before
 * @param {LogEntry} entry
 */
function gap(before, entry) {
  const missing = entry.id - before.id - 1;
  if (missing <= 0 || entry.node) return null;
  // A log's ids count up from the time of its first entry, in microseconds, and so fall behind the clock.
  if (entry.id > Date.parse(before.time) * 1000 + RESTART_US) return "The log begins again here.";
  return `${number(missing)} ${missing === 1 ? "entry was" : "entries were"} dropped here.`;
}

export class LogLines {
  /** @type {LogEntry[]} Those that have come and are not drawn yet. */
  #waiting = [];
  /** @type {LogEntry | null} */
  #lastDrawn = null;
  #whole = true;
  #held = false;
  #open = false;
  #empty = el("p", { class: "empty" }, "Loading…");
  #list = el("ol");
  #onRequest;
  node = el(
    "div",
    { class: "log", role: "log", "aria-label": "Entries", "aria-live": "off", tabindex: 0 },
    this.#empty,
    this.#list,
  );

  /**
   * @param {(id: string) => void} onRequest
   * @param {AbortSignal} signal
   */
  constructor(onRequest, signal) {
    this.#onRequest = onRequest;
    const timer = setInterval(() => this.#draw(), DRAW_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** @param {{ whole: boolean }} options One request's entries are not consecutive. */
  reset({ whole }) {
    [this.#waiting, this.#lastDrawn, this.#whole, this.#open] = [[], null, whole, false];
    this.#list.replaceChildren();
    this.#empty.textContent = "Loading…";
    this.#empty.hidden = false;
  }

  /** @param {boolean} held */
  hold(held) {
    this.#held = held;
  }

  /** @param {LogEntry[]} entries */
  add(entries) {
    // One fewer than fit, which leaves room to say that others were left out.
    this.#waiting = [...this.#waiting, ...entries].slice(1 - MOST_LINES);
    if (this.#open) return;
    this.#open = true;
    this.#empty.textContent = this.#whole
      ? "Nothing has been logged since the server started."
      : "The log has nothing from this request. It wrote nothing, or that has been dropped.";
  }

  #draw() {
    if (!this.#waiting.length || this.#held || isSelected(this.#list)) return;
    const { scrollHeight, scrollTop, clientHeight } = this.node;
    const atEnd = scrollHeight - scrollTop - clientHeight < 24;
    for (const entry of this.#waiting.splice(0)) {
      const missing = this.#whole && this.#lastDrawn && gap(this.#lastDrawn, entry);
      if (missing) this.#list.append(el("li", { class: "gap" }, missing));
      this.#list.append(this.#line(entry));
      this.#lastDrawn = entry;
    }
    for (const old of [...this.#list.children].slice(0, -MOST_LINES)) old.remove();
    this.#empty.hidden = true;
    if (atEnd) this.node.scrollTop = this.node.scrollHeight;
  }

  /** @param {LogEntry} entry */
  #line({ time, version, request_id: id, stream, error, text, node }) {
    // Hundreds of stops would trap a keyboard, which reaches requests from the tables instead.
    const attributes = { type: "button", class: "link", tabindex: -1, title: `Show only ${id}` };
    return el(
      "li",
      {},
      el("time", { datetime: time }, moment(time)),
      el("span", {}, node ? `v${version} on ${visible(node)}` : `v${version}`),
      el("button", { ...attributes, onclick: () => this.#onRequest(id) }, id.slice(-8)),
      el("span", { class: error ? "source bad" : "source" }, error ?? stream),
      el("samp", {}, visible(text)),
    );
  }
}
