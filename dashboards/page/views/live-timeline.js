// Feeds a view the timeline for the range and tenant that are chosen, or says why there is none.

import { poll } from "../api/poll.js";
import { History, RANGES } from "../api/timeline.js";
import { rememberOptions } from "../shell/route.js";
import { field, select } from "../ui/fields.js";
import { Notice } from "../ui/panels.js";

/** @import { Timeline } from "../api/shapes.js" */
/** @import { Visit } from "../shell/route.js" */
/** @import { Placeholder } from "../ui/panels.js" */

const DISABLED = "This server keeps no figures, since metrics.enabled is off.";

/**
 * @param {Visit} visit
 * @param {object} view
 * @param {Placeholder} view.body What is hidden while there are no samples.
 * @param {HTMLSelectElement | null} view.tenant
 * @param {(timeline: Timeline, span: string) => void} view.draw Gets at least one sample, and
 *   words for the time that they cover.
 */
export function liveTimeline({ options, signal }, { body, tenant, draw }) {
  const labels = Object.entries(RANGES).map(([key, { label }]) => [key, `Last ${label}`]);
  const range = select(Object.fromEntries(labels), options.get("range"));
  const notice = new Notice();
  let following = new AbortController();

  function follow() {
    following.abort();
    following = new AbortController();
    const chosen = RANGES[/** @type {keyof typeof RANGES} */ (range.value)];
    const history = new History(chosen, tenant?.value ?? "");
    const read = async (/** @type {AbortSignal} */ signal) => {
      const timeline = await history.refresh(signal);
      if (!timeline.enabled) return body.say(DISABLED);
      if (!timeline.samples.length) return body.say("The first interval has not ended yet.");
      body.say("");
      const uptime = (timeline.samples.at(-1)?.time_ms ?? 0) - timeline.started_ms;
      draw(
        timeline,
        uptime < chosen.spanMs ? "since the server started" : `in the last ${chosen.label}`,
      );
    };
    body.say("Loading…");
    poll(read, { everyMs: chosen.everyMs, signal: following.signal, notice });
  }

  for (const control of [range, tenant]) {
    control?.addEventListener("change", () => {
      rememberOptions({ range: range.value, tenant: tenant?.value ?? null });
      follow();
    });
  }
  signal.addEventListener("abort", () => following.abort());
  follow();
  return { range: field("Range", range), notice: notice.node };
}
