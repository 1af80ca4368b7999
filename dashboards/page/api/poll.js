// Repeats a read while its view is open and the tab is visible, and tracks whether the server answers.

import { Unreachable } from "./client.js";

/** @import { Notice } from "../ui/panels.js" */

const RETRY_MS = 2000;

/** Whether the open view's reads get answers. It fires `change`. */
class Connection extends EventTarget {
  /** @type {Set<object>} The polls whose last read got none. */
  #failing = new Set();
  /** @type {number | null} */
  lastAnswer = null;

  get lost() {
    return this.#failing.size > 0;
  }

  /**
   * @param {object} reader
   * @param {"answered" | "unanswered" | "ended"} outcome
   */
  report(reader, outcome) {
    if (outcome === "unanswered") this.#failing.add(reader);
    else this.#failing.delete(reader);
    if (outcome === "answered" && !this.lost) this.lastAnswer = Date.now();
    this.dispatchEvent(new Event("change"));
  }
}

export const connection = new Connection();

/**
 * Runs `read` now, and again `everyMs` after each run, until `signal` ends it. Runs never overlap.
 * With a `notice`, a refusal is shown there and a missing answer counts as a lost connection.
 * Without one, `read` reports its own failures.
 * @param {(signal: AbortSignal) => Promise<void>} read
 * @param {{ everyMs: number, signal: AbortSignal, notice?: Notice }} options
 * @returns {() => void} Gives up the run that is under way, and starts another.
 */
export function poll(read, { everyMs, signal, notice }) {
  let running = new AbortController();
  let timer = 0;

  function stop() {
    running.abort();
    clearTimeout(timer);
  }

  async function run() {
    stop();
    if (signal.aborted || document.hidden) return;
    running = new AbortController();
    const current = running.signal;
    const error = await read(current).catch((/** @type {Error} */ error) => error);
    if (current.aborted) return;
    const unanswered = error instanceof Unreachable;
    timer = setTimeout(run, unanswered ? RETRY_MS : everyMs);
    if (!notice) return;
    connection.report(run, unanswered ? "unanswered" : "answered");
    if (!error) notice.clear();
    else if (!unanswered) notice.fail(error);
  }

  document.addEventListener("visibilitychange", run, { signal });
  signal.addEventListener("abort", () => {
    stop();
    connection.report(run, "ended");
  });
  // After the caller has finished building its view.
  queueMicrotask(run);
  return run;
}
