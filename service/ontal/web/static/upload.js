// A dropped video: it plays from the user's own disk, while the server's detections fill its timeline.

import { byId, fill, h, toast } from "/shared/dom.js";
import { clock, count } from "/shared/format.js";
import { dot } from "./classes.js";
import { say } from "./dialogs.js";
import { chosenModel, offerModels } from "./models.js";
import { about, lines } from "./server.js";
import { sizeOf, Timeline } from "./timeline.js";

const [dialog, video, canvas, note] = ["upload", "upload-video", "upload-timeline", "upload-note"].map(byId);
const form = dialog.querySelector("form");
let [file, timeline, sending, drawn] = [null, new Timeline(), null, ""];

const duration = () => Math.max(Number.isFinite(video.duration) ? video.duration : 0, timeline.seconds, 1);

async function open(chosen) {
  if (!about.roles.includes("push")) return toast("Trying a video needs a token with the push role.", "error");
  sending?.abort();
  URL.revokeObjectURL(video.src);
  [file, timeline] = [chosen, new Timeline()];
  Object.assign(video, { hidden: false, src: URL.createObjectURL(file) });
  byId("upload-title").textContent = file.name;
  fill(byId("found"));
  await offerModels(form);
  if (!dialog.open) {
    dialog.showModal();
    drawn = "";
    draw();
  }
  if (about.has_default && form.checkValidity()) detect();
  else say(note, "Choose what to look for, and press Detect.");
}

async function detect() {
  sending?.abort();
  const { signal } = (sending = new AbortController());
  timeline = new Timeline();
  fill(byId("found"));
  say(note, "Sending the video…");
  // The mark tells apart two people's files of one name.
  const name = [...file.name.replace(/(?! )[\p{C}\p{Z}]/gu, " ")].slice(0, 100).join("");
  const config = { id: `${name} #${Math.random().toString(36).slice(2, 6)}`, ...chosenModel(form.elements) };
  try {
    const options = { method: "POST", body: file, query: { config: JSON.stringify(config) }, signal };
    for await (const { scores, event, done } of lines("/api/detections", options)) {
      if (scores) timeline.addScores(scores[1], scores[2]);
      if (event) timeline.addEvent(event);
      if (event?.kind === "completed") byId("found").append(instance(event));
      if (!done) say(note, `Analysed up to ${clock(timeline.seconds).slice(0, -2)}…`);
      else say(note, `Found ${count(timeline.ofKind("completed").length, "action")}. ${config.actions ? about.preview_notice : ""}`, "good");
    }
  } catch (error) {
    if (!signal.aborted) say(note, error.message, "error");
  }
}

function instance({ label, score, start_seconds: start, end_seconds: end }) {
  const onclick = () => {
    video.currentTime = start;
    video.play().catch(() => {}); // a format that this browser lacks is already hidden
  };
  const facts = h("span", { class: "quiet" }, `${clock(start)} to ${clock(end)} · ${score.toFixed(2)}`);
  return h("button", { class: "row small", onclick }, dot(label), label, facts);
}

function draw() {
  if (!dialog.open) return;
  const view = [sizeOf(canvas), 0, duration(), video.hidden ? timeline.seconds : video.currentTime];
  const key = JSON.stringify([view, timeline.scores.length, timeline.events.size, note.className]);
  if (key !== drawn) timeline.draw(canvas, ...view);
  drawn = key;
  requestAnimationFrame(draw);
}

form.addEventListener("submit", (submission) => {
  submission.preventDefault();
  detect();
});
video.addEventListener("error", () => (video.hidden = true));
canvas.addEventListener("click", ({ offsetX }) => (video.currentTime = (offsetX / canvas.clientWidth) * duration()));
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  sending?.abort();
  video.pause();
});

byId("file").addEventListener("change", ({ target }) => {
  if (target.files.length) open(target.files[0]);
  target.value = "";
});
addEventListener("dragover", (drag) => {
  if (!drag.dataTransfer.types.includes("Files")) return;
  drag.preventDefault();
  byId("drop").hidden = false;
});
addEventListener("dragleave", ({ relatedTarget }) => (byId("drop").hidden ||= !relatedTarget));
addEventListener("drop", (drag) => {
  byId("drop").hidden = true;
  if (!drag.dataTransfer.files.length) return;
  drag.preventDefault();
  open(drag.dataTransfer.files[0]);
});
