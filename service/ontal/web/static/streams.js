// The wall of streams. Only cards in view are drawn, and only their pictures are asked for.

import { byId, fill, h } from "/shared/dom.js";
import { count } from "/shared/format.js";
import { Card } from "./card.js";
import { about, callJson } from "./server.js";
import { sizeOf, Timeline } from "./timeline.js";

const KEPT_ENDED = 3;
const MAX_PICTURES = 100;
// More timelines than this take turns, so that a frame costs the same on any screen.
const DRAWN_PER_FRAME = 3;
const still = matchMedia("(prefers-reduced-motion: reduce)");
const order = new Intl.Collator(undefined, { numeric: true });

const cards = new Map();
const inView = new Set();
const ended = new Set(); // oldest first
let [size, turn, isAsking, isAnimating] = [null, 0, false, false];

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const card = cards.get(target.ariaLabel);
    if (card && isIntersecting) inView.add(card);
    else if (inView.delete(card)) card.ticksInView = 0;
  }
}, { root: byId("scroller"), rootMargin: "100px" });

export function showTick({ streams, scores, events = [] }) {
  if (streams) list(streams);
  for (const event of events) {
    const card = cards.get(event.stream);
    if (card?.run === event.run) card.timeline.addEvent(event);
  }
  for (const [stream, seconds, values] of scores) {
    const timeline = cards.get(stream)?.timeline;
    // A new run's first scores may come before the listing that announces it.
    if (timeline && seconds > (timeline.scores.at(-1)?.[0] ?? 0)) timeline.addScores(seconds, values);
  }
  const [first] = inView;
  size = first && sizeOf(first.canvas);
  for (const card of inView) card.showDetails();
  if (first && !isAnimating) animate();
  askForPictures();
}

/** After a time without a connection, an action that seems open may have ended. */
export function forgetHistory() {
  for (const card of cards.values()) Object.assign(card, { timeline: new Timeline(), hasHistory: false });
}

function list(statuses) {
  const listed = new Set(statuses.map((status) => status.config.id));
  let isNew = false;
  for (const status of statuses) {
    const { id } = status.config;
    ended.delete(id);
    if (cards.has(id)) cards.get(id).update(status);
    else isNew = cards.set(id, new Card(status, () => drop(id)));
  }
  for (const [id, card] of cards) {
    if (listed.has(id) || ended.has(id)) continue;
    card.update({ ...card.status, state: "ended" });
    ended.add(id);
  }
  for (const id of [...ended].slice(0, -KEPT_ENDED)) drop(id);
  if (isNew) arrange();
  const hasPreview = statuses.some((status) => status.model.startsWith("preview:"));
  Object.assign(byId("preview"), { hidden: !hasPreview, textContent: about.preview_notice });
  const troubled = statuses.filter((status) => status.state === "offline").length;
  byId("summary").textContent = count(statuses.length, "stream") + (troubled ? `, ${troubled} offline` : "");
  search();
}

/** Cards that are already there stay where they are, and so keep the focus. */
function arrange() {
  const ids = [...cards.keys()].sort(order.compare);
  let next = null;
  for (const { element } of ids.map((id) => cards.get(id)).reverse()) {
    if (!element.isConnected) observer.observe(byId("streams").insertBefore(element, next));
    next = element;
  }
  fill(byId("stream-names"), ids.map((value) => h("option", { value })));
}

function drop(id) {
  const card = cards.get(id);
  if (!card) return;
  observer.unobserve(card.element);
  card.element.remove();
  cards.delete(id);
  ended.delete(id);
  inView.delete(card);
  search();
}

function search() {
  const wanted = byId("search").value.toLowerCase();
  let shown = 0;
  for (const { id, element } of cards.values()) shown += !element.toggleAttribute("hidden", !id.toLowerCase().includes(wanted));
  byId("no-streams").hidden = cards.size > 0;
  byId("no-match").hidden = shown > 0 || cards.size === 0;
}

function animate() {
  isAnimating = inView.size > 0;
  if (!isAnimating) return;
  const shown = [...inView];
  for (let left = Math.min(DRAWN_PER_FRAME, shown.length); size && left > 0; left--) {
    shown[turn++ % shown.length].draw(size, !still.matches);
  }
  requestAnimationFrame(animate);
}

async function askForPictures() {
  const wanted = [...inView].filter((card) => card.status.state === "online").slice(0, MAX_PICTURES);
  if (isAsking || !wanted.length) return;
  isAsking = true;
  const streams = Object.fromEntries(wanted.map((card) => [card.id, card.pictureSeconds]));
  // The live connection reports a server that is gone, and the next tick asks again.
  const pictures = await callJson("/api/pictures", { json: { streams } }).catch(() => []);
  await Promise.allSettled(pictures.map((picture) => cards.get(picture.stream)?.showPicture(picture)));
  isAsking = false;
}

byId("search").addEventListener("input", search);
