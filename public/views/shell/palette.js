// Ctrl-K: reaches any endpoint, page or command by typing.
import { may } from "../../lib/account.js";
import { endpoints, findEndpoint, isTroubled } from "../../lib/catalog.js";
import { fill, h } from "../../lib/dom.js";
import { go, href, route } from "../../lib/route.js";
import { showModal } from "../../ui/dialog.js";
import { input } from "../../ui/form.js";
import { editEndpoint } from "../settings/endpoint-form.js";
import { showKeys } from "./keys.js";

/** @typedef {{label: string, remark?: string, run: () => void}} Command */

const MOST_SHOWN = 10;

/** @param {string} typed @returns {Command[]} */
function commands(typed) {
  const { id: endpoint, name = "All endpoints" } = findEndpoint(route.endpoint) ?? {};
  const link = (label, target, remark) => ({ label, remark, run: () => go(href(target, {})) });
  const page = (label, page) => link(label, { endpoint, overview: "1", page }, name);
  const list = (label, show) => link(label, { endpoint, show }, name);
  const goTo = ({ id, name, health }) => link(name, { endpoint: id }, health);
  const all = [
    endpoints.filter(isTroubled).map(goTo),
    page("Health"),
    may("read") && [
      list("Dead letters", "unresolved"),
      list("Refused requests", "refused"),
      list("Pending deliveries", "pending"),
    ],
    may("administer") && [
      endpoint && page("Settings", "settings"),
      { label: "New endpoint", run: () => editEndpoint() },
      link("Tokens", { overview: "1", page: "tokens" }),
      page("Activity", "activity"),
    ],
    link("All endpoints", {}),
    { label: "Keyboard shortcuts", run: showKeys },
    endpoints.filter((it) => !isTroubled(it)).map(goTo),
  ];
  const [wanted, lower] = [typed.toLowerCase(), ({ label }) => label.toLowerCase()];
  const found = all
    .flat()
    .filter((command) => command && wanted.split(/\s+/).every((word) => lower(command).includes(word)));
  found.sort((one, other) => (lower(other) === wanted) - (lower(one) === wanted));
  const search = typed && may("read") && link(`Search for ${typed}`, { endpoint, search: typed }, name);
  return [...found.slice(0, MOST_SHOWN), search].filter(Boolean);
}

function openPalette() {
  let [shown, chosen] = [[], 0];
  const list = h("div.choices", { id: "choices", role: "listbox", "aria-label": "Commands" });
  const run = (command) => {
    dialog.close();
    command?.run();
  };
  const draw = () => {
    const option = (command, at) =>
      h(
        "div.row",
        { id: `choice-${at}`, role: "option", "aria-selected": String(at === chosen), onclick: () => run(command) },
        h("span.grow", null, command.label),
        h("span.muted", null, command.remark),
      );
    fill(list, shown.map(option));
    box.setAttribute("aria-activedescendant", `choice-${chosen}`);
  };
  const oninput = () => {
    [shown, chosen] = [commands(box.value.trim()), 0];
    draw();
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: shown.length - 1 }[event.key];
    if (event.key === "Enter") run(shown[chosen]);
    else if (step) chosen = (chosen + step) % shown.length;
    else return;
    event.preventDefault();
    draw();
  };
  const roles = {
    role: "combobox",
    "aria-expanded": "true",
    "aria-controls": list.id,
    "aria-label": "An endpoint or a command",
  };
  const box = input("command", "", {
    ...roles,
    placeholder: "An endpoint, a page, or text to search for",
    oninput,
    onkeydown,
  });
  const dialog = showModal("Go to", h("div.form", null, box, list));
  oninput();
}

export function startPalette() {
  addEventListener("keydown", (event) => {
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    openPalette();
  });
}
