// A key-value store on `env`, with the usual methods of a Workers KV namespace.

import { increment } from "wasi:keyvalue/atomics@0.2.0-draft2";
import { open } from "wasi:keyvalue/store@0.2.0-draft2";

const PAGE_KEYS = 1000;

export class Store {
  #name;
  /** @type {ReturnType<typeof open> | undefined} */
  #bucket;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /**
   * @template T
   * @param {(bucket: ReturnType<typeof open>) => T} call
   * @returns {T}
   */
  #use(call) {
    try {
      this.#bucket ??= open(this.#name);
      return call(this.#bucket);
    } catch (error) {
      const { payload } = /** @type {{ payload?: { tag: string, val?: string } }} */ (error);
      throw payload ? new Error(`the store "${this.#name}": ${payload.val ?? payload.tag}`) : error;
    }
  }

  /**
   * @param {string} key
   * @param {string | { type?: string }} [options]
   * @returns {Promise<unknown>} null if the key is missing.
   */
  async get(key, options = {}) {
    const type = typeof options === "string" ? options : (options.type ?? "text");
    const bytes = this.#use((bucket) => bucket.get(`${key}`));
    if (bytes === undefined) return null;
    if (type === "arrayBuffer") return bytes.slice().buffer;
    if (type === "stream") return new Response(bytes).body;
    const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
    if (type === "text") return text;
    if (type === "json") return JSON.parse(text);
    throw new TypeError(`the type "${type}" is not text, json, arrayBuffer or stream`);
  }

  /**
   * @param {string} key
   * @param {string | ArrayBuffer | ArrayBufferView | ReadableStream} value
   * @param {Record<string, unknown>} [options]
   * @returns {Promise<void>}
   */
  async put(key, value, options = {}) {
    // To ignore an expiry would keep a session alive for ever.
    const unknown = Object.keys(options).find((name) => options[name] !== undefined);
    if (unknown) throw new TypeError(`Berth's stores have no option "${unknown}"`);
    const bytes = await bytesOf(value);
    this.#use((bucket) => bucket.set(`${key}`, bytes));
  }

  /**
   * @param {string} key
   * @returns {Promise<void>}
   */
  async delete(key) {
    this.#use((bucket) => bucket.delete(`${key}`));
  }

  /**
   * Adds to a counter atomically, and gives the sum.
   * @param {string} key
   * @returns {Promise<number>}
   */
  async increment(key, by = 1) {
    return Number(this.#use((bucket) => increment(bucket, `${key}`, BigInt(by))));
  }

  /**
   * @param {{ prefix?: string, limit?: number, cursor?: string }} [options]
   * @returns {Promise<{ keys: { name: string }[], list_complete: boolean, cursor?: string }>}
   */
  async list(options = {}) {
    const [prefix, limit] = [options.prefix ?? "", Math.min(options.limit || PAGE_KEYS, PAGE_KEYS)];
    // Berth's cursor is the key before the page, so a listing can begin at its prefix.
    const page = this.#use((bucket) => bucket.listKeys(options.cursor || prefix || undefined));
    const itself = prefix && !options.cursor && this.#use((bucket) => bucket.exists(prefix));
    const following = page.keys.filter((key) => key.startsWith(prefix));
    const found = itself ? [prefix, ...following] : following;
    const more = found.length > limit || (page.cursor && following.length === page.keys.length);
    const keys = found.slice(0, limit).map((name) => ({ name }));
    return more
      ? { keys, list_complete: false, cursor: keys.at(-1)?.name }
      : { keys, list_complete: true };
  }
}

/**
 * @param {unknown} value
 * @returns {Promise<Uint8Array>}
 */
async function bytesOf(value) {
  if (typeof value === "string") return new TextEncoder().encode(value);
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof ReadableStream) return bytesOf(await new Response(value).arrayBuffer());
  if (!ArrayBuffer.isView(value)) throw new TypeError("a value is text, bytes or a stream");
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}
