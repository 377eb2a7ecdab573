//! Lists and searches deliveries, newest first.

use std::ops::Range;
use std::time::{Duration, Instant};

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, Page};
use hookshelf_core::rules::count_within;
use hookshelf_core::rules::rows::DeliveryRow;
use hookshelf_core::rules::select::Filter;

use super::matching::Matches;
use crate::ops::distinct;
use crate::tables::{NoticeKind, Order};
use crate::{Cursor, DatabaseKind, Reader, Result};

/// A page is cut short after this long, because SQLite's log cannot restart during a read.
const SCAN_TIME: Duration = Duration::from_millis(40);
/// On PostgreSQL a read holds no one up, and starting a page costs more.
const REMOTE_SCAN_TIME: Duration = Duration::from_millis(250);
/// The rows of a window are read oldest first, which is their order on the disk.
const WIDEST_WINDOW: usize = 2048;
const SEARCHED_AT_ONCE: i64 = 4 << 20;

/// What has come to match a filter since a cursor.
#[derive(Debug)]
pub struct NewMatches {
    /// `None` if too much has changed to tell, so that only a new search can.
    pub page: Option<Page>,
    pub cursor: Cursor,
    /// There is more to look at already.
    pub is_behind: bool,
}

impl Reader<'_> {
    /// Up to `limit` matches. The page may be short, or empty, and still have a `next_before`.
    pub fn list(&self, filter: &Filter, limit: usize) -> Result<Page> {
        let Range { start, end } = self.id_span(filter.since, filter.until)?;
        let ids = filter.after.map_or(start, |after| start.max(after.next()))
            ..filter.before.map_or(end, |before| end.min(before));
        let mut walk = self.walk(filter, &[filter.subset()], ids, Order::NewestFirst)?;
        let scan_time = if self.rows.kind() == DatabaseKind::Sqlite { SCAN_TIME } else { REMOTE_SCAN_TIME };
        // One more than the limit tells whether there is a next page.
        let (started, mut width, mut found) = (Instant::now(), limit.saturating_add(1), Matches::default());
        loop {
            let mut window = walk.take(width)?;
            let is_last = window.len() < width;
            window.reverse();
            let mut rows = self.live_matching_rows(filter, &window)?;
            while !rows.is_empty() && found.rows.len() <= limit {
                let newest = rows.split_off(rows.len() - searchable_at_once(filter, &rows));
                let reached = newest[0].id;
                let more = self.matching_content(filter, newest)?;
                found.rows.extend(more.rows.into_iter().rev());
                found.snippets.extend(more.snippets);
                if !rows.is_empty() && started.elapsed() > scan_time {
                    return self.page(found, limit, Some(reached));
                }
            }
            if is_last || found.rows.len() > limit || started.elapsed() > scan_time {
                return self.page(found, limit, window.first().copied().filter(|_| !is_last));
            }
            width = width.saturating_mul(4).min(WIDEST_WINDOW);
        }
    }

    /// For a filter that had no match at `cursor`. It looks only at what has arrived or changed since.
    pub fn new_matches(&self, filter: &Filter, cursor: Cursor, limit: usize) -> Result<NewMatches> {
        let news = self.news(cursor, filter.endpoint)?;
        let (cursor, is_behind) = (news.cursor, news.is_behind);
        let Some(notices) = news.notices else { return Ok(NewMatches { page: None, cursor, is_behind }) };
        let changed =
            notices.into_iter().filter(|it| it.kind == NoticeKind::Changed).flat_map(|it| it.deliveries);
        let rows = self.live_matching_rows(filter, &distinct(changed.chain(news.arrivals)))?;
        let mut found = self.matching_content(filter, rows)?;
        found.rows.reverse();
        Ok(NewMatches { page: Some(self.page(found, limit, None)?), cursor, is_behind })
    }

    /// The ids among which a span of time must lie.
    pub(crate) fn id_span(&self, since: Option<Time>, until: Option<Time>) -> Result<Range<DeliveryId>> {
        let end = until.map_or(Ok(DeliveryId(i64::MAX)), |until| self.rows.id_ceiling(until))?;
        Ok(DeliveryId::first_at(since.unwrap_or_default())..end)
    }

    /// `searched_to` is the oldest id that was looked at, unless the search came to its end.
    fn page(
        &self,
        Matches { rows: mut found, mut snippets, .. }: Matches,
        limit: usize,
        searched_to: Option<DeliveryId>,
    ) -> Result<Page> {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let next_before = if has_more { found.last().map(|last| last.id) } else { searched_to };
        let mut deliveries = self.summaries(found)?;
        for summary in &mut deliveries {
            (summary.snippet, summary.match_text) =
                snippets.remove(&summary.id).map(|it| (it.text, it.matched)).unzip();
        }
        Ok(Page { deliveries, next_before })
    }

    fn live_matching_rows(&self, filter: &Filter, ids: &[DeliveryId]) -> Result<Vec<DeliveryRow>> {
        self.live(self.matching_rows(filter, self.rows.deliveries(ids)?)?)
    }
}

/// How many rows from the end to search before the clock is looked at again; at least one.
fn searchable_at_once(filter: &Filter, rows: &[DeliveryRow]) -> usize {
    let size = |row: &DeliveryRow| if filter.reads_content() { row.size } else { 0 };
    count_within(rows.iter().rev().map(size), SEARCHED_AT_ONCE)
}
