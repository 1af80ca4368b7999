// `env.ASSETS`, which answers a request with one of the function's assets.

import { getDirectories } from "wasi:filesystem/preopens@0.2.10";

const PIECE_BYTES = 65536n;

/** @type {Record<string, string>} */
const TYPES = {
  avif: "image/avif",
  css: "text/css; charset=utf-8",
  csv: "text/csv; charset=utf-8",
  gif: "image/gif",
  html: "text/html; charset=utf-8",
  ico: "image/x-icon",
  jpeg: "image/jpeg",
  jpg: "image/jpeg",
  js: "text/javascript; charset=utf-8",
  json: "application/json",
  mjs: "text/javascript; charset=utf-8",
  mp4: "video/mp4",
  pdf: "application/pdf",
  png: "image/png",
  svg: "image/svg+xml",
  txt: "text/plain; charset=utf-8",
  wasm: "application/wasm",
  webp: "image/webp",
  woff2: "font/woff2",
  xml: "application/xml",
};

/**
 * The file at a URL's path, or the index of the folder there. The server keeps it within the assets.
 * @param {string} pathname
 */
function find(pathname) {
  try {
    const [root] = getDirectories().find(([, name]) => name === "/assets") ?? [];
    const how = { symlinkFollow: true };
    let path = `.${decodeURIComponent(pathname)}`;
    if (root?.statAt(how, path).type === "directory") path += "/index.html";
    const file = root?.openAt(how, path, {}, { read: true });
    return file && { file, path, size: file.stat().size };
  } catch {
    return undefined;
  }
}

export const assets = {
  /**
   * @param {Request | URL | string} target
   * @returns {Promise<Response>}
   */
  async fetch(target) {
    const url = new URL(target instanceof Request ? target.url : `${target}`, "http://assets");
    const found = find(url.pathname);
    if (!found) return new Response("Not found\n", { status: 404 });
    const extension = found.path.split(".").at(-1)?.toLowerCase() ?? "";
    const type = Object.hasOwn(TYPES, extension) ? TYPES[extension] : "application/octet-stream";
    let offset = 0n;
    const body = new ReadableStream({
      pull(controller) {
        const [piece, ended] = found.file.read(PIECE_BYTES, offset);
        offset += BigInt(piece.length);
        if (piece.length > 0) controller.enqueue(piece);
        if (ended || offset >= found.size) controller.close();
      },
    });
    return new Response(body, { headers: { "content-type": type } });
  },
};
