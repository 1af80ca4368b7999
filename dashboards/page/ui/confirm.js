// Asks before a change that moves traffic.

import { el } from "./dom.js";
import { button } from "./fields.js";

/**
 * Resolves to whether the user agreed. Escape and leaving the view both say no.
 * @param {{ question: string, consequence: string, action: string }} words
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>}
 */
export function confirmed({ question, consequence, action }, signal) {
  if (signal.aborted) return Promise.resolve(false);
  /** @type {HTMLDialogElement} */
  const dialog = el(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "consequence" },
    el("h2", { id: "question" }, question),
    el("p", { id: "consequence" }, consequence),
    el(
      "div",
      { class: "controls" },
      button("Cancel", () => dialog.close()),
      button(action, () => dialog.close("yes"), "primary"),
    ),
  );
  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
