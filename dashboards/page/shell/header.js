// The bar above every view: the sections, who is signed in, and the theme.

import { el } from "../ui/dom.js";
import { button } from "../ui/fields.js";
import { themeSwitch } from "./theme.js";

/** @import { Caller } from "../api/shapes.js" */

const SECTIONS = {
  overview: "Overview",
  pool: "Pool and scheduler",
  functions: "Functions",
  nodes: "Nodes",
};
/** Those that a tenant's token does not get. */
const OF_THE_HOST = ["pool", "nodes"];

export class Header {
  #nav = el("nav", { "aria-label": "Sections", hidden: true });
  #who = el("span", { class: "hint" });
  #signOut;

  /** @param {() => void} signOut */
  constructor(signOut) {
    this.#signOut = button("Sign out", signOut);
    this.node = el(
      "header",
      {},
      el("span", { class: "brand" }, el("img", { src: "dashboard/icon.svg", alt: "" }), "Berth"),
      this.#nav,
      el("div", { class: "controls" }, this.#who, themeSwitch(), this.#signOut),
    );
  }

  /**
   * @param {Caller | null} caller
   * @param {string} open The section that is shown.
   */
  update(caller, open) {
    this.#nav.hidden = this.#signOut.hidden = !caller;
    const role = caller?.role === "read" ? "read-only" : caller?.role;
    this.#who.textContent = [caller?.tenant, role].filter(Boolean).join(" · ");
    const links = Object.entries(SECTIONS)
      .filter(([section]) => caller && !(caller.tenant && OF_THE_HOST.includes(section)))
      .map(([section, label]) =>
        el("a", { href: `#/${section}`, "aria-current": section === open && "page" }, label),
      );
    this.#nav.replaceChildren(...links);
  }
}
