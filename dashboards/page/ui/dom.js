// Builds elements, and refreshes them without disturbing the focus or the selection.
// A string always becomes a text node, so nothing that a user wrote is parsed as markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * A function under `onclick` or the like becomes a listener. False and undefined are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? new Text(child) : child;
  });
}

/** @param {Node} node */
export function isSelected(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.getRangeAt(0).intersectsNode(node);
}

/** @param {Element} element */
function isInUse(element) {
  return element.contains(document.activeElement) || isSelected(element);
}

/** @type {WeakMap<Element, Node[]>} Copies from before the user opened or changed anything. */
const filled = new WeakMap();

/**
 * Gives `parent` these children, unless it has their like or the user has selected its text.
 * The old ones may stay, so a listener must not hold data that its element does not show.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const [fresh, old] = [nodes(children), filled.get(parent)];
  if (old?.length === fresh.length && fresh.every((node, i) => node.isEqualNode(old[i]))) return;
  if (old && isSelected(parent)) return;
  const focused = parent.contains(document.activeElement) && parent !== document.activeElement;
  const copies = fresh.map((node) => node.cloneNode(true));
  filled.set(parent, copies);
  parent.replaceChildren(...fresh);
  if (!focused) return;
  /** @type {HTMLElement | null} */
  const control = parent.querySelector("a, button, summary");
  if (!control) parent.tabIndex = -1;
  (control ?? parent).focus({ preventScroll: true });
}

/**
 * The children of one element, each kept for as long as its key is listed.
 * @template {{ node: Element }} Part
 */
export class Keyed {
  /** @type {Map<string, Part>} */
  #parts = new Map();

  /**
   * @param {Element} parent
   * @param {(key: string) => Part} create
   */
  constructor(parent, create) {
    this.parent = parent;
    this.create = create;
  }

  /**
   * Gives the part for each key. Moving a node would lose its focus and selection, so one that has
   * either stays in place while the others move around it, and is not removed.
   * @param {string[]} keys
   * @param {{ force?: boolean }} options With `force`, one that is in use is removed too.
   */
  arrange(keys, { force = false } = {}) {
    const wanted = new Set(keys);
    for (const [key, { node }] of this.#parts) {
      if (wanted.has(key) || (!force && isInUse(node))) continue;
      node.remove();
      this.#parts.delete(key);
    }
    let next = this.parent.firstElementChild;
    return keys.map((key) => {
      const part = this.#parts.get(key) ?? this.create(key);
      this.#parts.set(key, part);
      const { node } = part;
      if (node === next || (node.isConnected && isInUse(node))) next = node.nextElementSibling;
      else this.parent.insertBefore(node, next);
      return part;
    });
  }
}
