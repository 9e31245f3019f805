// The answers, sent in order. The page moves on without waiting for the disk.
import { requestJson, sleep } from "/shared/requests.js";

const RETRY_MILLISECONDS = 1000;
const REMEMBERED_ANSWERS = 200;
// With more than this on the way, something is wrong and the page takes no more.
const MAX_UNSAVED = 16;

export const keyOf = (frame) => `${frame.seconds} ${frame.video}`;

export class Answers {
  state = null;
  /** Why nothing can be saved just now. */
  trouble = null;
  #unsaved = [];
  #last = Promise.resolve();

  constructor(base, onChange) {
    this.base = base;
    this.onChange = onChange;
    // For this tab alone, so that undo never takes back another's answer.
    this.history = JSON.parse(sessionStorage.getItem(base)) ?? [];
  }

  get unsaved() {
    return this.#unsaved.length;
  }

  get canAnswer() {
    return !this.trouble && this.unsaved < MAX_UNSAVED;
  }

  /** The frames with no answer, counting those that are still on their way. */
  get upcoming() {
    const latest = new Map(this.#unsaved.map((change) => [keyOf(change), change]));
    const undone = [...latest.values()].filter((change) => !change.new).reverse();
    return [...undone, ...this.state.upcoming.filter((frame) => !latest.has(keyOf(frame)))];
  }

  /** An empty list of labels is a skip. Resolves to the refusal, if there is one. */
  async give({ video, seconds }, labels) {
    const given = { video, seconds, labels };
    this.#remember([...this.history, given]);
    const refusal = await this.#change({ video, seconds, old: null, new: labels });
    if (refusal) this.#remember(this.history.filter((each) => each !== given));
    return refusal;
  }

  undo() {
    const { video, seconds, labels } = this.history.at(-1);
    this.#remember(this.history.slice(0, -1));
    return this.#change({ video, seconds, old: labels, new: null });
  }

  async changeClass(old, name) {
    const place = this.state.classes.findIndex((each) => each.name === old);
    const refusal = await this.send("class", { old, new: name });
    if (!refusal && old && name) {
      const renamed = (label) => (label === old ? this.state.classes[place].name : label);
      this.#remember(this.history.map((each) => ({ ...each, labels: each.labels.map(renamed) })));
    }
    return refusal;
  }

  refresh = () => this.send("state");

  /** Every reply is the new state. A call is repeated for as long as the server cannot take it. */
  send(path, json) {
    const call = async () => {
      for (;;) {
        try {
          this.state = await requestJson(`${this.base}/${path}`, { json, keepalive: true });
          return this.state.refusal;
        } catch (error) {
          if (error.status >= 400 && error.status < 500) return error.message;
          this.trouble = error;
          this.onChange();
          await sleep(RETRY_MILLISECONDS);
        }
      }
    };
    this.#last = this.#last.then(call).finally(() => {
      this.trouble = null;
      this.#unsaved = this.#unsaved.filter((change) => change !== json);
      this.onChange();
    });
    return this.#last;
  }

  #change(change) {
    this.#unsaved.push(change);
    return this.send("answer", change);
  }

  #remember(history) {
    this.history = history.slice(-REMEMBERED_ANSWERS);
    sessionStorage.setItem(this.base, JSON.stringify(this.history));
    queueMicrotask(this.onChange);
  }
}
