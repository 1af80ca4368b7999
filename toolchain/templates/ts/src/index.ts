import { Hono } from "hono";
import type { Store } from "./berth.js";

const app = new Hono<{ Bindings: { GREETING: string; KV: Store } }>();

app.get("/", (c) => c.text(`${c.env.GREETING} from TypeScript!\n`));

// Every request gets a fresh sandbox, so what must last goes in a store.
app.get("/visits", async (c) => c.json({ visits: await c.env.KV.increment("visits") }));

export default app;
