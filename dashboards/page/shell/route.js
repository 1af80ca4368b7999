// Reads and writes the part of the address after `#`, which names the view and its options.

import { withQuery } from "../api/client.js";

/** @import { Caller } from "../api/shapes.js" */

/**
 * @typedef {object} Visit What a view is opened with.
 * @property {string[]} path
 * @property {URLSearchParams} options
 * @property {Caller} caller
 * @property {AbortSignal} signal Ends when the view is left.
 */

export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean), options: new URLSearchParams(query.join("?")) };
}

/**
 * Puts the open view's options in the address, for a reload or a link, without opening it again.
 * @param {Record<string, string | null>} options
 */
export function rememberOptions(options) {
  history.replaceState(null, "", withQuery(`#/${currentRoute().path.join("/")}`, options));
}

/**
 * @param {string} tenant
 * @param {string} name
 * @param {string} [request] The id of a request whose log to show.
 */
export function functionLink(tenant, name, request) {
  return withQuery(`#/functions/${tenant}/${name}`, { request });
}
