// The settings and limits of the version that has the most traffic.

import { el, fill } from "../../ui/dom.js";
import { bytes, duration, number, split } from "../../ui/format.js";
import { card } from "../../ui/panels.js";

/** @import { Deployed } from "../../api/shapes.js" */

const MIB = 2 ** 20;

/** @param {Deployed} deployed */
function resetMethod({ reset }) {
  if (!reset) return "not known until its code is loaded";
  if (reset.obstacle) return `${reset.method}: ${reset.obstacle.detail}`;
  if (reset.last_fallback) return `${reset.method} (last fallback: ${reset.last_fallback.detail})`;
  return reset.method;
}

/** @type {Record<string, (deployed: Deployed) => string>} */
const FACTS = {
  Serving: ({ traffic }) => split(traffic),
  Backend: ({ backend }) => backend,
  Reset: resetMethod,
  "Memory limit": ({ settings }) => bytes(settings.limits.memory_mib * MIB),
  "CPU limit": ({ settings }) => duration(settings.limits.cpu_ms),
  "Time limit": ({ settings }) => duration(settings.limits.wall_ms),
  Concurrency: ({ settings }) => number(settings.limits.concurrency),
  "Scratch files": ({ settings: { limits } }) =>
    limits.scratch_mib ? bytes(limits.scratch_mib * MIB) : "none",
  Routes: ({ settings }) =>
    settings.private ? "none: it is private" : settings.routes.join(", ") || "only its own address",
  Outbound: ({ settings }) => settings.allow_outbound.join(", ") || "none allowed",
};

export class Facts {
  #version = el("span", { class: "hint" });
  #rows = Object.entries(FACTS).map(([label, read]) => ({ label, read, value: el("dd") }));
  node = card(
    "Settings",
    this.#version,
    el(
      "dl",
      { class: "facts" },
      ...this.#rows.flatMap((row) => [el("dt", {}, row.label), row.value]),
    ),
  );

  /** @param {Deployed} deployed */
  update(deployed) {
    fill(this.#version, `of v${deployed.version}`);
    for (const { read, value } of this.#rows) fill(value, read(deployed));
  }
}
