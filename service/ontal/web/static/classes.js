// Each class keeps one colour all over the page.

import { byId, h } from "/shared/dom.js";
import { classColor } from "/shared/format.js";

const colors = new Map();

export function colorOf(name) {
  if (!colors.has(name)) {
    colors.set(name, classColor(colors.size));
    byId("class-names").append(h("option", { value: name }));
  }
  return colors.get(name);
}

export const dot = (name) => h("span", { class: "dot", style: { "--tone": colorOf(name) } });
