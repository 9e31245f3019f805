// The event feed: the server filters and pages it, and only the rows in view exist.

import { byId, toast } from "/shared/dom.js";
import { count } from "/shared/format.js";
import { play } from "./player.js";
import { eventRow, marks } from "./rows.js";
import { callJson, download } from "./server.js";

const ROW_PIXELS = 72;
const SPARE_ROWS = 4;
const FETCH_AHEAD_ROWS = 50;
// A page that stays open for weeks forgets what nobody scrolled to, and fetches it if they do.
const KEPT_AT_TOP = 2000;
const MOST_KEPT = 150_000; // also below the tallest element that browsers lay out

const [feed, rows, filters] = ["feed", "rows", "filters"].map(byId);
const shown = new Map(); // rows by event
let list = null;

export function restartFeed() {
  list = { filter: readFilter(), events: [], selected: 0, older: "", hasOlder: true, newer: null, problem: "" };
  feed.scrollTop = 0;
  render();
}

export async function loadMarks() {
  const stored = await callJson("/api/marks").catch((error) => toast(error.message, "error"));
  marks.clear();
  for (const pair of Object.entries(stored ?? {})) marks.set(...pair);
  redraw();
}

/** Call it when the log may have moved on. */
export async function catchUp() {
  const own = list;
  own.isBehind = true;
  if (own.problem && !own.newer) return restartFeed();
  if (own.isCatchingUp || !own.newer) return;
  own.isCatchingUp = true;
  for (let pages = 0; own.isBehind && own === list; pages++) {
    own.isBehind = false;
    const page = await fetchPage(own, "newer", own.newer);
    // After a long absence, starting from the newest is quicker than reading up to it.
    if (page === "expired" || pages > 50) restartFeed();
    else if (page) prepend(own, page);
  }
  own.isCatchingUp = false;
}

function prepend(own, page) {
  const added = page.events.reverse();
  Object.assign(own, { newer: page.cursor, isBehind: own.isBehind || page.has_more, events: added.concat(own.events) });
  const staysPut = feed.scrollTop > 0 || byId("player").open;
  if (staysPut || own.selected) own.selected += added.length;
  const limit = staysPut || own.selected ? MOST_KEPT : KEPT_AT_TOP;
  if (own.events.length > limit && !own.isFetchingOlder) {
    Object.assign(own, { older: own.events[limit].cursor, hasOlder: true, selected: Math.min(own.selected, limit - 1) });
    own.events.length = limit;
  }
  rows.style.height = `${own.events.length * ROW_PIXELS}px`;
  if (staysPut) feed.scrollTop += added.length * ROW_PIXELS;
  render();
}

async function fetchOlder(own) {
  own.isFetchingOlder = true;
  const page = await fetchPage(own, "older", own.older);
  own.isFetchingOlder = false;
  if (!page) return;
  own.events.push(...page.events);
  Object.assign(own, { older: page.cursor, hasOlder: page.has_more, newer: own.newer ?? page.head });
  render();
  if (own.isBehind) catchUp();
}

async function fetchPage(own, way, cursor) {
  try {
    const page = await callJson(`/api/events/${way}`, { query: { filter: own.filter, cursor } });
    own.problem = "";
    return own === list ? page : null;
  } catch (error) {
    if (own !== list) return null;
    if (error.status === 410) return "expired";
    own.problem = error.message;
    render();
    return null;
  }
}

function render() {
  const { events, selected, hasOlder, problem } = list;
  rows.style.height = `${events.length * ROW_PIXELS}px`;
  const first = Math.max(0, Math.floor(feed.scrollTop / ROW_PIXELS) - SPARE_ROWS);
  const wanted = events.slice(first, first + Math.ceil(innerHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
  for (const [event, row] of shown) {
    if (!wanted.includes(event) && shown.delete(event)) row.remove();
  }
  let next = null;
  for (const [offset, event] of [...wanted.entries()].reverse()) {
    if (!shown.has(event)) shown.set(event, rows.insertBefore(eventRow(event), next));
    const [row, index] = [shown.get(event), first + offset];
    row.style.top = `${index * ROW_PIXELS}px`;
    Object.assign(row, { ariaSelected: index === selected, ariaPosInSet: index + 1, ariaSetSize: hasOlder ? -1 : events.length });
    if (index === selected) feed.setAttribute("aria-activedescendant", row.id);
    next = row;
  }
  byId("feed-note").textContent = problem || describe();
  const nearsEnd = first + wanted.length + FETCH_AHEAD_ROWS > events.length && events.length < MOST_KEPT;
  if (hasOlder && nearsEnd && !list.isFetchingOlder && !problem) fetchOlder(list);
}

function describe() {
  const { events, hasOlder } = list;
  if (events.length) return count(events.length, "event") + (hasOlder ? " loaded; scroll for older ones" : "");
  if (hasOlder) return "Searching…";
  const { stream, label, hours, score } = filters.elements;
  const isNarrowed = stream.value || label.value || hours.value || Number(score.value);
  return isNarrowed ? "No event matches. Streams and classes go by their whole names." : "No events yet. They appear here as they happen.";
}

function redraw() {
  rows.replaceChildren();
  shown.clear();
  if (list) render();
}

function readFilter() {
  const { stream, label, kinds, hours, score } = filters.elements;
  const wanted = kinds.value.split(" ").filter(Boolean);
  return JSON.stringify({
    streams: stream.value ? [stream.value] : [],
    classes: label.value ? [label.value] : [],
    kinds: wanted.map((kind) => `EVENT_KIND_${kind}`),
    min_score: Number(score.value),
    since: hours.value ? new Date(Date.now() - hours.value * 3600_000).toISOString() : undefined,
  });
}

function select(index) {
  list.selected = Math.max(0, Math.min(list.events.length - 1, index));
  const top = list.selected * ROW_PIXELS;
  feed.scrollTop = Math.min(top, Math.max(feed.scrollTop, top + ROW_PIXELS - feed.clientHeight));
  render();
}

function open(index) {
  select(index);
  const event = list.events[list.selected];
  if (event) play(event, { step: (by) => open(list.selected + by), onMark: redraw });
}

feed.addEventListener("scroll", () => list && render(), { passive: true });
addEventListener("resize", () => list && render());
rows.addEventListener("click", ({ target }) => {
  const row = target.closest(".event");
  if (row) open(row.ariaPosInSet - 1);
});
feed.addEventListener("keydown", (press) => {
  const page = Math.floor(feed.clientHeight / ROW_PIXELS);
  const by = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[press.key];
  if (by) select(list.selected + by);
  else if (press.key === "Enter" || press.key === " ") open(list.selected);
  else return;
  press.preventDefault();
});

let typing;
filters.addEventListener("submit", (submission) => submission.preventDefault());
filters.addEventListener("input", () => {
  byId("min-score").value = Number(filters.elements.score.value).toFixed(2);
  clearTimeout(typing);
  typing = setTimeout(restartFeed, 200);
});

for (const suffix of ["csv", "json"]) {
  const button = byId(`export-${suffix}`);
  button.addEventListener("click", async () => {
    toast("Exporting every event that matches the filters…");
    const query = { filter: readFilter() };
    await download(`/api/events.${suffix}`, `events.${suffix}`, { query }).catch((error) => toast(`The export failed. ${error.message}`, "error"));
  });
}
