// The labelling page: one frame at a time, and a key for each answer.
import { byId, fill, h, isTyping, toast } from "/shared/dom.js";
import { clock } from "/shared/format.js";
import { requestJson } from "/shared/requests.js";
import { Answers, keyOf } from "/static/answers.js";
import { BACKGROUND, ClassList } from "/static/classes.js";
import { Loops } from "/static/loops.js";
import { Screens, afterPaint } from "/static/screens.js";
import { Status, showTrouble } from "/static/status.js";
import { Training } from "/static/training.js";

const FRAMES_AHEAD = 24;
const FRAMES_BEHIND = 8;

const about = await requestJson("/api/about").catch((error) => {
  showTrouble(`${error.message} Start ontal label, then load this page again.`);
  throw error;
});
const base = `/api/${about.key}`;
const answers = new Answers(base, render);
const loops = new Loops(base, onLoop);
const classes = new ClassList(answers, choose);
const screens = new Screens(about.reach_seconds);
const status = new Status();

// Only the user moves on from a frame, so that no key lands on one that they have not seen.
let frame = null;
const chosen = new Set();
let refreshing = null;

const canAnswer = () => Boolean(frame && loops.of(frame)) && answers.canAnswer;
const upcoming = () => answers.upcoming.filter((each) => !loops.isGone(each));

function fetchAhead() {
  const wanted = frame ? [frame, ...upcoming().slice(0, FRAMES_AHEAD)] : [];
  loops.want(wanted, answers.history.slice(-FRAMES_BEHIND));
}

function render() {
  if (!answers.state) return showTrouble(answers.trouble?.message ?? "");
  if (!frame || loops.isGone(frame)) frame = upcoming()[0] ?? null;
  const loop = (frame && loops.of(frame)) ?? null;
  screens.show(loop);
  if (loop) afterPaint(fetchAhead);
  else fetchAhead();

  const finished = !frame && !answers.unsaved && !refreshing;
  byId("waiting").hidden = Boolean(loop) || finished;
  byId("finished").hidden = !finished;
  byId("around").hidden = finished;
  byId("revisit").hidden = !answers.state.skipped;
  const place = frame ? keyOf(frame) : "";
  if (byId("place").dataset.frame !== place) {
    byId("place").dataset.frame = place;
    fill(byId("place"), frame && [frame.video, " ", h("span", { class: "quiet" }, clock(frame.seconds))]);
  }
  byId("undo").disabled = !answers.history.length;
  byId("skip").disabled = !frame;
  for (const name of chosen) if (!answers.state.classes.some((each) => each.name === name)) chosen.delete(name);
  byId("confirm").hidden = !chosen.size;
  byId("confirm").textContent = `Save ${[...chosen].join(" + ")} (Enter)`;
  classes.render(chosen, canAnswer());
  status.render(answers);
}

function onLoop(failure) {
  if (failure?.status === 500) toast("A frame could not be read; the terminal says why.", "error");
  if (failure) refreshing ??= answers.refresh().then(() => ((refreshing = null), render()));
  render();
}

function choose(name, more) {
  if (!canAnswer()) return;
  if (name === BACKGROUND) return answer([BACKGROUND]);
  if (!more) return answer([...chosen.add(name)]);
  if (!chosen.delete(name)) chosen.add(name);
  render();
}

function answer(labels) {
  if (!canAnswer()) return;
  status.noteAnswer();
  moveOn(answers.give(frame, labels));
}

function undo() {
  if (answers.history.length && answers.canAnswer) moveOn(answers.undo());
}

async function moveOn(saving) {
  frame = null;
  chosen.clear();
  render();
  const refusal = await saving;
  if (refusal) toast(refusal, "error");
}

await answers.refresh();
const training = new Training(answers, about);
const actions = {
  background: () => answer([BACKGROUND]),
  skip: () => answer([]),
  undo,
  confirm: () => chosen.size && answer([...chosen]),
  clear: () => (chosen.clear(), render()),
  pause: () => screens.pause(),
  swap: () => screens.swap(),
  revisit: () => answers.send("revisit-skipped", {}),
  train: () => training.open(),
  addClass: () => byId("class-name").focus(),
};
const SHORTCUTS = {
  B: "background", " ": "background", S: "skip", Z: "undo", BACKSPACE: "undo", ENTER: "confirm",
  ESCAPE: "clear", P: "pause", V: "swap", T: "train", N: "addClass",
};

for (const id of ["skip", "undo", "confirm", "pause", "swap", "revisit"]) byId(id).onclick = actions[id];
byId("open-training").onclick = byId("train-now").onclick = actions.train;

addEventListener("keydown", (event) => {
  const pressesControl = [" ", "Enter"].includes(event.key) && event.target.closest("button, summary");
  if (isTyping(event) || pressesControl) return;
  // A digit goes by its place, since Shift and some layouts change what it types.
  const key = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1] ?? event.key.toUpperCase();
  const name = classes.withKey(key);
  if (name === undefined && !(key in SHORTCUTS)) return;
  event.preventDefault();
  if (event.repeat) return; // a held key would label frames unseen
  if (name === undefined) actions[SHORTCUTS[key]]();
  else choose(name, event.shiftKey);
});
// A clicked button would keep the focus, and Space would then press it again.
addEventListener("mousedown", (event) => {
  if (!event.target.closest("button") || event.target.closest("form")) return;
  event.preventDefault();
  document.activeElement.blur();
});
addEventListener("beforeunload", (event) => answers.unsaved && event.preventDefault());
addEventListener("focus", answers.refresh);

byId("main").hidden = byId("open-training").disabled = false;
document.title = `${about.folder} · ontal label`;
byId("folder").textContent = about.folder;
byId("saved").title = about.file;
if (!answers.state.classes.length) actions.addClass();
