// The form that deploys a function by name, from the list.

import { get } from "../../api/client.js";
import { findListed, pathOf } from "../../api/functions.js";
import { functionLink } from "../../shell/route.js";
import { el } from "../../ui/dom.js";
import { backendSelect, button, field } from "../../ui/fields.js";
import { card } from "../../ui/panels.js";
import { deployForm } from "../deploy-form.js";

/** @import { Backend } from "../../api/shapes.js" */

/** @param {string} value */
function nameInput(value) {
  return el("input", {
    value,
    required: true,
    maxlength: 63,
    pattern: "[a-z0-9]([a-z0-9\\-]*[a-z0-9])?",
    title: "Lower-case letters, digits and inner hyphens",
    autocapitalize: "none",
    autocomplete: "off",
    spellcheck: "false",
  });
}

/**
 * A function's name, as near as may be to a file's.
 * @param {File} file
 */
function nameFor(file) {
  const stem = file.name.toLowerCase().replace(/\.[^.]*$/, "");
  const label = stem.replace(/[^a-z0-9]+/g, "-").slice(0, 63);
  return label.replace(/^-|-$/g, "");
}

/**
 * @param {object} context
 * @param {string | null} context.tenant The token's own, if it has one.
 * @param {Promise<string[]> | null} context.names Those to suggest otherwise.
 * @param {Promise<Backend[]>} context.backends
 * @param {AbortSignal} context.signal
 */
export function newFunctionForm({ tenant: own, names, backends, signal }) {
  const [tenant, name] = [nameInput(own ?? ""), nameInput("")];
  const backend = backendSelect(backends, "Default");
  const suggestions = el("datalist", { id: "tenants" });
  tenant.setAttribute("list", suggestions.id);
  names?.then((names) => {
    suggestions.append(...names.map((name) => new Option(name)));
    if (names.length === 1) tenant.value ||= names[0];
  });

  const { form, offer } = deployForm({
    signal,
    fields: [!own && field("Tenant", tenant), field("Name", name), field("Backend", backend)],
    onFile: (file) => {
      name.value ||= nameFor(file);
    },
    prepare: async () => {
      const target = { tenant: tenant.value, name: name.value };
      const { listed } = await findListed(target);
      return { target, backend: backend.value, seen: listed ? await get(pathOf(target)) : null };
    },
    onDeployed: ({ tenant, name }) => {
      location.hash = functionLink(tenant, name);
    },
  });
  const node = card("New function", null, form, suggestions);

  /** @param {boolean} open */
  function show(open) {
    node.hidden = !open;
    opener.setAttribute("aria-expanded", String(open));
  }
  const opener = button("New function", () => show(Boolean(node.hidden)), "primary");
  show(false);
  addEventListener("drop", (event) => offer(event) && show(true), { signal });
  return { opener, node };
}
