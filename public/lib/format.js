// Numbers, sizes and times for people.

const compact = new Intl.NumberFormat("en", { notation: "compact" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const whole = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const minute = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });

/** The browser's, in which every time is shown and typed. */
export const TIME_ZONE = whole.resolvedOptions().timeZone;

/** @param {number} number @returns {string} */
export const short = (number) => compact.format(number);

/** @param {number} number @param {string} one @param {string} [many] @returns {string} */
export const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

/** @param {number} number @returns {string} */
export const deliveries = (number) => counted(number, "delivery", "deliveries");

/** @param {number} bytes @returns {string} */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {string} time @returns {string} The time of day for today, else the day. */
export function brief(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? clock : day).format(date);
}

/** @param {string} time @returns {string} To the minute, with the day unless it is today. */
export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? minute.format(date) : `${day.format(date)}, ${minute.format(date)}`;
}

/** @param {string} time @returns {string} */
export const exact = (time) => whole.format(new Date(time));

/** @param {number} milliseconds @returns {string} */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  const seconds = Math.round(milliseconds / 1000);
  return exactDuration(seconds * 1000)
    .split(" ")
    .slice(0, 4)
    .join(" ");
}

/** In milliseconds, the largest first. */
export const UNITS = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000, ms: 1 };

/** @param {number} milliseconds @returns {string} Such as "1 h 30 min". */
export function exactDuration(milliseconds) {
  let left = milliseconds;
  const parts = Object.entries(UNITS).map(([unit, length]) => {
    const count = Math.floor(left / length);
    left -= count * length;
    return count > 0 && `${count} ${unit}`;
  });
  return parts.filter(Boolean).join(" ") || "0 s";
}

/** @param {string} text @returns {string} One word for a POSIX shell. */
export const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;
