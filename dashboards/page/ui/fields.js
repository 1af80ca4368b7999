// Labelled form controls, some of which take their choices from the server.

import { get } from "../api/client.js";
import { poll } from "../api/poll.js";
import { el } from "./dom.js";

/** @import { Backend, Page } from "../api/shapes.js" */

let fields = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  control.id = `field-${++fields}`;
  return el("div", { class: "field" }, el("label", { for: control.id }, label), control);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {"primary" | "link"} [look]
 */
export function button(label, onclick, look) {
  return el("button", { type: "button", class: look, onclick }, label);
}

/**
 * Marks a button as having nothing to do. Unlike `disabled`, this lets it keep the focus.
 * @param {HTMLElement} control
 * @param {boolean} idle
 */
export function setIdle(control, idle) {
  control.setAttribute("aria-disabled", String(idle));
}

/**
 * @param {Record<string, string>} labels By value.
 * @param {string | null} chosen The first is taken if this is not among them.
 */
export function select(labels, chosen) {
  const options = Object.entries(labels).map(([value, label]) =>
    el("option", { value, selected: value === chosen }, label),
  );
  return el("select", {}, ...options);
}

/**
 * Reads `path` until that works once.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
function eventually(path, signal) {
  const done = new AbortController();
  return new Promise((resolve) => {
    const read = async (/** @type {AbortSignal} */ signal) => {
      resolve(await get(path, signal));
      done.abort();
    };
    signal.addEventListener("abort", () => done.abort());
    poll(read, { everyMs: 5000, signal: done.signal });
  });
}

/**
 * The names of the first thousand tenants.
 * @param {AbortSignal} signal
 */
export async function tenantNames(signal) {
  /** @type {string[]} */
  const names = [];
  // A page also ends at a number of bytes.
  for (let after = ""; names.length < 1000; ) {
    /** @type {Page<{ name: string }>} */
    const { items, next } = await eventually(`v1/tenants?limit=1000${after}`, signal);
    names.push(...items.map((tenant) => tenant.name));
    if (!next) break;
    after = `&after=${next}`;
  }
  return names;
}

/**
 * A choice of one tenant or all.
 * @param {Promise<string[]>} names
 * @param {string} chosen
 */
export function tenantSelect(names, chosen) {
  const control = select({ "": "All tenants" }, null);
  if (chosen) control.add(new Option(chosen, chosen, true, true));
  names.then((names) => {
    control.append(...names.filter((name) => name !== chosen).map((name) => new Option(name)));
  });
  return control;
}

/**
 * The backends that the caller can deploy to.
 * @param {AbortSignal} signal
 * @returns {Promise<Backend[]>}
 */
export function backendList(signal) {
  return eventually("v1/backends", signal);
}

/**
 * @param {Promise<Backend[]>} backends
 * @param {string} none The label for choosing none.
 */
export function backendSelect(backends, none) {
  const control = select({ "": none }, null);
  backends.then((backends) => {
    for (const { name, available, reason } of backends) {
      const attributes = { value: name, disabled: !available, title: reason ?? undefined };
      control.append(el("option", attributes, available ? name : `${name} (unavailable)`));
    }
  });
  return control;
}
