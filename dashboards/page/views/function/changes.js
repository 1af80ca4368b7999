// The controls that change a function: deploy, roll back, and move to another backend.

import { Refusal } from "../../api/client.js";
import { changeBackend, sendAllTraffic } from "../../api/functions.js";
import { confirmed } from "../../ui/confirm.js";
import { el, fill } from "../../ui/dom.js";
import { backendList, backendSelect, button, field, setIdle } from "../../ui/fields.js";
import { split } from "../../ui/format.js";
import { card, Notice } from "../../ui/panels.js";
import { deployForm } from "../deploy-form.js";

/** @import { Deployed } from "../../api/shapes.js" */

const OVERTAKEN = "Someone else has changed this function, so nothing was done. Look at it again.";

export class Changes {
  /** @type {Deployed | null} The function as the page shows it. */
  #seen = null;
  #busy = false;
  #notice = new Notice();
  /** Reports on `promote`, beside the versions. */
  promotion = new Notice();
  #rollBack = button("Roll back", () => this.#goBack());
  #backend;
  #signal;
  #refresh;

  /**
   * @param {AbortSignal} signal
   * @param {() => void} refresh Reads the function again.
   */
  constructor(signal, refresh) {
    this.#signal = signal;
    this.#refresh = refresh;
    this.#backend = backendSelect(backendList(signal), "Choose…");
    const { form, offer } = deployForm({
      signal,
      fields: [],
      prepare: async () => {
        if (!this.#seen) throw new Error("The function has not been read yet.");
        this.#notice.clear();
        return { target: this.#seen, seen: this.#seen, backend: "" };
      },
      onDeployed: refresh,
    });
    addEventListener("drop", offer, { signal });
    const move = button("Change backend", () => this.#move());
    const others = el(
      "div",
      { class: "controls divided" },
      field("New backend", this.#backend),
      move,
      this.#rollBack,
    );
    this.node = card("Change", null, form, others, this.#notice.node);
  }

  /** @param {Deployed} deployed */
  update(deployed) {
    this.#seen = deployed;
    const { previous } = deployed;
    fill(this.#rollBack, previous ? `Roll back to v${previous}` : "Nothing to roll back to");
    setIdle(this.#rollBack, !previous);
  }

  /** @param {number} version */
  promote(version) {
    const words = { question: `Send all traffic to v${version}?`, action: "Send all traffic" };
    this.#sendTraffic(version, words, this.promotion);
  }

  #goBack() {
    const version = this.#seen?.previous;
    if (!version) return;
    const words = { question: `Roll back to v${version}?`, action: "Roll back" };
    this.#sendTraffic(version, words, this.#notice);
  }

  /**
   * @param {number} version
   * @param {{ question: string, action: string }} words
   * @param {Notice} notice
   */
  #sendTraffic(version, words, notice) {
    const effect = `Every new request goes to v${version}, with its own settings.`;
    this.#apply({ ...words, effect }, notice, async (seen) => {
      await sendAllTraffic(seen, version);
      return `Sent all traffic to v${version}.`;
    });
  }

  #move() {
    const backend = this.#backend.value;
    if (!backend) return this.#notice.fail("Choose a backend first.");
    if (backend === this.#seen?.backend) return this.#notice.tell(`It is on ${backend} already.`);
    const words = {
      question: `Move to ${backend}?`,
      effect: `A new version on ${backend} takes all the traffic at once.`,
      action: "Change backend",
    };
    this.#apply(words, this.#notice, async (seen) => {
      await changeBackend(seen, backend);
      this.#backend.value = "";
      return `Moved to ${backend}.`;
    });
  }

  /**
   * Asks, and then makes a change that holds only if the function is still what was asked about.
   * @param {{ question: string, effect: string, action: string }} words
   * @param {Notice} notice
   * @param {(seen: Deployed) => Promise<string>} change Gives the words for its success.
   */
  async #apply({ question, effect, action }, notice, change) {
    const seen = this.#seen;
    if (!seen) return;
    if (this.#busy) return notice.tell("Another change is under way.");
    const consequence = `${effect} Serving ${seen.tenant}/${seen.name} now: ${split(seen.traffic)}.`;
    if (!(await confirmed({ question, consequence, action }, this.#signal))) return;
    this.#busy = true;
    for (const earlier of [this.#notice, this.promotion]) earlier.clear();
    notice.tell("Working…");
    try {
      notice.tell(await change(seen));
    } catch (error) {
      notice.fail(error instanceof Refusal && error.status === 412 ? OVERTAKEN : error);
    }
    this.#busy = false;
    this.#refresh();
  }
}
