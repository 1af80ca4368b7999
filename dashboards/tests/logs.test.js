// A function's log and failures, which hold whatever guests and their clients wrote.

import assert from "node:assert/strict";
import { test } from "node:test";
import { printing, probe } from "./rig/artifacts.js";
import { card, open, press } from "./rig/browser.js";
import { pathOf, Server } from "./rig/server.js";

const server = await Server.start({ BERTH_RETENTION_FUNCTION_LOG_KIB: "128" });
const markup = (id) => `<img src=x id=${id} onerror=alert(1)>`;

async function assertNoMarkup(page) {
  assert.equal(await page.locator("main img").count(), 0);
}

test("markup in a log line or a logged header is shown as text", async (t) => {
  await server.deploy("acme/echo", probe());
  await server.api("PATCH", pathOf("acme/echo"), { env: { NOTE: markup("line") } });
  const page = await open(t, server, "/functions/acme/echo");
  const log = page.getByRole("log");
  await log.getByText("Nothing has been logged").waitFor();
  await server.call("acme/echo/log-env?padding=0", { "x-note": markup("header") });
  await log.getByText(`NOTE=${markup("line")}`, { exact: true }).waitFor();
  await log.getByText(`HTTP_X_NOTE=${markup("header")}`, { exact: true }).waitFor();
  await assertNoMarkup(page);

  await server.call("acme/echo/log");
  await log.getByText(String.raw`before\u{1b}[2J`).waitFor();
});

test("markup in a failure's cause is shown as text, and leads to that request's log", async (t) => {
  await server.deploy("acme/garbled", printing(`${markup("cause")}\n\n`));
  await server.load("acme/garbled/", 2);
  const page = await open(t, server, "/overview");
  const failure = card(page, "Recent failures")
    .getByRole("row")
    .filter({ hasText: markup("cause") });
  await failure.first().waitFor();
  await assertNoMarkup(page);

  await failure.first().getByTitle("Show the log").click();
  const entries = page
    .getByRole("log")
    .getByRole("listitem")
    .filter({ hasText: markup("cause") });
  await entries.waitFor();
  assert.equal(await entries.count(), 1);
  await press(page, "Show all requests");
  await entries.nth(1).waitFor();
  await assertNoMarkup(page);
});

test("a log can be paused, says what it missed, and keeps a bounded number of lines", async (t) => {
  await server.deploy("acme/chatty", probe());
  const page = await open(t, server, "/functions/acme/chatty");
  const lines = page.getByRole("log").getByRole("listitem");
  await server.call("acme/chatty/flood-log?lines=3&width=1");
  await lines.nth(2).waitFor();

  await press(page, "Pause");
  await server.load("acme/chatty/flood-log?lines=1000&width=20", 3);
  await page.clock.runFor(1000);
  assert.equal(await lines.count(), 3);

  await press(page, "Resume");
  await page.getByText(/^[\d,]+ entries were dropped here/).waitFor();
  await server.call("acme/chatty/log");
  await page.getByText("said on stderr").waitFor();
  assert.equal(await lines.count(), 500);
});
