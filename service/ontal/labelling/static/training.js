// The training dialog: its choices, then progress, then the validation report.
import { byId, commandBox, fill, h } from "/shared/dom.js";
import { count, span } from "/shared/format.js";
import { requestJson } from "/shared/requests.js";

const POLL_MILLISECONDS = 400;
const FEW_LABELS = 15;

export class Training {
  #run = { status: "idle", stages: [], messages: [], report: null };
  #wantsAnother = false;
  #timer = 0;

  constructor(answers, about) {
    this.answers = answers;
    const name = about.folder.replace(/[^\w.-]+/g, "-").replace(/^[_.-]+|-+$/g, "");
    byId("model-name").value = name.slice(0, 64) || "model";
    fill(byId("backbone"), about.backbones.map((text) => h("option", {}, text)));
    byId("train").onsubmit = (event) => this.#start(event);
    byId("stop-training").onclick = () => this.#call("stop-training", {});
    byId("close-training").onclick = () => byId("training").close();
    byId("train-again").onclick = () => {
      this.#wantsAnother = true;
      this.#render();
      byId("model-name").focus();
    };
    this.#call("training");
  }

  open() {
    this.#render();
    byId("training").showModal();
    this.#call("training");
  }

  async #start(event) {
    event.preventDefault();
    await this.answers.refresh(); // after the last answer is on disk
    await this.#call("training", { name: byId("model-name").value, backbone: byId("backbone").selectedIndex });
    byId("close-training").focus();
  }

  async #call(path, json) {
    const before = JSON.stringify(this.#run);
    try {
      this.#run = await requestJson(`${this.answers.base}/${path}`, { json });
    } catch (error) {
      this.#run = { ...this.#run, messages: [`Error: ${error.message}`] };
    }
    clearTimeout(this.#timer);
    if (this.#run.status === "running") {
      this.#wantsAnother = false;
      this.#timer = setTimeout(() => this.#call("training"), POLL_MILLISECONDS);
    }
    if (JSON.stringify(this.#run) !== before) this.#render();
  }

  #render() {
    const { status, stages, messages } = this.#run;
    const running = status === "running";
    const report = this.#wantsAnother ? null : this.#run.report;
    const choosing = !running && !report;
    const title = running ? "Training" : report ? `${report.reference} is ready` : "Train a model";
    byId("training-title").textContent = title;
    byId("open-training").textContent = running ? "Training…" : report ? "See the report" : "Train";
    byId("training-choices").hidden = byId("start-training").hidden = !choosing;
    byId("start-training").disabled = !choosing;
    byId("stop-training").hidden = !running;
    byId("train-again").hidden = !report;
    const advice = adviceOn(this.answers.state);
    Object.assign(byId("advice"), { hidden: !advice, textContent: advice });
    fill(byId("stages"), running && (stages.length ? stages : [["Starting", 0]]).map(stageRow));
    fill(byId("report"), report && reportParts(report));

    const errors = messages.filter((line) => line.startsWith("Error: ")).map((line) => line.slice(7));
    const notes = messages.filter((line) => !line.startsWith("Training on "));
    let lines = errors.length ? errors : this.#wantsAnother ? [] : notes;
    if (status === "stopped") lines = ["Training was stopped. The features of finished videos are kept for next time."];
    const box = Object.assign(byId("training-messages"), { hidden: !lines.length, textContent: lines.join("\n") });
    box.classList.toggle("error", errors.length > 0 || status === "failed");
  }
}

function adviceOn({ classes, background }) {
  if (!classes.some((each) => each.count)) return "No frame has an action yet. Label some first.";
  if (!background) return "No frame is background yet. Training needs those to learn where actions end.";
  const few = classes.filter((each) => each.count < FEW_LABELS).map((each) => `${each.name} (${each.count})`);
  const more = few.length > 5 ? ` and ${few.length - 5} more` : "";
  return few.length ? `Give each class ${FEW_LABELS} frames or more. These have fewer: ${few.slice(0, 5).join(", ")}${more}.` : "";
}

function stageRow([name, done]) {
  const bar = h("progress", { value: done, class: done === 1 && "good", "aria-label": name });
  return h("div", {}, h("span", {}, name), bar, h("span", { class: "quiet number" }, `${Math.floor(100 * done)}%`));
}

function reportParts({ validation, mean_ap, command }) {
  const row = (name, frames, precision) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      h("td", { class: "number" }, frames),
      h("td", { class: "number" }, precision?.toFixed(1) ?? "–"),
      h("td", {}, h("progress", { max: 100, value: precision ?? 0, "aria-hidden": "true" })),
    );
  const precisions = new Map(Object.entries(validation.ap_by_class));
  const rows = Object.entries(validation.labels_by_class).map(([name, frames]) => row(name, frames, precisions.get(name)));
  const headings = [h("th", {}, "Class"), ...["Frames", "AP"].map((text) => h("th", { class: "number" }, text)), h("td")];
  const footage = `${count(validation.recordings, "video")}, ${span(validation.seconds)} in all`;
  return [
    h("p", { class: "quiet" }, `Average precision (AP) at your frames, out of 100, by networks that did not see them. From ${footage}.`),
    h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows), h("tfoot", {}, row("Mean", null, mean_ap))),
    h("h3", {}, "Serve it"),
    commandBox(command),
  ];
}
