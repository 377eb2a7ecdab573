// A text area for code, with line numbers.
import { h } from "../lib/dom.js";

/** @param {HTMLTextAreaElement} area It must be in the page's tree already. */
export function numberLines(area) {
  const [numbers, frame] = [h("div.line-numbers", { "aria-hidden": "true" }), h("div.editor")];
  const draw = () => {
    numbers.textContent = area.value
      .split("\n")
      .map((_, at) => at + 1)
      .join("\n");
    numbers.scrollTop = area.scrollTop;
  };
  area.replaceWith(frame);
  frame.append(numbers, area);
  for (const name of ["input", "scroll"]) area.addEventListener(name, draw);
  draw();
}
