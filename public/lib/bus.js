// How views hear of changes. Topics: the names of the server's events, `activity` after any of those, `route`,
// `endpoints` when they are loaded, `reload` after a change from this page, `rows` when the list is drawn, `ticks`,
// `tokens`, `connection`, `account` and `signed-out`.

const bus = new EventTarget();

/** @param {string} topic @param {unknown} [detail] */
export function emit(topic, detail) {
  bus.dispatchEvent(new CustomEvent(topic, { detail }));
}

/** @param {string} topics Separated by spaces. @param {(detail: any) => void} listener @param {AbortSignal} [signal] */
export function on(topics, listener, signal) {
  for (const topic of topics.split(" ")) bus.addEventListener(topic, (event) => listener(event.detail), { signal });
}

/** @param {number} milliseconds @returns {Promise<void>} */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * However often the result is called, `work` runs once at a time, with a rest between runs and once after the last
 * call. A failed request is dropped: the connection's notice tells the user, and reconnecting runs it again.
 * @param {number} rest In milliseconds. @param {() => Promise<void> | void} work @returns {() => void}
 */
export function coalesced(rest, work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      try {
        await work();
      } catch (error) {
        if (error.name !== "ApiError") reportError(error);
      }
      await sleep(rest);
    }
    isRunning = false;
  };
}

/**
 * Runs `work` now, after the topics' events, and at an interval, since some things change with time alone.
 * @param {{topics: string, rest: number, interval: number, life?: AbortSignal}} when @param {() => Promise<void>} work
 */
export function keepCurrent({ topics, rest, interval, life }, work) {
  const run = coalesced(rest, () => life?.aborted || document.hidden || work());
  const timer = setInterval(run, interval);
  on(topics, run, life);
  on("signed-out", () => clearInterval(timer), life);
  life?.addEventListener("abort", () => clearInterval(timer));
  run();
}
