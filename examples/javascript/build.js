// Bundles app.js and wraps it, with a JavaScript engine, in hello-javascript.wasm.

import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

// The engine serves `fetch` events only through the version of wasi:http that it was built with.
// jco ships the interface files of a later patch release, which differ in nothing but the number.
const ENGINE_WASI = "0.2.10";
const JCO_WASI = "0.2.12";

const shipped = `node_modules/@bytecodealliance/jco/lib/wit/builtin/${JCO_WASI}`;
mkdirSync("build/wit/deps", { recursive: true });
for (const name of readdirSync(shipped)) {
  const wit = readFileSync(`${shipped}/${name}/package.wit`, "utf8");
  writeFileSync(`build/wit/deps/${name}.wit`, wit.replaceAll(`@${JCO_WASI}`, `@${ENGINE_WASI}`));
}
writeFileSync(
  "build/wit/world.wit",
  `package example:hello;
   world hello { export wasi:http/incoming-handler@${ENGINE_WASI}; }`,
);

buildSync({ entryPoints: ["app.js"], bundle: true, format: "esm", outfile: "build/app.js" });

execFileSync(
  "node_modules/.bin/jco",
  ["componentize", "build/app.js", "--wit", "build/wit", "--out", "hello-javascript.wasm"],
  { stdio: "inherit" },
);
