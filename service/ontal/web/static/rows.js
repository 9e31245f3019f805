// How one event reads in the feed.

import { h } from "/shared/dom.js";
import { clock, span } from "/shared/format.js";
import { sleep } from "/shared/requests.js";
import { dot } from "./classes.js";
import { blobUrl } from "./server.js";

const KEPT_THUMBNAILS = 300;
// A browser has six connections to a server, and the live view must always find one.
const THUMBNAILS_AT_ONCE = 2;
const TITLES = { gap: "Not analysed", offline: "Camera offline", online: "Camera online" };
const SIGNS = { gap: "⋯", offline: "✕", online: "✓" };
const today = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const earlier = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short" });

/** What each marked clip shows, by the event's id. */
export const marks = new Map();
const thumbnails = new Map();
let loading = 0;

export const title = (event) => TITLES[event.kind] ?? event.label;

/** A clip is cut once its post-roll has passed. */
export const mayBeUncut = (event) => Date.now() - Date.parse(event.store_time) < 120_000;

export function when(event) {
  const date = new Date(event.start_time);
  return (date.toDateString() === new Date().toDateString() ? today : earlier).format(date);
}

export function extent(event) {
  if (event.end_seconds === null) return `at ${clock(event.start_seconds)}`;
  const length = event.end_seconds - event.start_seconds;
  return `${length < 90 ? `${length.toFixed(1)} s` : span(length)} from ${clock(event.start_seconds)}`;
}

export function eventRow(event) {
  const thumbnail = h("div", { class: "thumbnail", "aria-hidden": "true" }, SIGNS[event.kind] ?? (event.has_clip ? "▶" : ""));
  if (event.has_clip) showThumbnail(thumbnail, event);
  const marked = event.has_clip && marks.get(event.id);
  return h(
    "div", { class: "row event", role: "option", id: `event-${event.cursor}` },
    thumbnail,
    h("div", { class: "grow" },
      h("div", { class: "row" },
        event.label ? dot(event.label) : null,
        h("strong", { class: "clipped" }, title(event)),
        event.label ? h("span", { class: "quiet" }, event.score.toFixed(2)) : null,
        event.label && event.kind !== "completed" ? h("span", { class: "badge" }, event.kind) : null,
        marked ? h("span", { class: `badge ${marked === event.label ? "good" : "error"}` }, marked === event.label ? "right" : "wrong") : null),
      h("div", { class: "small clipped" }, event.stream),
      h("div", { class: "small quiet clipped" }, [when(event), extent(event), event.reason].filter(Boolean).join(" · "))),
  );
}

/** Rows that only fly past ask for nothing. */
async function showThumbnail(place, event) {
  for (let pause = 150; !thumbnails.has(event.id); ) {
    await sleep(pause);
    if (!place.isConnected) return;
    if (loading >= THUMBNAILS_AT_ONCE || document.hidden) continue;
    loading++;
    const url = await blobUrl(`/clips/${event.id}.jpg`).catch(() => null);
    loading--;
    if (url) thumbnails.set(event.id, url);
    else if (mayBeUncut(event)) pause = 1000;
    else return;
  }
  place.replaceChildren(h("img", { src: thumbnails.get(event.id), alt: "" }));
  if (thumbnails.size > KEPT_THUMBNAILS) {
    const [[id, url]] = thumbnails;
    thumbnails.delete(id);
    URL.revokeObjectURL(url);
  }
}
