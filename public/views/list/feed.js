// The deliveries that the list holds for one endpoint and one set of filters. Their ids sort in order of arrival.

import { get } from "../../lib/api.js";

/** @typedef {import("../../lib/api.js").Summary} Summary */
/** @typedef {{deliveries: Summary[], nextBefore: string | null}} Page */

const PAGE = 50;
/** The list never holds more, so the page's memory does not grow. */
export const MOST_ROWS = 300;
/** A search goes on by itself for this many short pages. */
const MOST_REQUESTS = 40;

export class Feed {
  /** @type {Summary[]} Newest first. One that was deleted, or no longer passes the filters, has `isGone`. */
  rows = [];
  /** @type {string | null} Where older rows start. */
  nextBefore = null;
  /** @type {Page | null} The newest page, until it is shown. */
  waiting = null;
  isLoading = false;
  isClosed = false;

  /** @param {string} path @param {Record<string, unknown>} filters @param {string} [before] Set for a page of history. */
  constructor(path, filters, before) {
    this.read = (before, limit = PAGE) => get(path, { ...filters, before, limit });
    this.isHistory = Boolean(before);
    this.nextBefore = before ?? null;
  }

  /** Adds a page at the end. @returns {Promise<void>} */
  async loadOlder() {
    this.isLoading = true;
    const wanted = this.rows.length + PAGE;
    try {
      for (let requests = 0; requests < MOST_REQUESTS && !this.isClosed; requests++) {
        const page = await this.read(this.nextBefore, wanted - this.rows.length);
        this.rows.push(...page.deliveries);
        this.nextBefore = page.nextBefore;
        if (!page.nextBefore || this.rows.length >= wanted) break;
      }
    } finally {
      this.isLoading = false;
    }
  }

  /** Reads the newest page, and moves no row. @returns {Promise<void>} */
  async loadNewest() {
    if (!this.isHistory) this.waiting = await this.read();
  }

  /** Brings the rows up to date after events were missed, and moves none. @returns {Promise<void>} */
  async refreshRows() {
    const [first] = this.rows;
    if (!first) return;
    const { deliveries, nextBefore } = await this.read(first.id, this.rows.length);
    const current = new Map(deliveries.map((delivery) => [delivery.id, delivery]));
    for (const { id } of this.rows.filter(({ id }) => id < first.id && id >= (nextBefore ?? "")))
      this.update(current.get(id) ?? { id, isGone: true });
    if (!first.isGone)
      this.update(
        await get(`deliveries/${first.id}/details`).catch((error) => ({ id: first.id, isGone: error.status === 404 })),
      );
  }

  /** @param {Partial<Summary>} change */
  update(change) {
    for (const rows of [this.rows, this.waiting?.deliveries ?? []]) {
      const row = rows.find(({ id }) => id === change.id);
      if (row) Object.assign(row, change);
    }
  }

  /** @returns {{count: number, isMore: boolean}} How many arrivals wait to be shown. */
  newer() {
    const count = this.waiting?.deliveries.filter(({ id }) => id > (this.rows[0]?.id ?? "")).length ?? 0;
    return { count, isMore: count === PAGE };
  }

  /** Puts the newest page at the top. */
  showWaiting() {
    if (!this.waiting || this.isLoading) return;
    const { deliveries, nextBefore } = this.waiting;
    // After a full page of arrivals there may be a gap, so the old rows go.
    const older = nextBefore && !this.newer().isMore ? this.rows.filter(({ id }) => id < nextBefore) : [];
    const rows = [...deliveries, ...older.filter((row) => !row.isGone)];
    if (!older.length && (rows.length || !nextBefore)) this.nextBefore = nextBefore;
    if (rows.length > 2 * PAGE) this.nextBefore = rows[2 * PAGE - 1].id;
    this.rows = rows.slice(0, 2 * PAGE);
    this.waiting = null;
  }
}
