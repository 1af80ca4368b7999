// Says that the server does not answer, and how old the figures on the page are.

import { connection } from "../api/poll.js";
import { el, fill } from "../ui/dom.js";
import { age } from "../ui/format.js";

export function banner() {
  // Only the first part is an alert, or a screen reader would announce every second.
  const [alert, detail] = [el("strong", { role: "alert" }), el("span")];
  const node = el("div", { class: "banner", hidden: true }, alert, " ", detail);

  function update() {
    const { lost, lastAnswer } = connection;
    node.hidden = !lost;
    const data = lastAnswer ? `The last data is ${age(Date.now() - lastAnswer)} old. ` : "";
    fill(alert, lost && "The server cannot be reached.");
    fill(detail, lost && `${data}Trying again…`);
  }

  connection.addEventListener("change", update);
  setInterval(update, 1000);
  return node;
}
