// Signing in, and the one connection that keeps the page live while it is on show.

import { byId, isTyping } from "/shared/dom.js";
import { sleep } from "/shared/requests.js";
import { askForCamera } from "./cameras.js";
import { onSubmit, say } from "./dialogs.js";
import { catchUp, loadMarks, restartFeed } from "./feed.js";
import { loadModels, openModels } from "./models.js";
import { about, callJson, forgetToken, keepToken, lines, token } from "./server.js";
import { forgetHistory, showTick } from "./streams.js";
import "./upload.js";

const RETRY_MILLISECONDS = 1500;
let connection = null;
let hasFeed = false;

async function stayLive() {
  for (;;) {
    while (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    connection = new AbortController();
    try {
      await follow(connection.signal);
    } catch (error) {
      if (error.status === 401 || (error.status === 403 && token())) await signIn(token() ? error.message : "");
      else if (!connection.signal.aborted) {
        showConnection("Disconnected", "error", `${error.message} The page keeps trying.`);
        await sleep(RETRY_MILLISECONDS);
      }
    } finally {
      connection.abort();
    }
  }
}

async function follow(signal) {
  Object.assign(about, await callJson("/api/about", { signal }));
  await loadModels().catch(() => {}); // they only give colours here; their dialog says what is wrong
  showSignedIn();
  if (!hasFeed) restartFeed();
  hasFeed = true;
  loadMarks();
  forgetHistory();
  let wasWhole = false;
  for await (const tick of lines("/api/live", { signal })) {
    showConnection(tick.problem ? "Not storing" : "Live", tick.problem ? "error" : "good", tick.problem);
    showTick(tick);
    if (tick.events && (tick.events.length || !wasWhole)) catchUp();
    wasWhole = Boolean(tick.events);
  }
  throw new Error("ontal closed the connection.");
}

function showConnection(word, tone, trouble) {
  if (byId("connection").textContent === word && byId("trouble").textContent === trouble) return;
  Object.assign(byId("connection"), { textContent: word, className: `badge ${tone}` });
  say(byId("trouble"), trouble, "error");
}

function showSignedIn() {
  byId("sign-in").hidden = true;
  byId("main").hidden = byId("actions").hidden = false;
  byId("sign-out").hidden = !token();
  byId("no-clips").hidden = about.clips;
  for (const control of document.querySelectorAll("[data-role]")) {
    control.disabled = !about.roles.includes(control.dataset.role);
    if (control.disabled) control.title = `This needs a token with the ${control.dataset.role} role.`;
  }
}

function signIn(refusal) {
  const form = byId("sign-in");
  forgetToken();
  showConnection("Signed out", "warning", "");
  byId("main").hidden = byId("actions").hidden = true;
  form.hidden = false;
  say(form.querySelector("[role=alert]"), refusal, "error");
  form.elements.token.select();
  return new Promise((done) => onSubmit(form, async (fields) => done(keepToken(fields.token.value.trim()))));
}

document.addEventListener("visibilitychange", () => document.hidden && connection?.abort());
byId("open-models").addEventListener("click", openModels);
byId("open-camera").addEventListener("click", askForCamera);
byId("choose-video").addEventListener("click", () => byId("file").click());
byId("sign-out").addEventListener("click", () => {
  forgetToken();
  location.reload();
});

const KEYS = {
  a: () => byId("open-camera").click(),
  v: () => byId("choose-video").click(),
  m: () => byId("open-models").click(),
  e: () => byId("feed").focus(),
  "/": () => byId("search").focus(),
};
document.addEventListener("keydown", (press) => {
  const action = KEYS[press.key.toLowerCase()];
  if (!action || isTyping(press) || byId("main").hidden || document.querySelector("dialog[open]")) return;
  press.preventDefault();
  action();
});

stayLive();
