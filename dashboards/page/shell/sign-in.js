// The form that takes a token, and keeps it once the server has accepted it.

import { credentials, get, Refusal } from "../api/client.js";
import { el } from "../ui/dom.js";
import { field } from "../ui/fields.js";
import { Notice } from "../ui/panels.js";

/** @import { Caller } from "../api/shapes.js" */

const WRONG = "That token is wrong, expired or revoked.";

/**
 * @param {string} reason Why the last session ended, if the user did not end it.
 * @param {(caller: Caller) => void} onSignIn
 */
export function signInView(reason, onSignIn) {
  const notice = new Notice();
  if (reason) notice.fail(reason);
  const input = el("input", { type: "password", required: true, autocomplete: "off" });

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    const token = input.value.trim();
    notice.clear();
    // Fetch refuses other characters in a header, in the way that it reports a dead network.
    if (!/^[ -~]+$/.test(token)) return notice.fail(WRONG);
    try {
      /** @type {Caller} */
      const caller = await get("v1/whoami", undefined, token);
      credentials.keep(token);
      onSignIn(caller);
    } catch (error) {
      notice.fail(error instanceof Refusal && error.status === 401 ? WRONG : error);
      input.select();
    }
  }

  return [
    el(
      "form",
      { class: "card sign-in", onsubmit: submit },
      el("h1", {}, "Sign in"),
      field("Token", input),
      notice.node,
      el("button", { class: "primary" }, "Sign in"),
      el(
        "p",
        { class: "hint" },
        "Use a tenant's token or the operator's, which is in ",
        el("code", {}, "admin.token"),
        " in the data folder. It is kept until this tab closes.",
      ),
    ),
  ];
}
