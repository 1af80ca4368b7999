// Gives names colours that stay theirs while other names come and go.

/** How many `--series-N` theme.css has. */
const COLORS = 10;

export class Palette {
  /** @type {Map<string, number>} */
  #given = new Map();

  /**
   * Gives each of `names` a colour, and takes back those of the names that are gone.
   * @param {string[]} names
   */
  assign(names) {
    for (const name of this.#given.keys()) if (!names.includes(name)) this.#given.delete(name);
    for (const name of names.filter((name) => !this.#given.has(name))) {
      const taken = new Set(this.#given.values());
      let free = 0;
      while (taken.has(free)) free++;
      this.#given.set(name, free);
    }
  }

  /** @param {string} name */
  colorOf(name) {
    const index = this.#given.get(name);
    return index === undefined ? "rest" : `series-${(index % COLORS) + 1}`;
  }
}
