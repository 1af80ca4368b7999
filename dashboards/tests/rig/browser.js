// Opens the dashboard in headless Chromium. A test fails if its page reaches for another origin,
// puts the token in an address, breaks the content security policy or logs an error.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { PATIENCE_MS } from "./waiting.js";

function findChromium() {
  const program = process.env.CHROMIUM || "chromium";
  if (program.includes("/")) return program;
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, program));
  return paths.find(existsSync) ?? assert.fail(`${program} is not on the PATH: set CHROMIUM`);
}

const browser = await chromium.launch({
  executablePath: findChromium(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/** Serves the page from `folder` in place of the binary's copy, under the server's policy. */
async function serveFrom(folder, page, server) {
  const policy = (await fetch(server.adminUrl)).headers.get("content-security-policy");
  const headers = policy ? { "content-security-policy": policy } : {};
  await page.route(
    ({ pathname }) => pathname === "/" || pathname.startsWith("/dashboard/"),
    (route) => {
      const file = new URL(route.request().url()).pathname.slice("/dashboard/".length);
      return route.fulfill({ headers, path: join(folder, file || "index.html") });
    },
  );
}

/**
 * Opens a tab at `hash` for the test `t`, and signs in unless `token` is null. Chromium logs each
 * request that fails, so `failing` matches those that the test means to cause.
 */
export async function open(t, server, hash, { token = server.token, failing, ...context } = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...context });
  page.setDefaultTimeout(PATIENCE_MS);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("console", (message) => {
    const text = message.text();
    const meant = text.startsWith("Failed to load resource") && failing?.test(text);
    if (["error", "warning"].includes(message.type()) && !meant) problems.push(text);
  });
  page.on("request", (request) => {
    const url = request.url();
    if (!url.startsWith(`${server.adminUrl}/`) || url.includes(token ?? server.token)) {
      problems.push(`a request for ${url}`);
    }
  });
  t.after(async () => {
    const seen = [...problems];
    await page.close();
    assert.deepEqual(seen, []);
  });
  if (process.env.BERTH_PAGE) await serveFrom(process.env.BERTH_PAGE, page, server);
  await page.clock.install();
  await page.goto(`${server.adminUrl}/#${hash}`);
  if (token) await signIn(page, token);
  return page;
}

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");
  await page.getByRole("navigation").waitFor();
}

/** Moves the page's clock on, so that whatever it polls is due. */
export function skipToNextPoll(page) {
  return page.clock.fastForward(5000);
}

export function press(scope, name) {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function card(page, name) {
  return page.getByRole("region", { name, exact: true });
}

/** The text of each cell in a table's body. */
export function rowsOf(page, name) {
  const rows = page.getByRole("table", { name, exact: true }).locator("tbody tr");
  return rows.evaluateAll((rows) =>
    rows.map((row) => [...row.cells].map((one) => one.textContent)),
  );
}

/** What uPlot is drawing: the times, the values of each series by its label, and the y range. */
export function plotted(scope, name) {
  return scope.getByRole("group", { name, exact: true }).evaluate(({ plot }) => ({
    ...Object.fromEntries(plot.series.map(({ label }, index) => [label, plot.data[index]])),
    times: plot.data[0],
    range: [plot.scales.y.min, plot.scales.y.max],
  }));
}

/** Drops a file on `target`, as from a file manager. */
export async function drop(target, name, bytes) {
  const dataTransfer = await target.evaluateHandle(
    (_, [name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    [name, [...bytes]],
  );
  await target.dispatchEvent("drop", { dataTransfer });
}
