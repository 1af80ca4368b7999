// The pieces that views are laid out from: headings, cards, headline figures and notices.

import { el, fill } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * A view's title, which takes the focus when the view opens, and its controls.
 * @param {string} title
 * @param {Child[]} controls
 */
export function heading(title, ...controls) {
  return el(
    "div",
    { class: "heading" },
    el("h1", { tabindex: -1 }, title),
    el("div", { class: "controls" }, ...controls),
  );
}

/**
 * @param {string} title
 * @param {Child} aside What goes beside the title.
 * @param {Child[]} content
 */
export function card(title, aside, ...content) {
  const beside = typeof aside === "string" ? el("span", { class: "hint" }, aside) : aside;
  return el(
    "section",
    { class: "card", "aria-label": title },
    el("div", { class: "card-title" }, el("h2", {}, title), beside),
    ...content,
  );
}

/** A row of headline figures. */
export class Tiles {
  /** @param {string[]} labels */
  constructor(...labels) {
    this.tiles = labels.map((label) => {
      const [value, note] = [el("dd", { class: "value" }, "–"), el("dd", { class: "hint" })];
      return { value, note, node: el("div", {}, el("dt", {}, label), value, note) };
    });
    this.node = el("dl", { class: "tiles" }, ...this.tiles.map((tile) => tile.node));
  }

  /** @param {{ value: string, note: string, bad?: boolean }[]} figures One for each label. */
  update(...figures) {
    figures.forEach(({ value, note, bad = false }, index) => {
      const tile = this.tiles[index];
      fill(tile.value, value);
      fill(tile.note, note);
      tile.value.classList.toggle("bad", bad);
    });
  }
}

/** A line that reports an outcome, also to a screen reader. It takes no room while it is empty. */
export class Notice {
  node = el("p", { class: "notice", role: "status" });

  /** @param {string} text */
  tell(text) {
    this.#show(text, false);
  }

  /** @param {unknown} error */
  fail(error) {
    this.#show(error instanceof Error ? error.message : String(error), true);
  }

  clear() {
    this.#show("", false);
  }

  /**
   * @param {string} text
   * @param {boolean} failed
   */
  #show(text, failed) {
    if (this.node.textContent !== text) this.node.textContent = text;
    this.node.classList.toggle("failed", failed);
  }
}

/** Content that gives way to a sentence while there is nothing to show. */
export class Placeholder {
  #sentence = el("p", { class: "empty" }, "Loading…");

  /** @param {Child[]} content */
  constructor(...content) {
    this.content = el("div", { class: "stack", hidden: true }, ...content);
    this.node = el("div", { class: "placeholder" }, this.#sentence, this.content);
  }

  /** @param {string} sentence Empty to show the content. */
  say(sentence) {
    fill(this.#sentence, sentence);
    this.#sentence.hidden = !sentence;
    this.content.hidden = Boolean(sentence);
  }
}
