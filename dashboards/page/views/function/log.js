// Follows a function's log, or one request's part of it, and can be paused.

import { Refusal, withQuery } from "../../api/client.js";
import { events } from "../../api/events.js";
import { pathOf } from "../../api/functions.js";
import { poll } from "../../api/poll.js";
import { rememberOptions } from "../../shell/route.js";
import { el, fill } from "../../ui/dom.js";
import { button } from "../../ui/fields.js";
import { card, Notice } from "../../ui/panels.js";
import { LogLines, MOST_LINES } from "./log-lines.js";

/** @import { Target } from "../../api/functions.js" */
/** @import { LogEntry } from "../../api/shapes.js" */

export class LiveLog {
  /** @type {string | null} */
  #request = null;
  /** @type {number | null} The id of the last entry that came. */
  #after = null;
  #paused = false;
  #state = el("span", { class: "hint" });
  #notice = new Notice();
  #pause = button("Pause", () => this.#setPaused(!this.#paused));
  #showAll = button("Show all requests", () => this.showRequest(null));
  #lines;
  #restart;

  /**
   * @param {Target} target
   * @param {AbortSignal} signal
   */
  constructor(target, signal) {
    this.#lines = new LogLines((id) => this.showRequest(id), signal);
    this.#showAll.hidden = true;
    const controls = el("div", { class: "controls" }, this.#state, this.#showAll, this.#pause);
    this.node = card("Log", controls, this.#notice.node, this.#lines.node);
    this.#restart = poll((signal) => this.#follow(target, signal), { everyMs: 2000, signal });
  }

  /** @param {string | null} id Null for all. */
  showRequest(id) {
    [this.#request, this.#after] = [id, null];
    this.#showAll.hidden = !id;
    rememberOptions({ request: id });
    this.#lines.reset({ whole: !id });
    this.#lines.node.focus();
    this.#setPaused(false);
  }

  /** @param {boolean} paused */
  #setPaused(paused) {
    this.#paused = paused;
    this.#lines.hold(paused);
    fill(this.#pause, paused ? "Resume" : "Pause");
    this.#restart();
  }

  /**
   * Reads until the stream ends. A pause closes it, so that it costs the server nothing.
   * @param {Target} target
   * @param {AbortSignal} signal
   */
  async #follow(target, signal) {
    if (this.#paused) return fill(this.#state, "paused");
    const [request_id, after] = [this.#request, this.#after];
    const last = request_id || after ? null : MOST_LINES;
    const path = withQuery(`${pathOf(target)}/logs`, { follow: "true", request_id, after, last });
    try {
      /** @type {AsyncGenerator<LogEntry[]>} */
      const batches = events(path, signal);
      for await (const entries of batches) {
        this.#notice.clear();
        fill(this.#state, request_id ? `request ${request_id}` : "live");
        this.#after = entries.at(-1)?.id ?? this.#after;
        this.#lines.add(entries);
      }
    } catch (error) {
      if (error instanceof Refusal) this.#notice.fail(error);
    }
    if (!signal.aborted) fill(this.#state, "reconnecting…");
  }
}
