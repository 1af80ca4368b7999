// The list of functions. The server searches and sorts, so the page holds one screenful however many there are.

import { get, withQuery } from "../../api/client.js";
import { poll } from "../../api/poll.js";
import { functionLink, rememberOptions } from "../../shell/route.js";
import { el, fill } from "../../ui/dom.js";
import {
  backendList,
  button,
  field,
  select,
  setIdle,
  tenantNames,
  tenantSelect,
} from "../../ui/fields.js";
import { duration, number, percent, plural, split } from "../../ui/format.js";
import { card, heading, Notice } from "../../ui/panels.js";
import { Table } from "../../ui/table.js";
import { newFunctionForm } from "./new-function.js";

/** @import { Figures, Listed, Listing } from "../../api/shapes.js" */
/** @import { Visit } from "../../shell/route.js" */
/** @import { Child } from "../../ui/dom.js" */
/** @import { Column } from "../../ui/table.js" */

const PAGE = 50;
const TYPING_MS = 250;
const SORTS = {
  name: "Name",
  requests: "Most requests",
  errors: "Most errors",
  cpu: "Most CPU",
  slowest: "Slowest",
};
const UNCOUNTED =
  "A function with no figures is not counted: metrics are off, or it is beyond metrics.max_functions.";

/**
 * @param {string} title
 * @param {(figures: Figures) => Child} cell
 * @returns {Column<Listed>}
 */
function figure(title, cell) {
  return { title, kind: "number", cell: ({ figures }) => (figures ? cell(figures) : "–") };
}

/** @type {Column<Listed>[]} */
const COLUMNS = [
  {
    title: "Function",
    kind: "wide",
    cell: ({ tenant, name }) => el("a", { href: functionLink(tenant, name) }, `${tenant}/${name}`),
  },
  { title: "Backend", cell: ({ backend }) => backend },
  { title: "Serving", cell: ({ traffic }) => split(traffic) },
  figure("Requests/s", ({ rate }) => number(rate)),
  figure("Errors", ({ errors, requests }) =>
    el("span", { class: errors > 0 && "bad" }, percent(errors, requests)),
  ),
  figure("CPU time", ({ cpu_ms }) => duration(cpu_ms)),
  figure("p50", ({ requests, p50_ms }) => duration(requests ? p50_ms : null)),
  figure("p99", ({ requests, p99_ms }) => duration(requests ? p99_ms : null)),
  figure("Slowest", ({ requests, max_ms }) => duration(requests ? max_ms : null)),
];

/** @param {Visit} visit */
export function functionsView({ caller, options, signal }) {
  const names = caller.tenant ? null : tenantNames(signal);
  const tenant = names && tenantSelect(names, options.get("tenant") ?? "");
  const sort = select(SORTS, options.get("sort"));
  const search = el("input", {
    type: "search",
    placeholder: "tenant/name",
    maxlength: 127,
    value: options.get("search") ?? "",
  });
  /** The cursor of each page after the first, up to the one that is shown. */
  let cursors = options.get("pages")?.split(" ") ?? [];
  /** @type {string | null} */
  let next = null;
  let changed = true;

  const table = new Table("Functions", ({ tenant, name }) => `${tenant}/${name}`, COLUMNS);
  const [position, footnote] = [el("span", { class: "hint" }), el("p", { class: "hint" })];
  const back = button("Previous", () => cursors.length && turnTo(cursors.slice(0, -1)));
  const forward = button("Next", () => next && turnTo([...cursors, next]));
  const pager = el("div", { class: "controls pager", hidden: true }, position, back, forward);
  const notice = new Notice();

  const filter = () => ({
    search: search.value.trim().toLowerCase(),
    tenant: tenant?.value ?? "",
    sort: sort.value,
  });
  let asked = filter();

  /** @param {AbortSignal} signal */
  async function read(signal) {
    const query = { ...asked, limit: PAGE, after: cursors.at(-1) };
    /** @type {Listing} */
    const listing = await get(withQuery("v1/functions", query), signal);
    const { items, total } = listing;
    if (!items.length && cursors.length) return turnTo([]);
    const none = asked.search || asked.tenant ? "No function matches." : "No function is deployed.";
    table.update(items, none, { force: changed });
    changed = false;
    next = listing.next;
    const first = cursors.length * PAGE;
    const shown = `${number(first + 1)}–${number(first + items.length)}`;
    fill(position, `${shown} of ${plural(total, "function")}`);
    fill(footnote, items.some((item) => !item.figures) && UNCOUNTED);
    pager.hidden = !items.length;
    setIdle(back, !cursors.length);
    setIdle(forward, !next);
  }
  const refresh = poll(read, { everyMs: 5000, signal, notice });

  /** @param {string[]} path */
  function turnTo(path) {
    if (signal.aborted) return;
    [cursors, next, asked, changed] = [path, null, filter(), true];
    rememberOptions({ ...asked, pages: cursors.join(" ") });
    refresh();
  }

  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => turnTo([]), TYPING_MS);
  });
  for (const control of [tenant, sort]) control?.addEventListener("change", () => turnTo([]));

  const adding =
    caller.role === "read"
      ? null
      : newFunctionForm({ tenant: caller.tenant, names, backends: backendList(signal), signal });
  const filters = el(
    "div",
    { class: "controls" },
    field("Search", search),
    tenant && field("Tenant", tenant),
    field("Sort by", sort),
  );
  return [
    heading("Functions", adding?.opener),
    ...(adding ? [adding.node] : []),
    card(
      "Deployed",
      "figures cover about the last minute",
      filters,
      notice.node,
      el("div", { class: "paged" }, table.node),
      pager,
      footnote,
    ),
  ];
}
