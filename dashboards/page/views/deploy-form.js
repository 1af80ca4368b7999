// Takes an artifact by drop or from the file picker, deploys it, and reports how that goes.

import { deploy } from "../api/functions.js";
import { confirmed } from "../ui/confirm.js";
import { el, fill } from "../ui/dom.js";
import { button, setIdle } from "../ui/fields.js";
import { bytes, split } from "../ui/format.js";
import { Notice } from "../ui/panels.js";

/** @import { Target } from "../api/functions.js" */
/** @import { Deployed } from "../api/shapes.js" */
/** @import { Child } from "../ui/dom.js" */

/**
 * @typedef {object} Plan
 * @property {Target} target
 * @property {string} backend Empty to leave it as it is.
 * @property {Deployed | null} seen The function, if it exists.
 */

const PROMPT = "Drop a .wasm or .lfi file here, or";

/**
 * @param {File} file
 * @param {Deployed} seen
 */
function question(file, seen) {
  return {
    question: `Deploy ${file.name} to ${seen.tenant}/${seen.name}?`,
    consequence: `The new version takes all the traffic at once. Serving now: ${split(seen.traffic)}.`,
    action: "Deploy",
  };
}

/**
 * @param {object} use
 * @param {AbortSignal} use.signal
 * @param {Child[]} use.fields
 * @param {(file: File) => void} [use.onFile]
 * @param {() => Promise<Plan>} use.prepare
 * @param {(deployed: Deployed) => void} use.onDeployed
 */
export function deployForm({ signal, fields, onFile, prepare, onDeployed }) {
  /** @type {File | null} */
  let file = null;
  let busy = false;
  const notice = new Notice();
  const picker = el("input", { type: "file", hidden: true });
  const chosen = el("span", {}, PROMPT);
  const choose = button("Choose a file", () => picker.click());
  const zone = el("div", { class: "drop-zone" }, chosen, choose, picker);
  const progress = el("progress", { "aria-label": "Deploy", hidden: true });
  const submit = el("button", { class: "primary" }, "Deploy");

  /** @param {File | null} offered */
  function take(offered) {
    file = offered;
    fill(chosen, file ? el("strong", {}, `${file.name}, ${bytes(file.size)}`) : PROMPT);
    notice.clear();
    if (file) onFile?.(file);
  }

  /**
   * Takes the file of a drop anywhere on the page, and says whether there was one.
   * @param {DragEvent} event
   */
  function offer({ dataTransfer }) {
    const files = dataTransfer?.files ?? [];
    zone.classList.remove("over");
    if (!files.length || busy) return false;
    if (files.length === 1) take(files[0]);
    else notice.fail("Drop one file at a time.");
    // Once the caller has shown the form.
    queueMicrotask(() => submit.focus());
    return true;
  }

  /** @param {number} fraction */
  function onProgress(fraction) {
    progress.hidden = false;
    if (fraction < 1) progress.value = fraction;
    else progress.removeAttribute("value");
    notice.tell(fraction < 1 ? "Uploading…" : "Compiling…");
  }

  /** @param {File} file */
  async function send(file) {
    // A browser refuses to read a file that was rebuilt after it was chosen.
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        throw new Error(`${file.name} cannot be read, or has changed. Choose it again.`);
      });
    const { target, backend, seen } = await prepare();
    if (seen && !(await confirmed(question(file, seen), signal))) return;
    if (signal.aborted) return;
    onProgress(0);
    const deployed = await deploy(target, { file, backend, seen }, onProgress);
    take(null);
    notice.tell(`Deployed as v${deployed.version}.`);
    if (!signal.aborted) onDeployed(deployed);
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    if (!file) return notice.fail("Choose a file first.");
    busy = true;
    setIdle(submit, true);
    await send(file).catch((error) => notice.fail(error));
    busy = false;
    setIdle(submit, false);
    progress.hidden = true;
  }

  picker.addEventListener("change", () => {
    if (!busy) take(picker.files?.[0] ?? file);
    // Or choosing the same file again would be no change.
    picker.value = "";
  });
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));

  const controls = el("div", { class: "controls" }, ...fields, submit);
  const form = el("form", { class: "stack", onsubmit }, zone, controls, progress, notice.node);
  return { form, offer };
}
