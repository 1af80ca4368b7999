// Each tenant's share of the CPU, over time and right now, which shows a noisy neighbour.

import { withQuery } from "../../api/client.js";
import { newest, overBackends, perSecond, RECENT_MS, rates, sum } from "../../api/timeline.js";
import { linearRange, totalsOf } from "../../charts/axes.js";
import { Chart } from "../../charts/chart.js";
import { Palette } from "../../charts/palette.js";
import { el } from "../../ui/dom.js";
import { number, percent } from "../../ui/format.js";
import { card } from "../../ui/panels.js";
import { Table } from "../../ui/table.js";

/** @import { Sample, Timeline } from "../../api/shapes.js" */
/** @import { Frame } from "../../charts/axes.js" */

/**
 * @typedef {object} Share
 * @property {string | null} tenant Null for all that are not named.
 * @property {string} color
 * @property {number} fraction Of the CPU time that all tenants used.
 * @property {number} cores
 * @property {number | null} requests
 * @property {number | null} errors
 * @property {number | null} preemptions
 */

/** More colours than this cannot be told apart in a stack. */
const NAMED = 8;
const OTHERS = "all others";

/**
 * The tenants in `samples`, from the one with the most CPU time.
 * @param {Sample[]} samples
 */
function heaviest(samples) {
  /** @type {Map<string, number>} */
  const used = new Map();
  for (const { tenant, cpu_ms } of samples.flatMap((sample) => sample.host?.tenants ?? [])) {
    used.set(tenant, (used.get(tenant) ?? 0) + cpu_ms);
  }
  return [...used].sort((a, b) => b[1] - a[1]).map(([tenant]) => tenant);
}

/**
 * @param {string} tenant
 * @param {"cpu_ms" | "requests" | "errors" | "preemptions"} key
 */
function of(tenant, key) {
  return (/** @type {Sample} */ sample) =>
    sample.host?.tenants.find((one) => one.tenant === tenant)?.[key] ?? 0;
}

/**
 * The CPU time of all but the `named` tenants. Less than a thousandth is taken for rounding.
 * @param {string[]} named
 */
function ofOthers(named) {
  return (/** @type {Sample} */ sample) => {
    const all = overBackends("cpu_ms")(sample);
    const rest = all - sum(named, (tenant) => of(tenant, "cpu_ms")(sample));
    return rest > all / 1000 ? rest : 0;
  };
}

/** @param {Share} share */
function bar({ fraction, color }) {
  const part = el("span");
  part.style.width = `${(100 * fraction).toFixed(1)}%`;
  part.style.background = `var(--${color})`;
  const track = el("span", { class: "bar" }, part);
  return el("span", { class: "share" }, track, el("span", {}, percent(fraction, 1)));
}

export class TenantShares {
  #palette = new Palette();
  #chart = new Chart({ title: "Cores in use", kind: "stack", format: number, height: 190 });
  /** @type {Table<Share>} */
  #table = new Table("CPU share by tenant", ({ tenant }) => tenant ?? OTHERS, [
    {
      title: "Tenant",
      cell: ({ tenant }) =>
        tenant
          ? el("a", { href: withQuery("#/functions", { tenant, sort: "cpu" }) }, tenant)
          : OTHERS,
    },
    { title: "Share of CPU used", kind: "wide", cell: bar },
    { title: "Cores", kind: "number", cell: ({ cores }) => number(cores) },
    { title: "Requests/s", kind: "number", cell: ({ requests }) => number(requests) },
    { title: "Errors/s", kind: "number", cell: ({ errors }) => number(errors) },
    { title: "Preemptions/s", kind: "number", cell: ({ preemptions }) => number(preemptions) },
  ]);
  node = card(
    "CPU by tenant",
    null,
    el(
      "div",
      { class: "halves" },
      this.#chart,
      el("div", {}, el("h3", {}, `Last ${RECENT_MS / 1000} seconds`), this.#table.node),
    ),
  );

  /**
   * @param {Timeline} timeline
   * @param {Frame} frame
   */
  update({ samples, capacity }, frame) {
    const recent = newest(samples, RECENT_MS);
    const busy = heaviest(recent).slice(0, NAMED);
    // A tenant that has only just become noisy is named too.
    const named = [...new Set([...busy.slice(0, NAMED / 2), ...heaviest(samples)])].slice(0, NAMED);
    this.#palette.assign(named);

    const cores = (/** @type {(sample: Sample) => number} */ ms) =>
      rates(samples, ms).map((rate) => rate / 1000);
    const series = named.toSorted().map((tenant) => ({
      label: tenant,
      color: this.#palette.colorOf(tenant),
      values: cores(of(tenant, "cpu_ms")),
    }));
    const others = cores(ofOthers(named));
    if (!named.length || others.some(Boolean)) {
      series.push({ label: named.length ? OTHERS : "all tenants", color: "rest", values: others });
    }
    const range = linearRange(totalsOf(series), Math.min(capacity?.workers ?? 1, 1));
    this.#chart.update({ frame, series, range });
    this.#table.update(this.#shares(recent, busy), "No tenant has used the CPU.");
  }

  /**
   * @param {Sample[]} recent
   * @param {string[]} tenants
   */
  #shares(recent, tenants) {
    const total = sum(recent, overBackends("cpu_ms")) || 1;
    const cpu = (/** @type {(sample: Sample) => number} */ ms) => ({
      fraction: Math.min(1, sum(recent, ms) / total),
      cores: perSecond(recent, ms) / 1000,
    });
    /** @type {Share[]} */
    const shares = tenants.map((tenant) => ({
      tenant,
      color: this.#palette.colorOf(tenant),
      ...cpu(of(tenant, "cpu_ms")),
      requests: perSecond(recent, of(tenant, "requests")),
      errors: perSecond(recent, of(tenant, "errors")),
      preemptions: perSecond(recent, of(tenant, "preemptions")),
    }));
    const others = cpu(ofOthers(tenants));
    const unknown = { requests: null, errors: null, preemptions: null };
    if (others.cores) shares.push({ tenant: null, color: "rest", ...others, ...unknown });
    return shares;
  }
}
