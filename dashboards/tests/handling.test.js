// Using the page: by keyboard, in a narrow window, in the dark, and with many functions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answering, printing } from "./rig/artifacts.js";
import { card, open, press, rowsOf, skipToNextPoll } from "./rig/browser.js";
import { pathOf, Server } from "./rig/server.js";
import { eventually } from "./rig/waiting.js";

const server = await Server.start();

/** Presses Tab until `target` has the focus, which must then be visible. */
async function tabTo(target) {
  await target.waitFor();
  for (let presses = 0; presses < 60; presses++) {
    if (await target.evaluate((node) => node === document.activeElement)) {
      return assert.equal(
        await target.evaluate((node) => getComputedStyle(node).outlineStyle),
        "solid",
      );
    }
    await target.page().keyboard.press("Tab");
  }
  assert.fail(`Tab does not reach ${target}`);
}

async function activate(scope, role, name) {
  const target = scope.getByRole(role, { name, exact: true });
  await tabTo(target);
  await target.page().keyboard.press("Enter");
}

test("a keyboard alone signs in, reads a chart, deploys and rolls back", async (t) => {
  await server.deploy("acme/keys", answering("one"));
  await server.load("acme/keys/", 5);
  const page = await open(t, server, "/overview", { token: null });
  await tabTo(page.getByLabel("Token"));
  await page.keyboard.type(`${server.token}\n`);

  const chart = card(page, "packed").getByRole("group", { name: "Requests per second" });
  await tabTo(chart);
  await page.keyboard.press("Home");
  await chart.getByText(/^\d\d:\d\d:\d\d$/).waitFor();
  assert.equal(await chart.evaluate(({ plot }) => plot.cursor.idx), 0);

  await activate(page, "link", "Functions");
  await activate(card(page, "Deployed"), "link", "acme/keys");
  const choosing = page.waitForEvent("filechooser");
  await activate(page, "button", "Choose a file");
  const file = { name: "keys.wasm", mimeType: "application/wasm", buffer: answering("two") };
  await (await choosing).setFiles(file);
  await activate(page, "button", "Deploy");
  await activate(page.getByRole("dialog"), "button", "Deploy");
  await page.getByText("Deployed as v2").waitFor();
  assert.equal(await server.call("acme/keys/"), "two");

  await activate(page, "button", "Roll back to v1");
  await activate(page.getByRole("dialog"), "button", "Roll back");
  await page.getByText("Sent all traffic to v1").waitFor();
  assert.equal(await server.call("acme/keys/"), "one");
});

test("a refresh that reorders a table leaves the focus and the selection alone", async (t) => {
  for (const name of ["a", "b", "c"]) await server.deploy(`order/${name}`, answering("hi"));
  await server.load("order/a/", 1);
  const page = await open(t, server, "/functions?tenant=order&sort=requests");
  const link = page.getByRole("link", { name: "order/c" });
  await link.selectText();
  await link.focus();
  await server.load("order/c/", 9);
  await eventually(async () => {
    await skipToNextPoll(page);
    assert.equal((await rowsOf(page, "Functions"))[0][0], "order/c");
  });
  const held = await page.evaluate(() => [document.activeElement.textContent, `${getSelection()}`]);
  assert.deepEqual(held, ["order/c", "order/c"]);
});

test("no view overflows a narrow window, even with the longest names", async (t) => {
  const target = `${"t".repeat(63)}/${"f".repeat(63)}`;
  await server.deploy(target, printing(`${"w".repeat(300)}\n\n`), "guard");
  await server.load(`${target}/${"p".repeat(200)}`, 3);
  const { token } = await server.api("POST", `tenants/${"t".repeat(63)}/tokens`, {});
  const viewport = { width: 380, height: 700 };
  const operator = await open(t, server, "/", { viewport });
  const tenant = await open(t, server, "/", { viewport, token });
  const views = [
    [operator, "/overview", (page) => card(page, "guard")],
    [operator, "/pool", (page) => card(page, "guard")],
    [operator, "/nodes", (page) => page.getByRole("rowheader", { name: "guard" })],
    [operator, "/functions", (page) => page.getByRole("link", { name: target })],
    [tenant, `/functions/${target}`, (page) => page.getByRole("log").getByRole("listitem").first()],
  ];
  for (const [page, hash, loaded] of views) {
    await page.goto(`${server.adminUrl}/#${hash}`);
    await loaded(page).waitFor();
    if (hash === "/functions") await press(page, "New function");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380, hash);
  }
});

test("the theme follows the system until one is chosen", async (t) => {
  const page = await open(t, server, "/functions", { colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await page.getByLabel("Theme").selectOption("Light");
  await page.reload();
  await page.getByRole("navigation").waitFor();
  assert.notEqual(await background(), dark);
  await page.getByLabel("Theme").selectOption("System theme");
  assert.equal(await background(), dark);
});

test("a long list is shown a page at a time, and can be searched", async (t) => {
  await server.api("PUT", "tenants/many", {});
  const names = Array.from(
    { length: 110 },
    (_, index) => `many/f${String(index).padStart(3, "0")}`,
  );
  for (const name of names) await server.api("PUT", pathOf(name), answering("hi"));
  const page = await open(t, server, "/functions?tenant=many");
  const shows = async (position, expected) => {
    await page.getByText(position).waitFor();
    const shown = (await rowsOf(page, "Functions")).map(([name]) => name);
    assert.deepEqual(shown, expected);
  };
  await shows("1–50 of 110", names.slice(0, 50));
  await press(page, "Next");
  await shows("51–100 of 110", names.slice(50, 100));
  await press(page, "Next");
  await shows("101–110 of 110", names.slice(100));
  await page.getByRole("link", { name: names[105] }).click();
  await card(page, "Settings").waitFor();
  await page.goBack();
  await shows("101–110 of 110", names.slice(100));
  await press(page, "Previous");
  await shows("51–100 of 110", names.slice(50, 100));

  await page.getByLabel("Search").fill("F07");
  await shows("1–10 of 10", names.slice(70, 80));
  await page.getByLabel("Search").fill("nothing & more");
  await page.getByText("No function matches").waitFor();
});
