// Starts the page, and shows the sign-in form or the view that the address names.

import { credentials, get } from "./api/client.js";
import { poll } from "./api/poll.js";
import { banner } from "./shell/banner.js";
import { Header } from "./shell/header.js";
import { currentRoute } from "./shell/route.js";
import { signInView } from "./shell/sign-in.js";
import { el } from "./ui/dom.js";
import { heading, Notice } from "./ui/panels.js";
import { functionView } from "./views/function/view.js";
import { functionsView } from "./views/functions/view.js";
import { nodesView } from "./views/nodes.js";
import { overviewView } from "./views/overview/view.js";
import { poolView } from "./views/pool/view.js";

/** @import { Caller } from "./api/shapes.js" */
/** @import { Visit } from "./shell/route.js" */

const main = el("main");
const header = new Header(() => signOut(""));
/** @type {Caller | null} */
let caller = null;
let showing = new AbortController();

/**
 * Ends the present view, and with it all its requests, and shows another.
 * @param {(signal: AbortSignal) => Node[]} view
 */
function show(view) {
  showing.abort();
  showing = new AbortController();
  main.replaceChildren(...view(showing.signal));
  const title = main.querySelector("h1")?.textContent;
  document.title = title ? `${title} · Berth` : "Berth";
}

/** @param {Visit} visit */
function viewFor(visit) {
  const [section = "overview", tenant, name, extra] = visit.path;
  if (section === "overview" && !tenant) return overviewView(visit);
  if (section === "pool" && !tenant && !visit.caller.tenant) return poolView(visit);
  if (section === "nodes" && !tenant && !visit.caller.tenant) return nodesView(visit);
  if (section === "functions" && !tenant) return functionsView(visit);
  if (section === "functions" && name && !extra) return functionView(visit, tenant, name);
  return [
    heading("No such page"),
    el("p", {}, el("a", { href: "#/overview" }, "Go to the overview")),
  ];
}

function navigate() {
  if (!caller) return;
  const visit = { ...currentRoute(), caller };
  header.update(caller, visit.path[0] ?? "overview");
  show((signal) => viewFor({ ...visit, signal }));
  scrollTo(0, 0);
  main.querySelector("h1")?.focus({ preventScroll: true });
}

/** @param {Caller} who */
function signIn(who) {
  caller = who;
  navigate();
}

/** @param {string} reason */
function signOut(reason) {
  caller = null;
  credentials.forget();
  header.update(null, "");
  show(() => signInView(reason, signIn));
  main.querySelector("input")?.focus();
}

/**
 * Signs in with the token from before a reload, and waits for the server if it is away.
 * @param {AbortSignal} signal
 */
function resume(signal) {
  const notice = new Notice();
  const ask = async (/** @type {AbortSignal} */ signal) => signIn(await get("v1/whoami", signal));
  poll(ask, { everyMs: 2000, signal, notice });
  return [notice.node, el("p", { class: "empty" }, "Connecting…")];
}

credentials.addEventListener("refused", () => signOut("The token has expired or was revoked."));
addEventListener("hashchange", navigate);
// A file that misses the drop zone would otherwise replace the page.
for (const type of /** @type {const} */ (["dragover", "drop"])) {
  addEventListener(type, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}

document.body.append(header.node, banner(), main);
if (credentials.token) show(resume);
else signOut("");
