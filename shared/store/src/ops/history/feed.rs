//! What has happened since a point in the database's history, whichever process did it.

use hookshelf_core::model::{DeliveryId, EndpointId, EndpointKey, Summary};

use crate::ops::distinct;
use crate::tables::{Notice, NoticeKind};
use crate::{Reader, Result};

/// The most arrivals, and the most changes, that one read hands out. A stream further behind reloads.
const MOST_AT_ONCE: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    arrival: DeliveryId,
    notice: i64,
}

#[derive(Debug)]
pub enum Change {
    /// It arrived or changed; this is how it stands now.
    Delivery(Box<Summary>),
    /// It was created, changed or deleted.
    Endpoint(EndpointId),
    Deleted(DeliveryId),
    /// Its `dropped` count has risen.
    Dropped(EndpointId),
    /// Too much has happened to tell.
    Resync,
}

pub(crate) struct FeedUpdate {
    pub arrivals: Vec<DeliveryId>,
    /// `None` if some are no longer kept.
    pub notices: Option<Vec<Notice>>,
    pub cursor: Cursor,
    /// More has arrived than is listed.
    pub is_behind: bool,
}

impl Reader<'_> {
    /// The present.
    pub fn cursor(&self) -> Result<Cursor> {
        Ok(Cursor { arrival: self.last_delivery_id()?, notice: self.rows.feed_position()? })
    }

    pub(crate) fn news(&self, since: Cursor, only: Option<EndpointKey>) -> Result<FeedUpdate> {
        let mut cursor = self.cursor()?;
        let arrivals =
            self.for_covered(only, |only| self.rows.arrivals_after(since.arrival, only, MOST_AT_ONCE))?;
        let mut arrivals = distinct(arrivals.concat());
        arrivals.truncate(MOST_AT_ONCE);
        let notices = self.for_covered(only, |only| self.rows.notices_after(since.notice, only))?;
        let notices: Option<Vec<Vec<Notice>>> = notices.into_iter().collect();
        let last_listed = arrivals.get(MOST_AT_ONCE - 1).copied();
        cursor.arrival = last_listed.unwrap_or(cursor.arrival);
        Ok(FeedUpdate {
            arrivals,
            notices: notices.map(|notices| notices.into_iter().flatten().collect()),
            cursor,
            is_behind: last_listed.is_some(),
        })
    }

    /// The deliveries that have changed after `cursor`, or `None` if too many have to tell.
    pub fn changed_deliveries(&self, cursor: Cursor) -> Result<Option<Vec<DeliveryId>>> {
        let notices = self.rows.notices_after(cursor.notice, None)?;
        Ok(notices.map(|notices| notices.into_iter().flat_map(|notice| notice.deliveries).collect()))
    }

    /// What happened after `cursor`, on one endpoint or all, and the cursor to go on from.
    pub fn changes(&self, cursor: Cursor, only: Option<EndpointKey>) -> Result<(Vec<Change>, Cursor)> {
        let FeedUpdate { mut arrivals, notices, cursor, is_behind } = self.news(cursor, only)?;
        let can_be_told = |notices: &Vec<Notice>| {
            !is_behind
                && notices.iter().all(|notice| notice.kind != NoticeKind::Cleared)
                && notices.iter().map(|notice| notice.deliveries.len().max(1)).sum::<usize>() <= MOST_AT_ONCE
        };
        let Some(notices) = notices.filter(can_be_told) else {
            return Ok((vec![Change::Resync], self.cursor()?));
        };
        let (mut changes, mut told) = (Vec::new(), std::collections::HashSet::new());
        for Notice { endpoint, kind, deliveries } in notices {
            match kind {
                NoticeKind::Changed => arrivals.extend(deliveries),
                NoticeKind::Deleted => changes.extend(deliveries.into_iter().map(Change::Deleted)),
                _ if !told.insert((endpoint, kind)) => {}
                NoticeKind::Dropped => changes.push(Change::Dropped(endpoint)),
                NoticeKind::Endpoint | NoticeKind::Cleared => changes.push(Change::Endpoint(endpoint)),
            }
        }
        let summaries = self.summaries(self.rows.deliveries(&distinct(arrivals))?)?;
        changes.extend(summaries.into_iter().map(|summary| Change::Delivery(summary.into())));
        Ok((changes, cursor))
    }
}
