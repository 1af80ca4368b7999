// Reads server-sent events with fetch, since EventSource cannot send the token in a header.

import { send, unreachable } from "./client.js";

/** The server sends a comment every 15 seconds, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000;

/**
 * Yields an empty batch once the stream is open, and then the events' JSON as it comes.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<T[]>}
 */
export async function* events(path, signal) {
  const over = new AbortController();
  const watch = () => setTimeout(() => over.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const { body } = await send(path, { signal: AbortSignal.any([signal, over.signal]) });
    if (!body) return;
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    yield [];
    let unfinished = "";
    for (;;) {
      const { done, value } = await reader.read().catch(unreachable);
      if (done || signal.aborted) return;
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (unfinished + value).split("\n");
      unfinished = lines.pop() ?? "";
      yield lines
        .filter((line) => line.startsWith("data:"))
        .map((line) => JSON.parse(line.slice(5)));
    }
  } finally {
    clearTimeout(watchdog);
    over.abort();
  }
}
