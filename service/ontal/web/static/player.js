// One event's clip, and marking it as right or wrong.

import { byId, fill, h } from "/shared/dom.js";
import { say } from "./dialogs.js";
import { classesOf } from "./models.js";
import { extent, marks, mayBeUncut, title, when } from "./rows.js";
import { about, blobUrl, callJson, download } from "./server.js";
import { sizeOf, Timeline } from "./timeline.js";

const BACKGROUND = "background";
const [dialog, video, note] = ["player", "clip", "clip-note"].map(byId);
let current = null;

export async function play(event, { step, onMark }) {
  stop();
  const own = (current = { event, step, onMark, loading: new AbortController() });
  byId("player-title").textContent = `${title(event)} · ${event.stream}`;
  const facts = [when(event), extent(event), event.label && `score ${event.score.toFixed(2)}`, event.model, event.truncated && "cut short"];
  byId("clip-facts").textContent = facts.filter(Boolean).join(" · ");
  for (const id of ["clip", "clip-timeline", "marking", "save-clip"]) byId(id).hidden = !event.has_clip;
  showMark("");
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement) || !document.activeElement.checkVisibility()) byId("older").focus();
  if (!event.has_clip) return say(note, event.reason || "This event has no clip. Only completed actions in video have one, while clips are on.");
  say(note, "Fetching the clip…");
  try {
    const query = { wait: mayBeUncut(event) ? 30 : 0 };
    const { signal } = own.loading;
    const clip = await callJson(`/clips/${event.id}.json`, { query, signal });
    video.src = await blobUrl(`/clips/${event.id}.browser.mp4`, { signal });
    say(note, clip.outlasted_ring ? "The clip lacks its beginning, which was no longer in memory." : "");
    showPlace(own, clip);
  } catch (error) {
    if (own === current) say(note, error.message, "error");
  }
}

/** The roll on either side may show other actions, which a mark is not about. */
function showPlace(own, { start_seconds: start, end_seconds: end }) {
  const [canvas, timeline] = [byId("clip-timeline"), new Timeline()];
  timeline.addEvent(own.event);
  const draw = () => {
    if (own !== current) return canvas.getContext("2d").reset();
    timeline.draw(canvas, sizeOf(canvas), start, end, start + video.currentTime);
    requestAnimationFrame(draw);
  };
  draw();
}

function stop() {
  current?.loading.abort();
  current = null;
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
}

async function mark(label) {
  const own = current;
  if (!own?.event.has_clip || !about.roles.includes("admin")) return;
  const { id, model } = own.event;
  try {
    const { folder } = await callJson("/api/marks", { json: { id, model, label } });
    if (label) marks.set(id, label);
    else marks.delete(id);
    own.onMark();
    if (own === current) showMark(label ? `Saved in ${folder}, for the next training of this model.` : "The mark and its footage are gone.");
  } catch (error) {
    showMark("");
    say(note, `The mark was not saved. ${error.message}`, "error");
  }
}

function showMark(message) {
  if (!current) return;
  const { id, label, model, has_clip: hasClip } = current.event;
  const marked = marks.get(id);
  byId("mark-right").ariaPressed = marked === label;
  byId("mark-wrong").ariaPressed = marked === BACKGROUND;
  byId("unmark").hidden = !marked;
  const others = classesOf(model).filter((name) => name !== label);
  byId("mark-other").hidden = !others.length;
  fill(
    byId("mark-other"),
    h("option", { value: "", disabled: true, selected: true }, "Wrong: it was another class…"),
    others.map((name) => h("option", { value: name, selected: name === marked }, `Wrong: it was ${name}`)),
  );
  const hint = about.roles.includes("admin") ? "A mark keeps this clip and its labels for the next training run." : "Marking needs an admin token.";
  byId("mark-note").textContent = message || (hasClip ? hint : "");
}

const KEYS = {
  r: () => mark(current.event.label),
  w: () => mark(BACKGROUND),
  j: () => current.step(1),
  k: () => current.step(-1),
};
byId("mark-right").addEventListener("click", KEYS.r);
byId("mark-wrong").addEventListener("click", KEYS.w);
byId("older").addEventListener("click", KEYS.j);
byId("newer").addEventListener("click", KEYS.k);
byId("mark-other").addEventListener("change", ({ target }) => mark(target.value));
byId("unmark").addEventListener("click", () => mark(null).then(() => byId("mark-right").focus()));
byId("save-clip").addEventListener("click", () => {
  const name = `${current.event.id}.mp4`;
  download(`/clips/${name}`, name).catch((error) => say(note, error.message, "error"));
});
video.addEventListener("error", () => say(note, "This browser cannot play the clip; save it instead.", "error"));
dialog.addEventListener("close", () => dialog.open || stop());
dialog.addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (!(ctrlKey || metaKey || altKey || target.matches("select"))) KEYS[key.toLowerCase()]?.();
});
