// When the page asks the server, and what it says when there is no answer or no data.

import assert from "node:assert/strict";
import { test } from "node:test";
import { probe } from "./rig/artifacts.js";
import { card, open, skipToNextPoll } from "./rig/browser.js";
import { Server } from "./rig/server.js";

const server = await Server.start();
await server.deploy("acme/api", probe());

test("a lost server is announced, and the charts and the log recover by themselves", async (t) => {
  await server.load("acme/api/log", 3);
  const overview = await open(t, server, "/overview", { failing: /net::/ });
  const details = await open(t, server, "/functions/acme/api", { failing: /net::/ });
  await overview.getByText("3 requests in the range").waitFor();
  await details.getByText("said on stdout").nth(2).waitFor();

  await server.kill();
  for (const page of [overview, details]) {
    await skipToNextPoll(page);
    await page.getByRole("alert").getByText("The server cannot be reached").waitFor();
    await page.getByText(/The last data is \d+ \w+ old/).waitFor();
  }
  assert(await card(overview, "packed").isVisible());

  await server.run();
  await server.call("acme/api/log");
  await overview.getByText("1 request in the range").waitFor();
  await details.getByText("The log begins again here").waitFor();
  for (const page of [overview, details])
    await page.getByRole("alert").waitFor({ state: "hidden" });
});

test("only the open view polls, and a hidden tab does not", async (t) => {
  const page = await open(t, server, "/functions/acme/api");
  await card(page, "Log").getByText("live").waitFor();
  const logClosed = page.waitForEvent("requestfailed", (request) => /logs/.test(request.url()));
  await page.getByRole("link", { name: "Pool and scheduler" }).click();
  await logClosed;
  await card(page, "Queue depth").waitFor();

  // In the page, so that the count is exact at each step.
  await page.evaluate(() => {
    const { fetch } = window;
    window.asked = [];
    window.fetch = (path, options) => {
      window.asked.push(path.split("?")[0]);
      return fetch(path, options);
    };
  });
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
      return window.asked.splice(0);
    }, value);
  const polled = page.waitForRequest(/timeline.*after=/);
  await skipToNextPoll(page);
  await polled;
  assert.deepEqual(new Set(await setHidden(true)), new Set(["v1/timeline"]));
  await page.clock.runFor(30_000);
  assert.deepEqual(await setHidden(true), []);
  assert.deepEqual(await setHidden(false), ["v1/timeline"]);
});

test("a server's error is shown until it passes", async (t) => {
  const page = await open(t, server, "/functions", { failing: /500/ });
  await page.route(/timeline/, (route) =>
    route.fulfill({ status: 500, json: { detail: "it broke" } }),
  );
  await page.getByRole("link", { name: "Overview" }).click();
  await page.getByText("it broke").waitFor();
  await page.unroute(/timeline/);
  await page.getByText("Cores in use").waitFor();
  assert.equal(await page.getByText("it broke").count(), 0);
});

test("a server that keeps no metrics says so, and shows no zeros", async (t) => {
  const page = await open(t, await Server.start({ BERTH_METRICS_ENABLED: "false" }), "/overview");
  await page.getByText("metrics.enabled is off").waitFor();
  assert(!(await page.getByText("Requests per second").isVisible()));
  await page.getByRole("link", { name: "Functions" }).click();
  await page.getByText("is not counted").waitFor();
});
