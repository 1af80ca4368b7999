// A server of the binary under test, on ports and in a folder of its own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { eventually } from "./waiting.js";

export class Server {
  #process;
  #variables;
  #stderr = "";

  /** Starts one, which stops when the file's tests are over. */
  static async start(variables = {}) {
    assert(process.env.BERTH_BIN, "BERTH_BIN is not set: run scripts/test-dashboard");
    const server = new Server();
    server.#variables = variables;
    server.folder = await mkdtemp(join(tmpdir(), "berth-dashboard-"));
    process.on("exit", () => server.#process?.kill("SIGKILL"));
    after(async () => {
      await server.kill();
      await rm(server.folder, { recursive: true });
    });
    await server.run();
    return server;
  }

  /** After `kill`, it comes back at the same admin address. */
  async run() {
    const data = join(this.folder, "data");
    const admin = this.adminUrl ? new URL(this.adminUrl).host : "127.0.0.1:0";
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("BERTH_"));
    const state = { XDG_STATE_HOME: join(this.folder, "state"), BERTH_LOG_LEVEL: "error" };
    this.#process = spawn(
      process.env.BERTH_BIN,
      ["serve", "--data", data, "--listen", "127.0.0.1:0", "--admin", admin],
      {
        env: { ...Object.fromEntries(inherited), ...state, ...this.#variables },
        stdio: ["ignore", "ignore", "pipe"],
      },
    );
    this.#process.stderr.on("data", (text) => {
      this.#stderr += text;
    });
    await eventually(async () => {
      assert.equal(this.#process.exitCode, null, this.#stderr);
      const found = JSON.parse(await readFile(join(data, "server.json"), "utf8"));
      assert.equal(found.pid, this.#process.pid);
      [this.url, this.adminUrl] = [found.url, found.admin_url];
      assert((await fetch(`${this.adminUrl}/readyz`)).ok);
    });
    this.token = (await readFile(join(data, "admin.token"), "utf8")).trim();
  }

  async kill() {
    if (this.#process.kill("SIGKILL")) await once(this.#process, "exit");
  }

  /** Calls the admin API as the operator. */
  async api(method, path, body) {
    const response = await fetch(`${this.adminUrl}/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${this.token}` },
      body: body instanceof Uint8Array ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  /** Deploys "tenant/name", and makes the tenant if need be. */
  async deploy(target, artifact, backend = "packed") {
    await this.api("PUT", `tenants/${target.split("/")[0]}`, {});
    return this.api("PUT", `${pathOf(target)}?backend=${backend}`, artifact);
  }

  /** Gives the body of the answer to "tenant/name/path". */
  async call(path, headers = {}) {
    return (await fetch(`${this.url}/${path}`, { headers })).text();
  }

  /** Sends exactly `count` requests, four at a time. */
  async load(path, count) {
    let left = count;
    const client = async () => {
      while (left-- > 0) await this.call(path);
    };
    await Promise.all([client(), client(), client(), client()]);
  }
}

export function pathOf(target) {
  return `tenants/${target.replace("/", "/functions/")}`;
}
