// The registry's models, and the choice of what to look for in a stream.

import { byId, fill, h } from "/shared/dom.js";
import { colorOf } from "./classes.js";
import { say } from "./dialogs.js";
import { about, callJson } from "./server.js";

const BY_NAME = ":actions"; // no model can have this name
let models = [];

export const classesOf = (reference) => models.find((model) => model.reference === reference)?.classes ?? [];

export async function loadModels() {
  models = await callJson("/api/models");
  for (const model of models) model.classes.forEach(colorOf);
}

export async function openModels() {
  byId("models").showModal();
  say(byId("model-note"), "Streams that name a model without a version use its production version.");
  await loadModels().then(show, (error) => say(byId("model-note"), error.message, "error"));
}

function show() {
  const headings = ["Model", "Classes", "Held-out AP", "Created", ""];
  const table = h("table", {}, h("thead", {}, h("tr", {}, headings.map((text) => h("td", {}, text)))), h("tbody", {}, models.map(row)));
  const empty = h("div", { class: "empty" }, h("h2", {}, "No models yet"), h("p", {}, "Run ontal label on a folder of videos, and train from there."));
  fill(byId("model-list"), models.length ? table : empty);
}

function row({ reference, classes, aliases, mean_ap: precision, created, problem }) {
  const disabled = !about.roles.includes("admin") || Boolean(problem);
  const button = h("button", { "aria-label": `Promote ${reference}`, disabled, onclick: () => promote(reference) }, "Promote");
  return h(
    "tr", {},
    h("th", { scope: "row" }, reference, aliases.flatMap((alias) => [" ", h("span", { class: "badge good" }, alias)])),
    h("td", {}, problem ?? classes.slice(0, 6).join(", ") + (classes.length > 6 ? ` and ${classes.length - 6} more` : "")),
    h("td", {}, precision?.toFixed(1) ?? ""),
    h("td", {}, created?.slice(0, 10) ?? ""),
    h("td", { class: "number" }, aliases.includes("production") ? null : button),
  );
}

async function promote(reference) {
  try {
    models = await callJson("/api/promotions", { json: { reference } });
    show();
    byId("models").querySelector("[data-close]").focus();
    say(byId("model-note"), `${reference} is in production. Running streams move to it between actions.`, "good");
  } catch (error) {
    say(byId("model-note"), error.message, "error");
  }
}

/** Puts the fields into the form's .looking-for, keeping the last choice. */
export async function offerModels(form) {
  await loadModels().catch(() => {}); // the last list will do, and the server checks the choice
  const before = { model: form.elements.model?.value, actions: form.elements.actions?.value };
  const names = [...new Set(models.map((model) => model.name))];
  const choices = [about.has_default && ["", "The server's default"], ...names.map((name) => [name, name]), [BY_NAME, "No model: find actions by name"]];
  const options = choices.filter(Boolean).map(([value, text]) => h("option", { value, selected: value === before.model }, text));
  const select = h("select", { name: "model", onchange: toggle }, options);
  const input = h("input", { name: "actions", placeholder: "falling down, waving", value: before.actions, title: about.preview_notice });
  const field = h("label", { class: "field" }, "Actions (a preview), separated by commas", input);
  function toggle() {
    input.required = select.value === BY_NAME;
    field.hidden = !input.required;
  }
  fill(form.querySelector(".looking-for"), h("label", { class: "field" }, "Model", select), field);
  toggle();
}

/** That choice, as fields of a StreamConfig. */
export function chosenModel({ model, actions }) {
  if (model.value !== BY_NAME) return { model: model.value };
  return { actions: actions.value.split(",").map((name) => name.trim()).filter(Boolean) };
}
