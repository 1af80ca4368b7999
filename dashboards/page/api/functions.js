// Reads and changes one function. Each change holds only if the function is as the caller saw it.

import { credentials, failure, get, send, Unreachable, withQuery } from "./client.js";

/** @import { Deployed, Listing, Page, Version } from "./shapes.js" */
/** @typedef {{ tenant: string, name: string }} Target */

const UNKNOWN_OUTCOME =
  "The connection broke before the server answered. Check the versions before you try again.";

/** @param {Target} target */
export function pathOf({ tenant, name }) {
  return `v1/tenants/${encodeURIComponent(tenant)}/functions/${encodeURIComponent(name)}`;
}

/**
 * The function's row in the list, if it exists.
 * @param {Target} target
 * @param {AbortSignal} [signal]
 */
export async function findListed({ tenant, name }, signal) {
  // Of the names that begin with this one, it sorts first.
  const query = { tenant, search: `${tenant}/${name}`, sort: "name", limit: 1 };
  /** @type {Listing} */
  const { items, window_s } = await get(withQuery("v1/functions", query), signal);
  return { listed: items.find((item) => item.name === name), window_s };
}

/**
 * All that are kept, newest first.
 * @param {Target} target
 * @param {AbortSignal} signal
 */
export async function versionsOf(target, signal) {
  /** @type {Version[]} */
  const versions = [];
  /** @type {string | null} */
  let after = null;
  do {
    /** @type {Page<Version>} */
    const page = await get(withQuery(`${pathOf(target)}/versions`, { after, limit: 1000 }), signal);
    versions.push(...page.items);
    after = page.next;
  } while (after);
  return versions.reverse();
}

/**
 * @param {Deployed} seen
 * @param {string} method
 * @param {string} path
 * @param {object} body
 */
async function change(seen, method, path, body) {
  const headers = { "content-type": "application/json", "if-match": `"${seen.revision}"` };
  await send(path, { method, headers, body: JSON.stringify(body) }).catch((error) => {
    throw error instanceof Unreachable ? new Unreachable(UNKNOWN_OUTCOME) : error;
  });
}

/**
 * @param {Deployed} seen
 * @param {number} version
 */
export function sendAllTraffic(seen, version) {
  return change(seen, "PUT", `${pathOf(seen)}/traffic`, { [version]: 100 });
}

/**
 * @param {Deployed} seen
 * @param {string} backend
 */
export function changeBackend(seen, backend) {
  return change(seen, "PATCH", pathOf(seen), { backend });
}

/**
 * Deploys with XMLHttpRequest, since fetch does not report an upload's progress.
 * @param {Target} target
 * @param {{ file: File, backend: string, seen: Deployed | null }} what With no `seen`, it only creates.
 * @param {(fraction: number) => void} onProgress
 * @returns {Promise<Deployed>}
 */
export function deploy(target, { file, backend, seen }, onProgress) {
  return new Promise((resolve, reject) => {
    const { token } = credentials;
    const request = new XMLHttpRequest();
    request.open("PUT", withQuery(pathOf(target), { backend }));
    request.setRequestHeader("authorization", `Bearer ${token}`);
    request.setRequestHeader("content-type", "application/octet-stream");
    if (seen) request.setRequestHeader("if-match", `"${seen.revision}"`);
    else request.setRequestHeader("if-none-match", "*");
    request.upload.onprogress = ({ loaded, total }) => onProgress(total ? loaded / total : 1);
    request.onerror = () => reject(new Unreachable(UNKNOWN_OUTCOME));
    request.onload = () => {
      if (request.status === 201) resolve(JSON.parse(request.responseText));
      else reject(failure(request.status, request.responseText, token));
    };
    request.send(file);
  });
}
