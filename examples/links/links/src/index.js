// Makes short links, follows them, and deletes them when they have expired.

import { Hono } from "hono";
import { bearerAuth } from "hono/bearer-auth";

/**
 * @typedef {import("./berth.js").Store} Store
 * @typedef {{ TOKEN?: string, LINKS: Store, CLICKS: Store, ASSETS: import("./berth.js").Assets }} Env
 * @typedef {{ url: string, title: string | null, expires: number }} Link
 */

const DAY_MS = 24 * 60 * 60 * 1000;

/** @type {Hono<{ Bindings: Env }>} */
const app = new Hono();

app.use("/api/*", async (c, next) => {
  if (!c.env.TOKEN) return c.text("Set the secret TOKEN first\n", 503);
  /** @type {import("hono").MiddlewareHandler} */
  const check = bearerAuth({ token: c.env.TOKEN });
  return check(c, next);
});

app.post("/api/links", async (c) => {
  const given = await c.req.json().catch(() => null);
  const { url, code = crypto.randomUUID().slice(0, 8), days = 30 } = given ?? {};
  const target = webUrl(url);
  if (!target) return c.text("url must be an http or https URL\n", 400);
  if (typeof code !== "string" || !/^[\w-]{1,32}$/.test(code)) {
    return c.text("code must be 1 to 32 letters, digits and dashes\n", 400);
  }
  if (typeof days !== "number") return c.text("days must be a number\n", 400);
  if (await find(c.env, code)) return c.text("that code is taken\n", 409);

  const link = { url: target, title: await titleOf(target), expires: Date.now() + days * DAY_MS };
  await c.env.CLICKS.delete(code);
  await c.env.LINKS.put(code, JSON.stringify(link));
  return c.json({ code, title: link.title }, 201);
});

app.get("/api/links/:code{[\\w-]{1,32}}", async (c) => {
  const code = c.req.param("code");
  const link = await find(c.env, code);
  return link ? c.json({ clicks: Number(await c.env.CLICKS.get(code)), ...link }) : c.notFound();
});

app.get("/:code{[\\w-]{1,32}}", async (c) => {
  const code = c.req.param("code");
  const link = await find(c.env, code);
  if (!link) return c.notFound();
  await c.env.CLICKS.increment(code);
  return c.redirect(link.url);
});

app.get("*", (c) => c.env.ASSETS.fetch(c.req.raw));

/** @param {unknown} text */
function webUrl(text) {
  try {
    const url = new URL(`${text}`);
    return ["http:", "https:"].includes(url.protocol) ? url.href : null;
  } catch {
    return null;
  }
}

/**
 * @param {Env} env
 * @param {string} code
 */
async function find(env, code) {
  /** @type {Link | null} */
  const link = await env.LINKS.get(code, "json");
  return link && link.expires > Date.now() ? link : null;
}

/**
 * Another function reads the page, so that this one, which has the secret, needs no network.
 * @param {string} url
 */
async function titleOf(url) {
  const answer = await fetch("http://titles.internal/", { method: "POST", body: url });
  return answer.ok ? answer.text() : null;
}

export default {
  fetch: app.fetch,

  /**
   * @param {unknown} _event
   * @param {Env} env
   */
  async scheduled(_event, env) {
    /** @type {string | undefined} */
    let cursor;
    do {
      const page = await env.LINKS.list({ cursor });
      for (const { name } of page.keys) {
        if (await find(env, name)) continue;
        await Promise.all([env.LINKS.delete(name), env.CLICKS.delete(name)]);
        console.log(`deleted ${name}`);
      }
      cursor = page.cursor;
    } while (cursor);
  },
};
