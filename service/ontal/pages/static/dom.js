// Building pages without markup, so that names are always text.

export const byId = (id) => document.getElementById(id);

/** h("button", {class: "primary", onclick, disabled: true}, "Save"). Strings become text. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy forbids the style attribute, but not its properties.
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  fill(element, ...children);
  return element;
}

/** Replaces the children. Arrays are flattened, and null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
}

/** Whether a key press belongs to a field, a dialog or the browser, and so is no shortcut. */
export function isTyping(event) {
  const inField = event.target.closest("input, textarea, select, dialog");
  return Boolean(inField) || event.ctrlKey || event.metaKey || event.altKey;
}

/** A passing message, which screen readers announce. `kind` is "info" or "error". */
export function toast(message, kind = "info") {
  const note = h("div", { class: `toast ${kind}` }, message);
  fill(byId("toasts"), note);
  setTimeout(() => note.remove(), kind === "error" ? 8000 : 3000);
}

/** A command, with a button that copies it. */
export function commandBox(command) {
  const code = h("code", {}, command);
  async function copy() {
    getSelection().selectAllChildren(code);
    // The clipboard exists only on loopback and over TLS; elsewhere the text stays selected.
    await navigator.clipboard?.writeText(command).then(() => toast("Copied."));
  }
  return h("div", { class: "command" }, code, h("button", { type: "button", onclick: copy }, "Copy"));
}
