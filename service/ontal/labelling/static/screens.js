// The frame on one screen, and the loop around it on the other.
import { byId } from "/shared/dom.js";

const REST_SECONDS = 0.25; // at the loop's end, so that its start can be told

/** Work that must not hold up the frame which has just been drawn. */
export const afterPaint = (work) => setTimeout(work, 50);

export class Screens {
  #loop = null;
  #bitmaps = [];
  #started = 0;
  #drawn = null;
  #swapped = false;
  #paused = matchMedia("(prefers-reduced-motion: reduce)").matches;

  constructor(reachSeconds) {
    this.reach = reachSeconds;
    this.#describe();
    requestAnimationFrame(this.#animate);
  }

  show(loop) {
    if (loop === this.#loop) return;
    const [used, bitmaps] = [this.#bitmaps, (this.#bitmaps = [])];
    this.#loop = loop;
    byId("large").hidden = byId("small").hidden = !loop;
    if (loop) this.#restart();
    afterPaint(async () => {
      for (const bitmap of used) bitmap.close();
      for (const picture of loop?.pictures ?? []) {
        if (bitmaps !== this.#bitmaps) return;
        bitmaps.push(await createImageBitmap(picture));
      }
    });
  }

  swap() {
    this.#swapped = !this.#swapped;
    this.#describe();
    if (this.#loop) this.#restart();
  }

  pause() {
    this.#paused = !this.#paused;
    this.#describe();
    if (this.#loop) this.#restart();
  }

  #describe() {
    byId("pause-text").textContent = this.#paused ? "Play" : "Pause";
    byId("around-caption").textContent = this.#swapped ? "The frame" : `${this.reach} s each side`;
  }

  #restart() {
    for (const id of ["large", "small"]) this.#draw(id, this.#loop.still);
    byId("playhead").style.removeProperty("--at");
    [this.#started, this.#drawn] = [performance.now(), null];
  }

  #draw(id, bitmap) {
    const canvas = byId(id);
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
      [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
    }
    canvas.style.setProperty("--aspect", this.#loop.aspect);
    canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0);
  }

  #animate = (now) => {
    requestAnimationFrame(this.#animate);
    if (!this.#loop || this.#paused) return;
    const { offsets } = this.#loop;
    const length = offsets.at(-1) - offsets[0] + REST_SECONDS;
    const offset = offsets[0] + ((Math.max(0, now - this.#started) / 1000) % length);
    const index = offsets.findLastIndex((each) => each <= offset);
    if (index === this.#drawn || !this.#bitmaps[index]) return;
    this.#drawn = index;
    this.#draw(this.#swapped ? "large" : "small", this.#bitmaps[index]);
    byId("playhead").style.setProperty("--at", `${50 + (50 * offsets[index]) / this.reach}%`);
  };
}
