// Waits for a condition, for long enough that a busy machine fails no test.

import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE_MS = 60_000;

/** Runs `check` until it does not throw, and gives what it returns. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}
