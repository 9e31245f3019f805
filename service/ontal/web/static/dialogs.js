// What the dialogs share.

/** Shows a sentence in a .notice, or with none hides it. `tone` is "", "good", "warning" or "error". */
export function say(notice, text, tone = "") {
  Object.assign(notice, { textContent: text, hidden: !text, className: `notice ${tone}` });
}

/** Runs `work` when the form is sent. A refusal shows in the form, which keeps what was typed. */
export function onSubmit(form, work) {
  const notice = form.querySelector("[role=alert]");
  form.onsubmit = async (submission) => {
    submission.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    say(notice, "");
    await work(form.elements).catch((error) => say(notice, error.message, "error"));
    form.ariaBusy = null;
  };
}

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
