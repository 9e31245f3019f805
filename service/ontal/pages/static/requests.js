// Calls to the page's own server, whose refusals are one sentence of plain text.

/** `status` is the HTTP status, or 0 if the server could not be reached. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The response, if it is a success. `json` is sent as the body; other options go to fetch. */
export async function request(path, { json, ...options } = {}) {
  if (json !== undefined) {
    const headers = { "Content-Type": "application/json", ...options.headers };
    options = { method: "POST", ...options, headers, body: JSON.stringify(json) };
  }
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new RequestError("ontal cannot be reached.", 0);
  });
  if (!response.ok) throw new RequestError(await response.text(), response.status);
  return response;
}

export const requestJson = async (path, options) => (await request(path, options)).json();

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
