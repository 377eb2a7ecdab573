// Follows the event stream, and reconnects it. EventSource hides heartbeats, so it could not notice a silent loss.

import { request } from "./api.js";
import { emit, on, sleep } from "./bus.js";

const LONGEST_SILENCE = 8000;
const BEFORE_RETRY = 1000;

/** @param {AbortController} connection @returns {Promise<void>} Rejects, or resolves, when the stream ends. */
async function listen(connection) {
  let watchdog = setTimeout(() => connection.abort(), LONGEST_SILENCE);
  const response = await request("events", { signal: connection.signal });
  emit("connection", null);
  // Whatever happened before the stream opened has to be read.
  emit("resync");
  emit("activity");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => connection.abort(), LONGEST_SILENCE);
    const frames = (unread + chunk.value).split("\n\n");
    unread = frames.pop();
    const events = frames.map((frame) => /^event: (\w+)\ndata: (.*)$/s.exec(frame)).filter(Boolean);
    for (const [, name, data] of events) emit(name, JSON.parse(data));
    if (events.length) emit("activity");
  }
}

/** A browser opens six connections to a server at most, so a hidden tab gives its stream up. */
export async function follow() {
  let connection = new AbortController();
  let isSignedOut = false;
  on("signed-out", () => {
    isSignedOut = true;
    connection.abort();
  });
  document.addEventListener("visibilitychange", () => document.hidden && connection.abort());
  while (!isSignedOut) {
    connection = new AbortController();
    const error = await listen(connection).catch((error) => error);
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    } else if (!isSignedOut) {
      emit("connection", error?.status ? error.message : "The connection to hookshelf is lost.");
      await sleep(BEFORE_RETRY);
    }
  }
}
