// One run's scores, open actions, instances and gaps, and how they are drawn. Times are stream time.

import { clock } from "/shared/format.js";
import { colorOf } from "./classes.js";

const [BAR, AXIS, MARGIN] = [18, 16, 5];
// An open action reaches a little past the latest snippet, where the next will come.
const OPEN_LEAD_SECONDS = 0.5;
const TICK_SECONDS = [5, 10, 30, 60, 300, 900, 3600, 14400];

export class Timeline {
  scores = []; // [seconds, {class: score}], in order
  events = new Map(); // by id, so that a started action gives way to its closing event
  seconds = 0;

  addScores(seconds, scores) {
    this.scores.push([seconds, scores]);
    this.reach(seconds);
  }

  addEvent(event) {
    const isStale = (this.events.get(event.id)?.sequence ?? 0) > event.sequence;
    if (!isStale) this.events.set(event.id, event);
    this.reach(event.emitted_seconds);
  }

  reach(seconds) {
    if (seconds > this.seconds) [this.seconds, this.reachedAt] = [seconds, performance.now()];
  }

  forgetBefore(seconds) {
    this.scores.splice(0, this.scores.findLastIndex(([at]) => at < seconds) + 1);
    for (const [id, event] of this.events) {
      if (event.kind !== "started" && (event.end_seconds ?? event.emitted_seconds) < seconds) this.events.delete(id);
    }
  }

  ofKind(kind) {
    return [...this.events.values()].filter((event) => event.kind === kind);
  }

  /** `size` is the canvas's in CSS pixels, so that drawing need not ask for a layout. */
  draw(canvas, { width, height, ink }, from, to, playhead) {
    const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    const pen = canvas.getContext("2d");
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.font = "600 11px system-ui, sans-serif";
    const x = (seconds) => ((seconds - from) / (to - from)) * width;
    const floor = height - AXIS - BAR - MARGIN;
    const box = (color, alpha, ...rectangle) => {
      Object.assign(pen, { fillStyle: color, globalAlpha: alpha }).fillRect(...rectangle);
    };
    const bar = (event, end, color, alpha, textColor) => {
      const [left, right] = [Math.max(-4, x(event.start_seconds)), x(end)];
      if (right < 0) return;
      box(color, 0.13, left, 0, right - left, floor);
      pen.globalAlpha = alpha;
      pen.beginPath();
      pen.roundRect(left, floor + MARGIN - 1, Math.max(2, right - left), BAR, 4);
      pen.fill();
      const text = event.label || "gap";
      Object.assign(pen, { fillStyle: textColor, globalAlpha: 1 });
      if (pen.measureText(text).width + 8 <= right - left) pen.fillText(text, left + 4, floor + MARGIN + 12);
    };

    const step = TICK_SECONDS.find((each) => x(from + each) > 55) ?? to - from;
    for (let at = Math.max(0, Math.floor(from / step) * step); at <= to; at += step) {
      box(ink, 0.18, x(at), 0, 1, height);
      pen.globalAlpha = 0.9;
      pen.fillText(clock(at).slice(0, -2), x(at) + 4, height - 4);
    }
    for (const gap of this.ofKind("gap")) bar(gap, gap.end_seconds, ink, 0.25, ink);
    for (const open of this.ofKind("started")) bar(open, Math.min(to, this.seconds + OPEN_LEAD_SECONDS), colorOf(open.label), 0.35, ink);
    for (const done of this.ofKind("completed")) bar(done, done.end_seconds, colorOf(done.label), 1, "#0b0d11");
    this.drawScores(pen, x, (score) => floor - score * (floor - MARGIN));
    if (playhead !== undefined) box(ink, 1, x(playhead) - 1, 0, 2, height);
  }

  drawScores(pen, x, y) {
    const [paths, gaps] = [new Map(), this.ofKind("gap")];
    let before = { seconds: -Infinity, scores: {} };
    for (const [seconds, scores] of this.scores) {
      const broken = gaps.some((gap) => gap.end_seconds > before.seconds && gap.start_seconds < seconds);
      for (const [name, score] of Object.entries(scores)) {
        if (!paths.has(name)) paths.set(name, new Path2D());
        paths.get(name)[!broken && Object.hasOwn(before.scores, name) ? "lineTo" : "moveTo"](x(seconds), y(score));
      }
      before = { seconds, scores };
    }
    Object.assign(pen, { globalAlpha: 1, lineWidth: 1.75, lineJoin: "round" });
    for (const [name, path] of paths) Object.assign(pen, { strokeStyle: colorOf(name) }).stroke(path);
  }
}

export const sizeOf = (canvas) => ({
  width: canvas.clientWidth,
  height: canvas.clientHeight,
  ink: getComputedStyle(canvas).color,
});
