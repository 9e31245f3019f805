// Calls that carry the token. There is no cookie, so no other site's request can carry it.

import { request } from "/shared/requests.js";

const TOKEN = "ontal-token";

/** What /api/about last said. */
export const about = { roles: [] };

export const token = () => sessionStorage.getItem(TOKEN);
export const keepToken = (text) => sessionStorage.setItem(TOKEN, text);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export function call(path, { query, ...options } = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  return request(query ? `${path}?${new URLSearchParams(query)}` : path, { ...options, headers });
}

export const callJson = async (path, options) => (await call(path, options)).json();

/** An address for <img> and <video>, which cannot send a token. The caller revokes it. */
export const blobUrl = async (path, options) => URL.createObjectURL(await (await call(path, options)).blob());

export async function download(path, name, options) {
  const href = await blobUrl(path, options);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Each line of an answer that goes on arriving. */
export async function* lines(path, options) {
  const reader = (await call(path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch((error) => {
      throw error.name === "AbortError" ? error : new Error("The connection to ontal was lost.");
    });
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop();
    for (const line of whole.map((text) => JSON.parse(text))) {
      if (line.error) throw new Error(line.error);
      yield line;
    }
  }
}
