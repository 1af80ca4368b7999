// The choice of light or dark, and the theme's colours in a form that a canvas takes.

import { el } from "../ui/dom.js";
import { select } from "../ui/fields.js";

const THEME_KEY = "berth.theme";
/** @type {Map<string, string>} */
const resolved = new Map();

/** Fires `change` when the colours have changed. */
export const theme = new EventTarget();

function changed() {
  resolved.clear();
  theme.dispatchEvent(new Event("change"));
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed);

/**
 * The present value of a colour in theme.css.
 * @param {string} name
 */
export function color(name) {
  let value = resolved.get(name);
  if (!value) {
    // A custom property keeps both sides of light-dark() until an element uses it.
    const probe = document.body.appendChild(el("span", { hidden: true }));
    probe.style.color = `var(--${name})`;
    value = getComputedStyle(probe).color;
    probe.remove();
    resolved.set(name, value);
  }
  return value;
}

export function themeSwitch() {
  const labels = { system: "System theme", light: "Light", dark: "Dark" };
  const control = select(labels, localStorage.getItem(THEME_KEY));
  control.setAttribute("aria-label", "Theme");
  document.documentElement.dataset.theme = control.value;
  control.addEventListener("change", () => {
    localStorage.setItem(THEME_KEY, control.value);
    document.documentElement.dataset.theme = control.value;
    changed();
  });
  return control;
}
