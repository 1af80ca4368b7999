// An operator's path through the page: sign in, deploy, watch the load, and undo a change.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answering } from "./rig/artifacts.js";
import { card, drop, open, plotted, press, rowsOf, signIn } from "./rig/browser.js";
import { pathOf, Server } from "./rig/server.js";
import { eventually } from "./rig/waiting.js";

const server = await Server.start();
await server.api("PUT", "tenants/acme", {});

async function confirm(page, action) {
  await press(page.getByRole("dialog"), action);
}

/** The requests that a chart of rates stands for. */
function area({ times, requests }) {
  const seconds = (index) => (index ? (times[index] - times[index - 1]) / 1000 : 1);
  return requests.reduce((total, rate, index) => total + rate * seconds(index), 0);
}

test("only the right token signs in, and it lasts until signing out", async (t) => {
  const page = await open(t, server, "/functions", { token: null, failing: /401/ });
  for (const wrong of ["wrong", "tökén ✓"]) {
    await page.getByLabel("Token").fill(wrong);
    await press(page, "Sign in");
    await page.getByText("That token is wrong").waitFor();
  }
  await signIn(page, server.token);
  await page.reload();
  await page.getByRole("heading", { name: "Functions" }).waitFor();
  const kept = () =>
    page.evaluate(() => [sessionStorage.length, localStorage.length, document.cookie]);
  assert.deepEqual(await kept(), [1, 0, ""]);

  await press(page, "Sign out");
  await page.getByLabel("Token").waitFor();
  assert.deepEqual(await kept(), [0, 0, ""]);
});

test("functions deployed to two backends show their load side by side", async (t) => {
  const page = await open(t, server, "/overview");
  await page.getByText("No request has reached a function").waitFor();
  const sent = { packed: 120, guard: 40 };
  for (const backend of Object.keys(sent)) {
    await page.getByRole("link", { name: "Functions" }).click();
    await drop(card(page, "Deployed"), `On ${backend}.wasm`, answering(backend));
    const form = card(page, "New function");
    await form.getByLabel("Tenant").fill("acme");
    await form.getByLabel("Backend").selectOption(backend);
    await press(form, "Deploy");
    await page.getByRole("heading", { name: `acme/on-${backend}` }).waitFor();
  }

  await page.getByRole("link", { name: "Overview" }).click();
  for (const [backend, count] of Object.entries(sent)) {
    await server.load(`acme/on-${backend}/`, count);
  }
  for (const [backend, count] of Object.entries(sent)) {
    const column = card(page, backend);
    await column.getByText(`${count} requests in the range`).waitFor();
    const rate = await plotted(column, "Requests per second");
    assert(Math.abs(area(rate) - count) < count / 10, `${backend} shows ${area(rate)} requests`);
    assert(rate.errors.every((errors) => errors === 0));

    const latency = await plotted(column, "Latency");
    for (const [index, time] of latency.times.entries()) {
      const [p50, p99, p999] = ["p50", "p99", "p99.9"].map((label) => latency[label][index]);
      const busy = rate.requests[rate.times.indexOf(time)];
      if (busy === 0) assert.deepEqual([p50, p99, p999], [null, null, null]);
      if (busy > 0) assert(p50 > 0 && p50 <= p99 && p99 <= p999);
    }
    assert((await plotted(column, "Time by phase")).run.some((ms) => ms > 0));
  }
  for (const chart of ["Requests per second", "Latency", "Latency heat map"]) {
    const range = async (backend) => (await plotted(card(page, backend), chart)).range;
    assert.deepEqual(await range("packed"), await range("guard"));
  }
  assert.equal(await card(page, "striped").count(), 0);

  await page.getByRole("link", { name: "Pool and scheduler" }).click();
  assert((await plotted(card(page, "CPU by tenant"), "Cores in use")).acme.some(Boolean));
  const resets = await plotted(card(page, "guard"), "Resets per second, by method");
  assert([...resets.rewind, ...resets.copy, ...resets.teardown].some(Boolean));
  await page.goBack();
  await page.getByRole("heading", { name: "Overview" }).waitFor();
});

test("a tab that is opened after the load has its history", async (t) => {
  await server.deploy("earlier/api", answering("hi"), "guard");
  await server.load("earlier/api/", 25);
  await eventually(async () => {
    const { samples } = await server.api("GET", "timeline?tenant=earlier");
    assert(samples.some((sample) => sample.backends.length) && !samples.at(-1).backends.length);
  });
  const page = await open(t, server, "/overview?tenant=earlier");
  await card(page, "guard").getByText("25 requests in the range").waitFor();
  assert.equal(await card(page, "packed").count(), 0);
});

test("a deploy, a change of backend and a rollback each change what serves", async (t) => {
  await server.deploy("acme/shop", answering("one"));
  const page = await open(t, server, "/functions/acme/shop");
  await drop(page.getByText("Drop a .wasm or"), "shop.wasm", answering("two"));
  await press(page, "Deploy");
  await confirm(page, "Deploy");
  await page.getByText("Deployed as v2").waitFor();
  assert.equal(await server.call("acme/shop/"), "two");

  await press(page, "Roll back to v1");
  await confirm(page, "Cancel");
  assert.equal(await server.call("acme/shop/"), "two");
  await press(page, "Roll back to v1");
  await confirm(page, "Roll back");
  await card(page, "Settings").getByText("of v1").waitFor();
  assert.equal(await server.call("acme/shop/"), "one");

  await page.getByLabel("New backend").selectOption("guard");
  await press(page, "Change backend");
  await confirm(page, "Change backend");
  await card(page, "Settings").getByText("guard").waitFor();
  assert.equal((await server.api("GET", pathOf("acme/shop"))).backend, "guard");
  assert.equal(await server.call("acme/shop/"), "one");
  assert.deepEqual(
    (await rowsOf(page, "Versions")).map((row) => row.slice(0, 4).join(" ")),
    ["v3 100% guard passed", "v2 none packed passed", "v1 none packed passed"],
  );
});

test("a refused deploy gives the server's reason", async (t) => {
  await server.deploy("acme/sturdy", answering("fine"));
  const page = await open(t, server, "/functions/acme/sturdy", { failing: /422/ });
  await drop(page.getByText("Drop a .wasm or"), "notes.txt", Buffer.from("not a module"));
  await press(page, "Deploy");
  const answer = page.waitForResponse((response) => response.status() === 422);
  await confirm(page, "Deploy");
  await page.getByText((await (await answer).json()).detail).waitFor();
  assert.equal(await server.call("acme/sturdy/"), "fine");
});

test("a rollback does not undo a deploy that came while it was being confirmed", async (t) => {
  for (const body of ["one", "two"]) await server.deploy("acme/raced", answering(body));
  const page = await open(t, server, "/functions/acme/raced", { failing: /412/ });
  await press(page, "Roll back to v1");
  await server.deploy("acme/raced", answering("three"));
  await confirm(page, "Roll back");
  await page.getByText("Someone else has changed this function").waitFor();
  assert.equal(await server.call("acme/raced/"), "three");
});
