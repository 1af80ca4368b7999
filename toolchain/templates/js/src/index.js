import { Hono } from "hono";

/** @type {Hono<{ Bindings: { GREETING: string, KV: { increment(key: string): Promise<number> } } }>} */
const app = new Hono();

app.get("/", (c) => c.text(`${c.env.GREETING} from JavaScript!\n`));

// Every request gets a fresh sandbox, so what must last goes in a store.
app.get("/visits", async (c) => c.json({ visits: await c.env.KV.increment("visits") }));

export default app;
