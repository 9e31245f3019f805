// Fetches and decodes frames well before they are shown.
import { request, sleep } from "/shared/requests.js";
import { keyOf } from "/static/answers.js";

const FETCHES_AT_ONCE = 3; // of a browser's six connections, which answers need too
const RETRY_MILLISECONDS = 1000;
const FINAL_STATUSES = [400, 410, 500];

export class Loops {
  #loops = new Map();
  #fetching = new Set();
  #gone = new Set();
  #wanted = [];

  /** `onChange` is called after each fetch, with the error if it failed. */
  constructor(base, onChange) {
    this.base = base;
    this.onChange = onChange;
  }

  /** {still, aspect, offsets, pictures}, if it has come. */
  of = (frame) => this.#loops.get(keyOf(frame));
  isGone = (frame) => this.#gone.has(keyOf(frame));

  /** Fetches `frames` in order, and forgets all others except `kept`. */
  want(frames, kept) {
    this.#wanted = frames;
    const keys = new Set([...frames, ...kept].map(keyOf));
    for (const [key, loop] of this.#loops) {
      if (keys.has(key)) continue;
      loop.still.close();
      this.#loops.delete(key);
    }
    this.#fetchMore();
  }

  #fetchMore() {
    for (const frame of this.#wanted) {
      if (this.#fetching.size >= FETCHES_AT_ONCE) return;
      if (!this.of(frame) && !this.isGone(frame) && !this.#fetching.has(keyOf(frame))) this.#fetch(frame);
    }
  }

  async #fetch(frame) {
    const key = keyOf(frame);
    this.#fetching.add(key);
    let failure = null;
    try {
      const query = new URLSearchParams({ video: frame.video, seconds: frame.seconds });
      const parts = await (await request(`${this.base}/loop?${query}`)).formData();
      const { times, aspect } = JSON.parse(parts.get("facts"));
      const [offsets, pictures] = [times.map((at) => at - frame.seconds), parts.getAll("picture")];
      const still = await createImageBitmap(pictures[offsets.indexOf(0)]);
      this.#loops.set(key, { still, aspect, offsets, pictures });
    } catch (error) {
      failure = error;
      if (FINAL_STATUSES.includes(error.status)) this.#gone.add(key);
      else await sleep(RETRY_MILLISECONDS);
    }
    this.#fetching.delete(key);
    this.onChange(failure);
    this.#fetchMore();
  }
}
