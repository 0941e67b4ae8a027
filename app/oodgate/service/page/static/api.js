// Requests to the service, which ask for its key when needed and retry after a 503.

const ATTEMPTS = 6;
const LONGEST_WAIT_SECONDS = 30;

export class RequestError extends Error {
  /** `status` is 0 where no answer came. */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 408 || this.status === 429 || this.status >= 500;
  }
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

// The key stays in memory, because other applications may share this origin's storage.
let key = null;
let asking = null;

function askForKey() {
  asking ??= new Promise((resolve) => {
    const form = document.getElementById("key-form");
    const input = form.elements.key;
    const hint = document.getElementById("key-hint");
    hint.textContent = key
      ? "The service refused that key. Check it and enter it again."
      : "This service needs its key. The page keeps it until you leave or reload.";
    form.hidden = false;
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      // A header holds bytes, and fetch refuses any character that is not one.
      key = String.fromCharCode(...new TextEncoder().encode(input.value.trim()));
      form.reset();
      form.hidden = true;
      asking = null;
      resolve();
    };
  });
  return asking;
}

async function exchange(url, options) {
  for (;;) {
    const sent = key;
    const headers = sent ? { Authorization: `Bearer ${sent}` } : {};
    const response = await fetch(url, { ...options, headers, cache: "no-store" }).catch(() => {
      throw new RequestError("no answer from the service: check the connection, and try again");
    });
    if (response.status !== 401) return response;
    if (sent === key) await askForKey();
  }
}

export async function request(url, options = {}) {
  for (let attempt = 1; ; attempt++) {
    const response = await exchange(url, options);
    // A gateway's own errors are not JSON.
    const body = await response.json().catch(() => null);
    if (response.ok && body) return body;
    if (response.status !== 503 || attempt === ATTEMPTS) {
      const answer = `${response.status} ${response.statusText}`.trim();
      const message = body?.error ?? `the gateway answered ${answer} in place of the service`;
      throw new RequestError(message, response.status);
    }
    const wait = Math.max(Number(response.headers.get("Retry-After")) || 0, attempt);
    await sleep(Math.min(wait, LONGEST_WAIT_SECONDS));
  }
}

export function classify(file, signal) {
  const body = new FormData();
  body.append("file", file, "image");
  return request("classify", { method: "POST", body, signal });
}
