// What each kind of token sees and may do.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answering, printing } from "./rig/artifacts.js";
import { card, drop, open, press, rowsOf, skipToNextPoll } from "./rig/browser.js";
import { Server } from "./rig/server.js";

const server = await Server.start();
for (const body of ["one", "two"]) await server.deploy("acme/shop", answering(body), "packed");
await server.deploy("rival/secret", printing("no headers"), "guard");
await server.load("rival/secret/", 5);
await server.load("acme/shop/", 7);

test("a tenant's token sees only that tenant, and deploys to it", async (t) => {
  const { token } = await server.api("POST", "tenants/acme/tokens", {});
  const page = await open(t, server, "/overview?tenant=rival", { token, failing: /404/ });
  await card(page, "packed").getByText("7 requests in the range").waitFor();
  await page.getByText("No failures are on record").waitFor();
  assert.doesNotMatch(
    await page.locator("body").textContent(),
    /rival|guard|Pool|Nodes|All tenants/,
  );

  await page.getByRole("link", { name: "Functions" }).click();
  await page.getByText("of 1 function").waitFor();
  assert.equal((await rowsOf(page, "Functions"))[0][0], "acme/shop");
  await drop(card(page, "Deployed"), "mine.wasm", answering("mine"));
  await press(page, "Deploy");
  await page.getByRole("heading", { name: "acme/mine" }).waitFor();

  await page.goto(`${server.adminUrl}/#/functions/rival/secret`);
  await page.getByText("There is no function rival/secret").waitFor();
  await page.goto(`${server.adminUrl}/#/pool`);
  await page.getByText("No such page").waitFor();
});

test("a read-only token sees everything, and has no controls that change it", async (t) => {
  const { token } = await server.api("POST", "tokens", { role: "read" });
  const page = await open(t, server, "/pool", { token });
  await card(page, "CPU by tenant").waitFor();
  const changing = page.getByRole("button", { name: /New|Deploy|Choose|Roll|Change|traffic/ });

  await page.getByRole("link", { name: "Functions" }).click();
  await card(page, "Deployed").getByRole("link", { name: "rival/secret" }).waitFor();
  assert.equal(await changing.count(), 0);
  await card(page, "Deployed").getByRole("link", { name: "acme/shop" }).click();
  await page.getByRole("rowheader", { name: "v1" }).waitFor();
  assert.equal(await changing.count(), 0);
});

test("revoking a token returns its tab to the sign-in form", async (t) => {
  const { token, id } = await server.api("POST", "tenants/acme/tokens", {});
  const page = await open(t, server, "/functions", { token, failing: /401/ });
  await page.getByRole("link", { name: "acme/shop" }).waitFor();
  await server.api("DELETE", `tenants/acme/tokens/${id}`);
  await skipToNextPoll(page);
  await page.getByText("The token has expired or was revoked").waitFor();
  assert.doesNotMatch(await page.locator("body").textContent(), /acme/);
});
