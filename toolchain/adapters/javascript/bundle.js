// Bundles a project's entry point with the adapter. Usage: node bundle.js ENTRY STORES_JSON OUTPUT

import { appendFileSync, readFileSync } from "node:fs";
import { isBuiltin, SourceMap } from "node:module";
import { dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build, formatMessages } from "esbuild";

const [entry, stores, outfile] = process.argv.slice(2);
const adapter = fileURLToPath(new URL("runtime/serve.js", import.meta.url));

/**
 * Says which package needs what the sandbox lacks, where esbuild would advise building for Node.
 * @param {import("esbuild").Message} message
 * @returns {import("esbuild").Message}
 */
function explain(message) {
  const missing = /^Could not resolve "(.+)"$/.exec(message.text)?.[1] ?? "";
  const native = /\.node"?$/.test(message.text) || /^(bindings|node-gyp-build)$/.test(missing);
  if (!native && !isBuiltin(missing) && !/^(node|cloudflare|bun):/.test(missing)) return message;
  const owner = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(message.location?.file ?? "")?.[1];
  const who = owner ? `The package "${owner}"` : "This file";
  const what = native ? "a native extension" : `"${missing}", a module of another runtime`;
  const text = `${who} needs ${what}, which cannot work in the sandbox`;
  return { ...message, text, notes: [] };
}

/**
 * @param {import("esbuild").Message[]} messages
 * @param {"error" | "warning"} kind
 */
async function show(messages, kind) {
  const shown = await formatMessages(messages.slice(0, 10).map(explain), { kind });
  process.stderr.write(shown.join(""));
}

/** What runtime/errors.js needs of the source map. It has no path of this machine. */
function places() {
  const payload = JSON.parse(readFileSync(`${outfile}.map`, "utf8"));
  const [map, sources] = [new SourceMap(payload), /** @type {string[]} */ (payload.sources)];
  const lines = readFileSync(outfile, "utf8")
    .split("\n")
    .map((text, line) => {
      const found = map.findEntry(line, Math.max(text.search(/\S/), 0));
      return "originalSource" in found
        ? `${sources.indexOf(found.originalSource)},${found.originalLine + 1}`
        : "";
    });
  const files = sources.map((source) => {
    const path = resolve(dirname(outfile), decodeURIComponent(source));
    return path.startsWith(dirname(adapter))
      ? "(Berth)"
      : relative(".", path).replace(/^(\.\.\/)+/, "");
  });
  return [files, lines.join(";")];
}

try {
  const { warnings } = await build({
    stdin: {
      // The adapter comes first, so that it sees the listeners that the project adds.
      contents: `import { serve } from ${JSON.stringify(adapter)};
        import * as project from ${JSON.stringify(resolve(entry))};
        serve(project, ${stores});`,
      resolveDir: ".",
    },
    outfile,
    bundle: true,
    format: "esm",
    target: "es2022",
    platform: "browser",
    conditions: ["worker", "module"],
    external: ["wasi:*"],
    define: { "process.env.NODE_ENV": '"production"' },
    loader: { ".html": "text", ".txt": "text" },
    sourcemap: "external",
    sourcesContent: false,
    logLevel: "silent",
  });
  await show(warnings, "warning");
  appendFileSync(outfile, `globalThis.BERTH_PLACES = ${JSON.stringify(places())};\n`);
} catch (error) {
  if (!(error instanceof Error && "errors" in error)) throw error;
  await show(/** @type {import("esbuild").BuildFailure} */ (error).errors, "error");
  process.exitCode = 1;
}
