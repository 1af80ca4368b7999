// Has the console show an error's stack, with the places in the project's own files.

/**
 * The bundle ends by setting this: the source files, and for each of its own lines a file and a line.
 * @type {typeof globalThis & { BERTH_PLACES?: [string[], string] }}
 */
const scope = globalThis;

/** @param {string} line */
function place(line) {
  const [files, lines] = scope.BERTH_PLACES ?? [[], ""];
  const [file, number] = lines.split(";", Number(line))[Number(line) - 1]?.split(",") ?? [];
  return number ? `${files[Number(file)]}:${number}` : `bundle.js:${line}`;
}

/**
 * @param {Error} error
 * @returns {string}
 */
function describe(error) {
  const frames = (error.stack ?? "").trim().split("\n").slice(0, 10);
  const mapped = frames.map((frame) =>
    frame.replace(/^(.*)@bundle\.js:(\d+):\d+$/, (_, name, line) => `  at ${place(line)} ${name}`),
  );
  return [`${error}`.trim(), ...mapped.map((frame) => frame.trimEnd())].join("\n");
}

for (const level of /** @type {const} */ (["debug", "log", "info", "warn", "error"])) {
  const write = console[level];
  console[level] = (...all) =>
    write(...all.map((item) => (item instanceof Error ? describe(item) : item)));
}
