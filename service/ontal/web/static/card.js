// One stream: its state, picture and timeline.

import { fill, h } from "/shared/dom.js";
import { askToRemove } from "./cameras.js";
import { colorOf, dot } from "./classes.js";
import { about, callJson } from "./server.js";
import { Timeline } from "./timeline.js";

// A young run is drawn wider, so that a short video is more than a sliver.
const [FIRST_SECONDS, SHOWN_SECONDS] = [10, 30];
// The timeline glides on for this long after a snippet, and then waits for the next.
const GLIDE_SECONDS = 0.5;
const TONES = { online: "good", connecting: "warning", offline: "error", ended: "ended" };

export class Card {
  timeline = new Timeline();
  pictureSeconds = null;
  ticksInView = 0;

  constructor(status, dismiss) {
    this.id = status.config.id;
    const part = (tag, style, more) => h(tag, { class: style, ...more });
    this.state = part("span", "badge");
    this.facts = part("span", "grow clipped");
    this.lag = part("span", "lag");
    this.picture = h("canvas", { role: "img", "aria-label": `What the model sees of ${this.id}` });
    this.note = part("p", "small");
    this.underWay = part("div", "row under-way");
    this.canvas = part("canvas", "timeline", { role: "img", "aria-label": "Scores and actions of the last 30 seconds" });
    this.legend = part("div", "row legend small quiet");
    const onclick = () => (this.status.state === "ended" ? dismiss() : askToRemove(this.id).then(dismiss));
    this.remove = h("button", { class: "plain", "aria-label": `Remove ${this.id}`, title: "Remove", onclick }, "×");
    this.element = h(
      "article", { class: "card stream", "aria-label": this.id },
      h("header", { class: "row" }, h("h3", { class: "grow clipped", title: this.id }, this.id), this.state, this.remove),
      h("div", { class: "screen" }, this.picture, this.note, this.underWay),
      this.canvas, this.legend,
      h("div", { class: "row small quiet" }, this.facts, this.lag),
    );
    this.update(status);
  }

  update(status) {
    this.followRun(status.run);
    const changed = status.state !== this.status?.state;
    this.status = status;
    this.timeline.reach(status.position_seconds);
    this.timeline.forgetBefore(this.timeline.seconds - SHOWN_SECONDS - 5);
    if (changed) this.showState();
  }

  followRun(run) {
    if (!run || run === this.run) return;
    Object.assign(this, { run, timeline: new Timeline(), hasHistory: false });
  }

  /** What happened before the page was opened. Scores are not stored. */
  async loadHistory() {
    this.hasHistory = true;
    const filter = JSON.stringify({ streams: [this.id] });
    const page = await callJson("/api/events/older", { query: { filter } }).catch(() => null);
    for (const event of page?.events ?? []) if (event.run === this.run) this.timeline.addEvent(event);
  }

  showState() {
    const { state } = this.status;
    this.element.dataset.state = state;
    this.state.className = `badge ${TONES[state]}`;
    this.state.textContent = state;
    this.remove.hidden = state !== "ended" && !about.roles.includes("admin");
  }

  /** Only for cards in view. */
  showDetails() {
    const { state, model, url, lag_seconds: lag, last_error: error, config } = this.status;
    const isPreview = model.startsWith("preview:");
    setText(this.facts, [isPreview ? "Preview, with no training" : model || config.model, url].filter(Boolean).join(" · "));
    this.facts.title = [url, error && `Last error: ${error}`].filter(Boolean).join("\n");
    setText(this.lag, state === "online" && lag !== null ? `lag ${lag < 1 ? `${Math.round(lag * 1000)} ms` : `${lag.toFixed(1)} s`}` : "");
    setText(this.note, this.excuse());
    const open = this.timeline.ofKind("started").map((event) => event.label);
    const classes = [...new Set(this.timeline.scores.flatMap(([, scores]) => Object.keys(scores)))].sort();
    const key = JSON.stringify([open, classes]);
    if (key !== this.shownKey) {
      fill(this.underWay, open.map((name) => h("span", { class: "badge clipped", style: { "--tone": colorOf(name) } }, name)));
      fill(this.legend, classes.flatMap((name) => [dot(name), name]));
    }
    this.shownKey = key;
    // A card that only flies past asks for nothing.
    if (!this.hasHistory && ++this.ticksInView > 1) this.loadHistory();
  }

  excuse() {
    const { state, worker, last_error: error, decoder } = this.status;
    if (state === "ended") return "The stream has ended.";
    if (state !== "online") return error || "Connecting…";
    if (worker !== about.worker) return `Its picture and scores are on the page of the server ${worker}.`;
    return this.pictureSeconds !== null ? "" : decoder ? "Waiting for a picture…" : "No video is being decoded.";
  }

  async showPicture({ jpeg, aspect, seconds }) {
    const bytes = Uint8Array.from(atob(jpeg), (letter) => letter.charCodeAt(0));
    const image = await createImageBitmap(new Blob([bytes]));
    const [width, height] = [Math.round(image.height * Math.min(8, aspect)) || 1, image.height];
    if (this.picture.width !== width || this.picture.height !== height) Object.assign(this.picture, { width, height });
    this.picture.getContext("2d").drawImage(image, 0, 0, width, height);
    image.close();
    this.pictureSeconds = seconds;
  }

  draw(size, glides) {
    const { seconds, reachedAt } = this.timeline;
    const since = glides && reachedAt ? (performance.now() - reachedAt) / 1000 : GLIDE_SECONDS;
    // Snippets come unevenly, and the view must never step back.
    const wanted = seconds + Math.min(GLIDE_SECONDS, since);
    this.now = this.now > wanted && this.now < wanted + GLIDE_SECONDS ? this.now : wanted;
    this.timeline.draw(this.canvas, size, Math.max(0, this.now - SHOWN_SECONDS), Math.max(FIRST_SECONDS, this.now));
  }
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
