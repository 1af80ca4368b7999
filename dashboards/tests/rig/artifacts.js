// The artifacts that tests deploy: the probe from `scripts/guests`, and tiny CGI modules written here.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export function probe() {
  const path = join(process.env.BERTH_GUESTS ?? "", "probe-cgi.wasm");
  assert(existsSync(path), `${path} is missing: run scripts/guests`);
  return readFileSync(path);
}

const leb = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...leb(value >> 7)]);
const sized = (bytes) => [...leb(bytes.length), ...bytes];
const name = (text) => sized(Buffer.from(text));
const section = (id, ...items) => [id, ...sized([items.length, ...items.flat()])];
const word = (value) => [value & 255, value >> 8, 0, 0];
const I32 = 0x7f;
const constant = (value) => [0x41, value];
const [CALL, DROP, END] = [0x10, 0x1a, 0x0b];

/** A module that writes `output` to its standard output, with one call of `fd_write`. */
export function printing(output) {
  const text = Buffer.from(output);
  // The one iovec is at 0, the count that was written goes to 8, and the text is at 12.
  const memory = [...word(12), ...word(text.length), ...word(0), ...text];
  const start = [...[1, 0, 1, 8].flatMap(constant), CALL, 0, DROP, END];
  const sections = {
    types: section(1, [0x60, 4, I32, I32, I32, I32, 1, I32], [0x60, 0, 0]),
    imports: section(2, [...name("wasi_snapshot_preview1"), ...name("fd_write"), 0, 0]),
    functions: section(3, [1]),
    memories: section(5, [0, 1]),
    exports: section(7, [...name("memory"), 2, 0], [...name("_start"), 0, 1]),
    code: section(10, sized([0, ...start])),
    data: section(11, [0, ...constant(0), END, ...sized(memory)]),
  };
  return Buffer.from([...Buffer.from("\0asm\x01\0\0\0"), ...Object.values(sections).flat()]);
}

export function answering(body) {
  return printing(`Content-Type: text/plain\n\n${body}`);
}
