// The view of a cluster's nodes, on a real NATS server.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { answering, printing } from "./rig/artifacts.js";
import { card, open, rowsOf, skipToNextPoll } from "./rig/browser.js";
import { Server } from "./rig/server.js";
import { eventually } from "./rig/waiting.js";

/** Gives its URL, or null if it is not installed. */
async function startNats() {
  const store = await mkdtemp(join(tmpdir(), "berth-nats-"));
  const nats = spawn("nats-server", ["-js", "-sd", store, "-a", "127.0.0.1", "-p", "-1"]);
  process.on("exit", () => nats.kill("SIGKILL"));
  after(async () => {
    if (nats.kill("SIGKILL")) await once(nats, "exit");
    await rm(store, { recursive: true });
  });
  if ((await once(nats, "spawn").catch(() => null)) === null) return null;
  let log = "";
  nats.stderr.on("data", (text) => {
    log += text;
  });
  await eventually(() => assert.match(log, /Server is ready/));
  return `nats://${log.match(/client connections on (\S+)/)[1]}`;
}

const url = await startNats();
const skip = !url && "nats-server is not installed; scripts/test gets it";
const nodes = [];
for (const name of url ? ["east", "<b>west"] : []) {
  const cluster = { BERTH_NATS_URL: url, BERTH_SECRETS_KEY: "11".repeat(32) };
  nodes.push(await Server.start({ ...cluster, BERTH_NATS_NODE: name }));
}

test("a single server is one node, and says so", async (t) => {
  const page = await open(t, await Server.start(), "/nodes");
  await page.getByText("a single server, with no NATS").waitFor();
  await page.getByText("No node has had a request").waitFor();
});

test("nodes, their merged latency and their logs show, and so does a death", {
  skip,
}, async (t) => {
  const [east, west] = nodes;
  await east.deploy("acme/broken", printing("no headers"), "packed");
  await east.deploy("acme/shop", answering("hi"), "guard");
  await eventually(async () => {
    const rollout = await east.api("GET", "tenants/acme/functions/shop/rollout");
    assert(rollout.complete && rollout.nodes.length === 2);
  });
  await west.load("acme/shop/", 20);
  await west.call("acme/broken/");

  const page = await open(t, east, "/functions/acme/broken");
  await card(page, "Log").getByText("v1 on <b>west").waitFor();
  await page.getByRole("link", { name: "Nodes" }).click();
  await page.getByText("from the merged histograms of 2 nodes").waitFor();
  const states = async () => (await rowsOf(page, "Nodes")).map((row) => row.slice(0, 2));
  assert.deepEqual(await states(), [
    ["<b>west", "ready"],
    ["east (this one)", "ready"],
  ]);
  const backends = await rowsOf(page, "Backends");
  assert.deepEqual(
    backends.map((row) => [row[0], row[2]]),
    [
      ["packed", "100%"],
      ["guard", "0%"],
    ],
  );

  await west.kill();
  await skipToNextPoll(page);
  await card(page, "Each node").getByText("unreachable").waitFor();
});
