//! Lists and searches deliveries, newest first.

use std::ops::Range;
use std::time::{Duration, Instant};

use memchr::memmem::Finder;

use super::deliveries::payload_ids;
use super::distinct;
use super::sweep::BATCH_BYTES;
use crate::model::{DeliveryId, Page, Time};
use crate::rules::rows::DeliveryRow;
use crate::store::backend::{NoticeKind, Order};
use crate::store::compression::decompress_into;
use crate::store::{Cursor, Filter, Reader, Result};

/// A page is cut short after this long, because SQLite's log cannot restart during a read.
const SCAN_TIME: Duration = Duration::from_millis(40);
/// The rows of a window are read oldest first, which is their order on the disk.
const WIDEST_WINDOW: usize = 2048;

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
        let mut walk = self.rows.walk(filter.endpoint, &[filter.subset()], ids, Order::NewestFirst)?;
        // One more than the limit tells whether there is a next page.
        let (started, mut width, mut found) = (Instant::now(), limit.saturating_add(1), Vec::new());
        loop {
            let mut window = walk.take(width)?;
            let is_last = window.len() < width;
            window.reverse();
            let mut rows = self.matching_rows(filter, &window)?;
            while !rows.is_empty() && found.len() <= limit {
                let newest = rows.split_off(rows.len() - searchable_at_once(filter, &rows));
                let reached = newest[0].id;
                found.extend(self.containing_text(filter, newest)?.into_iter().rev());
                if !rows.is_empty() && started.elapsed() > SCAN_TIME {
                    return self.page(found, limit, Some(reached));
                }
            }
            if is_last || found.len() > limit || started.elapsed() > SCAN_TIME {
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
        let rows = self.matching_rows(filter, &distinct(changed.chain(news.arrivals)))?;
        let found = self.containing_text(filter, rows)?.into_iter().rev().collect();
        Ok(NewMatches { page: Some(self.page(found, limit, None)?), cursor, is_behind })
    }

    /// The ids among which a span of time must lie.
    pub(super) fn id_span(&self, since: Option<Time>, until: Option<Time>) -> Result<Range<DeliveryId>> {
        let end = until.map_or(Ok(DeliveryId(i64::MAX)), |until| self.rows.id_ceiling(until))?;
        Ok(DeliveryId::first_at(since.unwrap_or_default())..end)
    }

    /// `searched_to` is the oldest id that was looked at, unless the search came to its end.
    fn page(
        &self,
        mut found: Vec<DeliveryRow>,
        limit: usize,
        searched_to: Option<DeliveryId>,
    ) -> Result<Page> {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let next_before = if has_more { found.last().map(|last| last.id) } else { searched_to };
        Ok(Page { deliveries: self.summaries(found)?, next_before })
    }

    /// Those that match in all but the text.
    fn matching_rows(&self, filter: &Filter, ids: &[DeliveryId]) -> Result<Vec<DeliveryRow>> {
        let mut rows = self.rows.deliveries(ids)?;
        rows.retain(|row| filter.matches(row));
        self.live(rows)
    }

    pub(super) fn containing_text(
        &self,
        filter: &Filter,
        rows: Vec<DeliveryRow>,
    ) -> Result<Vec<DeliveryRow>> {
        let Some(text) = filter.text.as_ref().map(Finder::new) else { return Ok(rows) };
        let (mut is_match, mut buffer) = (vec![false; rows.len()], Vec::new());
        self.rows.visit_bodies(&payload_ids(&rows), &mut |place, target, stored| {
            is_match[place] = text.find(target.sub_path().as_bytes()).is_some()
                || decompress_into(stored, rows[place].size as usize, &mut buffer)
                    .is_ok_and(|body| text.find(body).is_some());
        })?;
        Ok(rows.into_iter().zip(is_match).filter_map(|(row, is_match)| is_match.then_some(row)).collect())
    }
}

/// How many rows from the end to search before the clock is looked at again; at least one.
fn searchable_at_once(filter: &Filter, rows: &[DeliveryRow]) -> usize {
    let mut bytes = 0;
    let fits = |row: &&DeliveryRow| {
        let has_room = filter.text.is_none() || bytes <= 4 * BATCH_BYTES;
        bytes += row.size;
        has_room
    };
    rows.iter().rev().take_while(fits).count()
}
