// Adding a camera, and removing a stream.

import { byId, toast } from "/shared/dom.js";
import { onSubmit, say } from "./dialogs.js";
import { chosenModel, offerModels } from "./models.js";
import { call } from "./server.js";

export async function askForCamera() {
  const [dialog, form] = [byId("camera"), byId("camera").firstElementChild];
  await offerModels(form);
  onSubmit(form, async (fields) => {
    const threshold = fields.threshold.value ? Number(fields.threshold.value) : undefined;
    const config = { id: fields.stream.value.trim(), threshold, ...chosenModel(fields) };
    await call("/api/streams", { json: { config, url: fields.url.value.trim() } });
    fields.stream.value = fields.url.value = "";
    dialog.close();
    toast(`Added ${config.id}.`);
  });
  dialog.showModal();
}

/** Resolves only if the stream was removed. */
export function askToRemove(id) {
  const [dialog, form] = [byId("removal"), byId("removal").firstElementChild];
  byId("removal-title").textContent = `Remove ${id}?`;
  say(form.querySelector("[role=alert]"), "");
  dialog.showModal();
  return new Promise((removed) => {
    onSubmit(form, async () => {
      await call("/api/streams", { method: "DELETE", query: { id } });
      dialog.close();
      removed();
    });
  });
}
