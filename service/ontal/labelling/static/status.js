// Progress, the time left, and whatever stands in the way.
import { byId, fill, h } from "/shared/dom.js";
import { count, span } from "/shared/format.js";

const PACED_ANSWERS = 30;
const BREAK_SECONDS = 30; // a longer pause says nothing about the pace
const SHOWN_PROBLEMS = 50;

export class Status {
  #pauses = [];
  #answeredAt = -Infinity;
  #problems = 0;

  noteAnswer() {
    const now = performance.now() / 1000;
    if (now - this.#answeredAt < BREAK_SECONDS) this.#pauses.push(now - this.#answeredAt);
    [this.#pauses, this.#answeredAt] = [this.#pauses.slice(-PACED_ANSWERS), now];
  }

  render({ state, trouble, unsaved, history }) {
    const { done, total, skipped, problems } = state;
    byId("progress").value = total ? done / total : 1;
    byId("done").textContent = `${done.toLocaleString("en")} of ${total.toLocaleString("en")}${skipped ? `, ${skipped} skipped` : ""}`;
    const pace = this.#pauses.reduce((sum, each) => sum + each, 0) / this.#pauses.length;
    const isKnown = this.#pauses.length >= 3 && done < total;
    byId("time-left").textContent = isKnown ? `about ${span(Math.max(1, pace * (total - done)))} left` : "";

    const last = history.at(-1);
    byId("previous").textContent = last ? `Last answer: ${last.labels.join(" + ") || "skipped"}` : "";
    byId("saved").textContent = !unsaved ? "Saved" : trouble ? "Not saved" : "Saving";
    byId("saved").className = `badge ${trouble && unsaved ? "error" : "good"}`;
    const cause = trouble?.status === 0 ? "ontal has stopped. Run the same command again, and this page carries on." : trouble?.message;
    const waiting = unsaved ? ` Keep this tab open: it still holds ${count(unsaved, "answer")}.` : "";
    showTrouble(trouble ? cause + waiting : "");

    if (problems.length === this.#problems) return;
    this.#problems = problems.length;
    byId("problems").hidden = !problems.length;
    const lines = problems.slice(0, SHOWN_PROBLEMS).map((line) => h("p", {}, line));
    fill(byId("problems"), h("summary", {}, `Some footage is left out (${problems.length})`), lines);
  }
}

export function showTrouble(text) {
  // An alert is read aloud each time that it is set.
  if (byId("trouble").textContent !== text) Object.assign(byId("trouble"), { hidden: !text, textContent: text });
}
