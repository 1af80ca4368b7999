// Writes numbers, times and guests' text for people. A missing value is a dash, never a zero.

/** @import { Traffic } from "../api/shapes.js" */
/** @typedef {number | null | undefined} Value */

const MISSING = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {Value} value */
export function number(value) {
  if (value == null) return MISSING;
  return (value >= 100 ? whole : value >= 1 ? threeDigits : twoDigits).format(value);
}

/** @param {Value} value */
export function compact(value) {
  return value == null ? MISSING : short.format(value);
}

/** @param {Value} ms */
export function duration(ms) {
  if (ms == null) return MISSING;
  if (ms === 0) return "0";
  if (ms < 0.9995) return `${threeDigits.format(ms * 1000)} µs`;
  return ms < 999.5 ? `${threeDigits.format(ms)} ms` : `${threeDigits.format(ms / 1000)} s`;
}

/**
 * @param {number} part
 * @param {number} total
 */
export function percent(part, total) {
  if (!total) return MISSING;
  const share = (100 * part) / total;
  return share > 0 && share < 0.01 ? "<0.01%" : `${number(share)}%`;
}

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${number(count / 1024 ** power)} ${units[power]}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const pad = (/** @type {number} */ part) => String(part).padStart(2, "0");

/**
 * The time of day where the browser is.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(pad).join(":");
}

/** @param {string} time */
export function dateAndClock(time) {
  const date = new Date(time);
  const day = [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(pad).join("-");
  return `${day} ${clock(time)}`;
}

/**
 * The time of day, with the date unless that is today.
 * @param {string} time
 */
export function moment(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return today ? clock(time) : dateAndClock(time);
}

/** @param {number} ms */
export function age(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return plural(seconds, "second");
  if (seconds < 7200) return plural(Math.floor(seconds / 60), "minute");
  return plural(Math.floor(seconds / 3600), "hour");
}

/** @param {Traffic} traffic */
export function split(traffic) {
  const shares = Object.entries(traffic);
  if (shares.length === 1) return `v${shares[0][0]}`;
  return shares.map(([version, share]) => `v${version} ${share}%`).join(", ") || "none";
}

/**
 * Spells out the characters that would be invisible, or would reorder the text around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u{${character.charCodeAt(0).toString(16)}}`,
  );
}
