// One function: its figures, settings and versions, what went wrong lately, and its log.

import { get, Refusal } from "../../api/client.js";
import { findListed, pathOf, versionsOf } from "../../api/functions.js";
import { poll } from "../../api/poll.js";
import { el, fill } from "../../ui/dom.js";
import { button } from "../../ui/fields.js";
import { bytes, dateAndClock, duration, number, percent } from "../../ui/format.js";
import { card, heading, Notice, Placeholder, Tiles } from "../../ui/panels.js";
import { Table } from "../../ui/table.js";
import { notableRequests } from "../notable-requests.js";
import { Changes } from "./changes.js";
import { Facts } from "./facts.js";
import { LiveLog } from "./log.js";

/** @import { Deployed, Figures, Version } from "../../api/shapes.js" */
/** @import { Visit } from "../../shell/route.js" */
/** @import { Column } from "../../ui/table.js" */

/**
 * @param {Tiles} tiles
 * @param {Figures | null | undefined} figures
 */
function drawTiles(tiles, figures) {
  if (!figures) return tiles.update(...Array(4).fill({ value: "–", note: "not counted" }));
  const { rate, requests, errors, cpu_ms } = figures;
  const timed = requests ? figures : null;
  tiles.update(
    { value: number(rate), note: "over about a minute" },
    {
      value: percent(errors, requests),
      note: `${number(errors)} of ${number(requests)}`,
      bad: errors > 0,
    },
    {
      value: duration(timed?.p99_ms),
      note: `p50 ${duration(timed?.p50_ms)}, p99.9 ${duration(timed?.p999_ms)}`,
    },
    { value: duration(timed && cpu_ms / requests), note: `${duration(cpu_ms)} in all` },
  );
}

/** @param {Version} version */
function verdict({ verification }) {
  if (!verification) return "not compiled yet";
  const { verdict, rule, reason, offset, instruction, function: name } = verification;
  if (verdict !== "rejected") return verdict;
  const place = name ? ` See ${instruction}, at offset 0x${offset?.toString(16)} in ${name}.` : "";
  return el(
    "details",
    {},
    el("summary", {}, el("span", { class: "tag bad" }, `rejected: ${rule}`)),
    `${reason}.${place}`,
  );
}

/** @param {Changes | null} changes */
function versionTable(changes) {
  /** @type {Column<Version>[]} */
  const columns = [
    { title: "Version", cell: ({ version }) => `v${version}` },
    {
      title: "Traffic",
      cell: ({ traffic }) => (traffic ? el("span", { class: "tag good" }, `${traffic}%`) : "none"),
    },
    { title: "Backend", cell: ({ backend }) => backend },
    { title: "Verifier", cell: verdict },
    { title: "Made", cell: ({ created }) => dateAndClock(created) },
    {
      title: "Artifact",
      cell: ({ digest }) => el("code", { title: digest }, digest.replace(/^.*:/, "").slice(0, 12)),
    },
    { title: "Size", kind: "number", cell: ({ artifact_bytes }) => bytes(artifact_bytes) },
  ];
  if (changes) {
    columns.push({
      title: "Action",
      kind: "number",
      cell: ({ version, traffic }) =>
        traffic < 100 &&
        button(`Send all traffic to v${version}`, () => changes.promote(version), "link"),
    });
  }
  return new Table("Versions", ({ version }) => String(version), columns);
}

/**
 * @param {Visit} visit
 * @param {string} tenant
 * @param {string} name
 */
export function functionView({ caller, options, signal }, tenant, name) {
  const target = { tenant, name };
  const tiles = new Tiles("Requests per second", "Errors", "p99", "CPU per request");
  const changes = caller.role === "read" ? null : new Changes(signal, () => refresh());
  const [facts, versions, notice] = [new Facts(), versionTable(changes), new Notice()];
  const activity = el("div", { class: "stack" });
  const body = new Placeholder(
    tiles.node,
    el("div", { class: "columns" }, facts.node, changes?.node),
    card("Versions", "newest first", changes?.promotion.node, versions.node),
    activity,
  );
  const address = el("span", { class: "address" });
  /** @type {string | null} That of the versions in the table. */
  let revision = null;
  /** @type {AbortController | null} Ends the reads that need the function to exist. */
  let watching = null;

  function watch() {
    watching = new AbortController();
    const log = new LiveLog(target, watching.signal);
    const showLog = (/** @type {string} */ id) => log.showRequest(id);
    const notable = notableRequests(() => ({ tenant, function: name }), watching.signal, showLog);
    activity.replaceChildren(...notable.nodes, log.node);
    return log;
  }

  function stopWatching() {
    watching?.abort();
    watching = null;
  }

  /** @param {AbortSignal} signal */
  async function read(signal) {
    /** @type {Deployed | null} */
    const deployed = await get(pathOf(target), signal).catch((error) => {
      if (error instanceof Refusal && [400, 404].includes(error.status)) return null;
      throw error;
    });
    if (!deployed) {
      stopWatching();
      fill(address);
      return body.say(`There is no function ${tenant}/${name}.`);
    }
    const [{ listed }, kept] = await Promise.all([
      findListed(target, signal),
      deployed.revision === revision ? null : versionsOf(target, signal),
    ]);
    revision = deployed.revision;
    if (kept) versions.update(kept, "No version is kept.", { force: true });
    const { url } = deployed;
    const link = { href: url, target: "_blank", rel: "noreferrer" };
    fill(address, /^https?:/.test(url) && !deployed.settings.private && el("a", link, url));
    drawTiles(tiles, listed?.figures);
    facts.update(deployed);
    changes?.update(deployed);
    body.say("");
    if (watching) return;
    const [log, request] = [watch(), options.get("request")];
    if (request) log.showRequest(request);
  }

  const refresh = poll(read, { everyMs: 5000, signal, notice });
  signal.addEventListener("abort", stopWatching);
  return [heading(`${tenant}/${name}`, address), notice.node, body.node];
}
