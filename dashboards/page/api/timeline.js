// Keeps the server's recent samples up to date, and does the sums that views draw from them.

import { get, withQuery } from "./client.js";

/** @import { Activity, Sample, Timeline } from "./shapes.js" */

export const RANGES = {
  "5m": { label: "5 minutes", step_s: 1, spanMs: 300_000, everyMs: 2000 },
  "1h": { label: "1 hour", step_s: 15, spanMs: 3_600_000, everyMs: 5000 },
};
/** What the API gives as the backend of requests that reached no function. */
export const NO_BACKEND = "none";
/** Headline figures cover this long, so that they do not flicker. It is one step of either range. */
export const RECENT_MS = 15_000;

export class History {
  /** @type {Timeline | null} */
  #timeline = null;

  /**
   * @param {(typeof RANGES)[keyof typeof RANGES]} range
   * @param {string} tenant Empty for all that the token may see.
   */
  constructor(range, tenant) {
    this.range = range;
    this.tenant = tenant;
  }

  /**
   * Fetches the samples that are new, and gives all that are in the range.
   * @param {AbortSignal} signal
   * @returns {Promise<Timeline>}
   */
  async refresh(signal) {
    const { step_s, spanMs } = this.range;
    const known = this.#timeline;
    const query = { step_s, tenant: this.tenant, after: known?.samples.at(-1)?.time_ms };
    /** @type {Timeline} */
    const fresh = await get(withQuery("v1/timeline", query), signal);
    if (known && known.started_ms !== fresh.started_ms) {
      this.#timeline = null;
      return this.refresh(signal);
    }
    const samples = [...(known?.samples ?? []), ...fresh.samples];
    this.#timeline = { ...fresh, samples: newest(samples, spanMs) };
    return this.#timeline;
  }
}

/**
 * @param {Sample[]} samples
 * @param {number} spanMs
 */
export function newest(samples, spanMs) {
  const from = (samples.at(-1)?.time_ms ?? 0) - spanMs;
  // By its middle, so that a timer's jitter does not decide whether a sample is in.
  return samples.filter((sample) => sample.time_ms - sample.duration_ms / 2 > from);
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} value
 */
export function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

/**
 * @param {Sample[]} samples
 * @param {(sample: Sample) => number} count
 */
export function perSecond(samples, count) {
  return (1000 * sum(samples, count)) / (sum(samples, (sample) => sample.duration_ms) || 1);
}

/**
 * @param {Sample[]} samples
 * @param {(sample: Sample) => number} count
 */
export function rates(samples, count) {
  return samples.map((sample) => perSecond([sample], count));
}

/**
 * Counts `key` in a sample, over all its backends.
 * @param {"requests" | "errors" | "cpu_ms" | "preemptions"} key
 */
export function overBackends(key) {
  return (/** @type {Sample} */ sample) => sum(sample.backends, (activity) => activity[key]);
}

/**
 * @param {Sample} sample
 * @param {string} backend
 * @returns {Activity | undefined}
 */
export function activityOf(sample, backend) {
  return sample.backends.find((activity) => activity.backend === backend);
}

/**
 * The backends that did anything in `samples`, by name.
 * @param {Sample[]} samples
 */
export function activeBackends(samples) {
  const names = new Set(samples.flatMap((sample) => sample.backends.map((one) => one.backend)));
  names.delete(NO_BACKEND);
  return [...names].sort();
}
