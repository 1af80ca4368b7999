// A Hono project as it would be written for any other host. Nothing in it is for Berth.

import { Hono } from "hono";
import { sign } from "hono/jwt";

type Namespace = {
  get(key: string, type?: string): Promise<unknown>;
  put(key: string, value: unknown, options?: object): Promise<void>;
  list(options: object): Promise<object>;
};

const app = new Hono<{ Bindings: { API: string; API_KEY: string; KV: Namespace } }>();

app.post("/forecast", async (c) => {
  const headers = { authorization: `Bearer ${c.env.API_KEY}` };
  const answer = await fetch(`${c.env.API}/today`, { method: "POST", headers, body: "abc" });
  return c.json({ status: answer.status, asked: await c.req.json() });
});
app.get("/token", async (c) => c.text(await sign({ sub: "me" }, c.env.API_KEY)));
app.get("/random", (c) => {
  const [word] = crypto.getRandomValues(new BigUint64Array(1));
  return c.text(`${Math.random()} ${crypto.randomUUID()} ${word}`);
});
app.put("/kv/:key", async (c) => {
  await c.env.KV.put(c.req.param("key"), await c.req.arrayBuffer(), c.req.query());
  return c.body(null, 204);
});
app.get("/kv/:key", async (c) => c.json(await c.env.KV.get(c.req.param("key"), "json")));
app.get("/kv", async (c) => c.json(await c.env.KV.list({ ...c.req.query(), limit: 2 })));

export default app;
