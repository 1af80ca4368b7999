// Serves a module's default export, as `fetch(request, env, context)`.

import { getAll } from "wasi:config/store@0.2.0-rc.1";
import "./errors.js";
import { assets } from "./assets.js";
import { Store } from "./store.js";

/**
 * @typedef {{ waitUntil(work: Promise<unknown>): void, passThroughOnException(): void }} Context
 * @typedef {(input: any, env: object, context: Context) => any} Handler
 * @typedef {{ fetch?: Handler, scheduled?: Handler }} App
 */

// A service worker adds its own listener, and has no default export.
let listened = false;
const listen = globalThis.addEventListener;
globalThis.addEventListener = /** @type {typeof listen} */ (
  (/** @type {Parameters<typeof listen>} */ ...all) => {
    listened ||= all[0] === "fetch";
    listen(...all);
  }
);

/**
 * This runs when the project is built. Only the listener runs for each request.
 * @param {{ default?: App }} project
 * @param {Record<string, string>} stores The store behind each name on `env`.
 */
export function serve({ default: app }, stores) {
  if (app?.fetch || app?.scheduled) {
    listen("fetch", (received) => {
      const event = /** @type {FetchEvent} */ (received);
      event.respondWith(answer(app, stores, event));
    });
  } else if (!listened) {
    throw new TypeError("the entry point must `export default` an object with a `fetch` method");
  }
}

/**
 * @param {App} app
 * @param {Record<string, string>} stores
 * @param {FetchEvent} event
 * @returns {Promise<Response>}
 */
async function answer(app, stores, event) {
  const { request } = event;
  const bound = Object.entries(stores).map(([name, store]) => [name, new Store(store)]);
  const env = { ASSETS: assets, ...Object.fromEntries([...bound, ...getAll()]) };
  /** @type {Context} */
  const context = {
    waitUntil: (work) => event.waitUntil(Promise.resolve(work).catch(report)),
    passThroughOnException() {},
  };
  try {
    const cron = app.scheduled && request.headers.get("berth-schedule");
    if (cron) {
      const scheduledTime = Date.parse(request.headers.get("berth-scheduled-time") ?? "");
      await app.scheduled?.({ cron, scheduledTime }, env, context);
      return new Response(null, { status: 204 });
    }
    if (!app.fetch) return new Response("Not found\n", { status: 404 });
    const response = await app.fetch(request, env, context);
    if (response instanceof Response) return response;
    throw new TypeError(`fetch must give a Response, and gave ${response}`);
  } catch (error) {
    report(error);
    return new Response("Internal Server Error\n", { status: 500 });
  }
}

/** @param {unknown} error */
function report(error) {
  console.error("Uncaught", error);
}
