// The list of classes: their keys and counts, and adding, renaming and removing them.
import { byId, fill, h, toast } from "/shared/dom.js";
import { classColor } from "/shared/format.js";

export const BACKGROUND = "background";
// The letters that are missing have other jobs.
const KEYS = "1234567890ACDEFGHIJKLMOQRUWXY";

export class ClassList {
  #names = null;
  #buttons = new Map();
  #editing = null;

  /** `onChoose(name, more)`: with `more`, further classes follow for the same frame. */
  constructor(answers, onChoose) {
    this.answers = answers;
    this.onChoose = onChoose;
    byId("add-class").onsubmit = (event) => this.#add(event);
    byId("class-name").onkeydown = (event) => {
      if (event.key === "Escape") event.target.blur();
    };
    byId("rename").onsubmit = (event) => this.#edit(event, byId("new-name").value);
    byId("remove").onclick = (event) => this.#edit(event, null);
    byId("cancel-editing").onclick = () => byId("editing").close();
  }

  withKey = (key) => (key.length === 1 ? this.answers.state.classes[KEYS.indexOf(key)]?.name : undefined);

  render(chosen, enabled) {
    const { classes, background } = this.answers.state;
    const names = JSON.stringify(classes.map((each) => each.name));
    // Building anew would take the focus from a button.
    if (names !== this.#names) {
      this.#names = names;
      this.#buttons.clear();
      const rows = classes.map(({ name }, index) => this.#row(name, KEYS[index], classColor(index)));
      fill(byId("classes"), this.#row(BACKGROUND, "B", "var(--quiet)"), rows);
      byId("no-classes").hidden = classes.length > 0;
    }
    for (const { name, count } of [...classes, { name: BACKGROUND, count: background }]) {
      const button = this.#buttons.get(name);
      button.lastChild.textContent = count.toLocaleString("en");
      button.setAttribute("aria-pressed", chosen.has(name));
      button.setAttribute("aria-disabled", !enabled);
    }
  }

  #row(name, key, color) {
    const onclick = (event) => this.onChoose(name, event.shiftKey);
    const button = h(
      "button",
      { class: "choice", onclick, title: name, "aria-keyshortcuts": key, style: { "--tone": color } },
      key && h("kbd", {}, key),
      h("i", { class: "dot" }),
      h("span", { class: "grow clipped" }, name, name === BACKGROUND && h("span", { class: "quiet small" }, " · no action")),
      h("span", { class: "quiet count" }),
    );
    this.#buttons.set(name, button);
    const edit = { class: "plain edit", title: "Rename", "aria-label": `Rename ${name}`, onclick: () => this.#open(name) };
    return h("li", {}, button, name !== BACKGROUND && h("button", edit, "✎"));
  }

  async #add(event) {
    event.preventDefault();
    const field = byId("class-name");
    const name = field.value;
    field.value = "";
    document.activeElement.blur(); // so that keys label again
    const refusal = await this.answers.changeClass(null, name);
    if (!refusal) return;
    toast(refusal, "error");
    field.value ||= name;
    field.focus();
  }

  #open(name) {
    this.#editing = byId("new-name").value = name;
    byId("remove").hidden = this.answers.state.classes.some((each) => each.name === name && each.count);
    byId("editing-error").hidden = true;
    byId("editing").showModal();
    byId("new-name").select();
  }

  async #edit(event, name) {
    event.preventDefault();
    const refusal = await this.answers.changeClass(this.#editing, name);
    Object.assign(byId("editing-error"), { hidden: !refusal, textContent: refusal });
    if (!refusal) byId("editing").close();
  }
}
