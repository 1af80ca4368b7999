// A Hono app that greets, counts and echoes.

import { Hono } from "hono";
import { fire } from "hono/service-worker";

// Every request gets a fresh sandbox, so this never passes 1.
let requests = 0;

const app = new Hono();

app.get("/", (c) => c.text("Hello from JavaScript!\n"));
app.get("/count", (c) => c.text(`${++requests}\n`));
app.post("/echo", (c) => new Response(c.req.raw.body));

// Without the options, Hono passes what it cannot route on to the network.
fire(app, {});
