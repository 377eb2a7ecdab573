//! Lists and searches deliveries, newest first.
//!
//! Each endpoint's deliveries are walked along the index that suits the filter best, and the walks
//! are merged. Whatever that index leaves open is then checked row by row.

use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use memchr::memmem::Finder;
use rusqlite::ToSql;

use super::delivery_ids::ID_TIME_SHIFT;
use super::{Reader, Result};
use crate::model::{DeliveryId, EndpointKey, Page, Status, Target, Time};

/// A page is cut short after this long, because the log cannot restart during a read.
const SCAN_TIME: Duration = Duration::from_millis(40);
/// How far an id may run ahead of its delivery's time before the `delivery_late` index has it.
const LATE_MS: i64 = 1000;
const LONGEST_STRIDE: usize = 256;

/// All that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub endpoint: Option<EndpointKey>,
    pub before: Option<DeliveryId>,
    pub after: Option<DeliveryId>,
    pub status: Option<Status>,
    pub unresolved: Option<bool>,
    pub refused: Option<bool>,
    pub event_type: Option<String>,
    pub event_id: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Literal text in the body or the sub-path.
    pub text: Option<String>,
}

/// One endpoint's ids along one index. Walks are ordered by their next id.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Walk {
    next: DeliveryId,
    /// The ids after `next` that are already read, the nearest last.
    ahead: Vec<DeliveryId>,
    stride: usize,
    endpoint: EndpointKey,
    sql: &'static str,
}

macro_rules! walk {
    ($index:literal, $condition:literal) => {
        concat!(
            "SELECT id FROM delivery INDEXED BY ",
            $index,
            " WHERE endpoint_id = ?1 AND id < ?2 AND id >= ?3 AND ",
            $condition,
            " ORDER BY id DESC"
        )
    };
}

const EVERY_STATUS: &[&str] = &[
    walk!("delivery_by_status", "status = 'captured' AND ?4"),
    walk!("delivery_by_status", "status = 'duplicate' AND ?4"),
    walk!("delivery_by_status", "status = 'pending' AND ?4"),
    walk!("delivery_by_status", "status = 'delivered' AND ?4"),
    walk!("delivery_by_status", "status = 'failed' AND ?4"),
    walk!("delivery_by_status", "status = 'dead' AND ?4"),
];

impl Filter {
    /// The walks that cover an endpoint, and the value that they look for.
    fn index(&self) -> (&'static [&'static str], &dyn ToSql) {
        if let Some(event_id) = &self.event_id {
            let walks = &[
                walk!("delivery_by_event", "event_id = ?4 AND holds_event = 0"),
                walk!("delivery_by_event", "event_id = ?4 AND holds_event = 1"),
            ];
            return (walks, event_id);
        }
        if self.refused == Some(true) {
            return (&[walk!("delivery_refused", "refused AND ?4")], &true);
        }
        match (self.unresolved, &self.status, &self.event_type) {
            (Some(true), ..) => (&[walk!("delivery_unresolved", "unresolved AND ?4")], &true),
            // Most deliveries are delivered, so beside that status a type narrows more.
            (_, None | Some(Status::Delivered), Some(kind)) => {
                (&[walk!("delivery_by_type", "event_type = ?4")], kind)
            }
            (_, Some(status), _) => (&[walk!("delivery_by_status", "status = ?4")], status),
            _ => (EVERY_STATUS, &true),
        }
    }
}

impl Reader<'_> {
    /// Up to `limit` matches. The page may be short, or empty, and still have a `next_before`.
    pub fn list(&self, filter: &Filter, limit: usize) -> Result<Page> {
        let started = Instant::now();
        let (floor, ceiling) = self.id_span(filter.since, filter.until)?;
        let ceiling = filter.before.map_or(ceiling, |before| before.min(ceiling));
        let floor = filter.after.map_or(floor, |after| floor.max(DeliveryId(after.0 + 1)));
        let (indexes, value) = filter.index();
        let advance = |mut walk: Walk| -> Result<Option<Walk>> {
            if walk.ahead.is_empty() {
                walk.ahead =
                    self.first(walk.stride, walk.sql, (walk.endpoint, walk.next, floor, value), |row| {
                        row.get(0)
                    })?;
                walk.ahead.reverse();
                walk.stride = (walk.stride * 4).min(LONGEST_STRIDE);
            }
            Ok(walk.ahead.pop().map(|next| Walk { next, ..walk }))
        };
        let mut walks = BinaryHeap::new();
        for endpoint in filter.endpoint.map_or_else(|| self.endpoint_keys(), |endpoint| Ok(vec![endpoint]))? {
            for sql in indexes {
                walks.extend(advance(Walk { next: ceiling, ahead: Vec::new(), stride: 1, endpoint, sql })?);
            }
        }

        let finder = filter.text.as_ref().map(Finder::new);
        let mut page = Page { deliveries: Vec::new(), next_before: None };
        while let Some(walk) = walks.pop() {
            let id = walk.next;
            walks.extend(advance(walk)?);
            let is_match = self.matches(id, filter, finder.as_ref())?;
            if is_match && page.deliveries.len() == limit {
                page.next_before = page.deliveries.last().map(|last| last.id);
                break;
            }
            if is_match {
                page.deliveries.extend(self.summary(id)?);
            }
            // Without a search, matches are cheap and bounded by the limit.
            if (!is_match || finder.is_some()) && started.elapsed() > SCAN_TIME && !walks.is_empty() {
                page.next_before = Some(id);
                break;
            }
        }
        Ok(page)
    }

    /// The ids, from the first up to but without the second, among which a span of time must lie.
    fn id_span(&self, since: Option<Time>, until: Option<Time>) -> Result<(DeliveryId, DeliveryId)> {
        let first_id_at = |millis: i64| DeliveryId(millis.saturating_mul(1 << ID_TIME_SHIFT));
        let floor = first_id_at(since.map_or(0, |since| since.0));
        let Some(until) = until else { return Ok((floor, DeliveryId(i64::MAX))) };
        let ceiling = first_id_at(until.0 + LATE_MS + 1);
        let after_last_late = self.value(
            "SELECT id + 1 FROM delivery INDEXED BY delivery_late
             WHERE (id >> 10) > received_at + 1000 AND id >= ? AND received_at < ? ORDER BY id DESC LIMIT 1",
            (ceiling, until),
        )?;
        Ok((floor, after_last_late.unwrap_or(ceiling)))
    }

    /// The same, without what arrives from now on.
    pub(super) fn present_span(
        &self,
        since: Option<Time>,
        until: Option<Time>,
    ) -> Result<(DeliveryId, DeliveryId)> {
        let (floor, ceiling) = self.id_span(since, until)?;
        Ok((floor, ceiling.min(DeliveryId(self.last_delivery_id()?.0 + 1))))
    }

    fn matches(&self, id: DeliveryId, filter: &Filter, text: Option<&Finder<'_>>) -> Result<bool> {
        let payload: Option<DeliveryId> = self.value(
            "SELECT payload_id FROM delivery WHERE id = ?1
             AND status = coalesce(?2, status) AND unresolved = coalesce(?3, unresolved)
             AND (?4 IS NULL OR event_type = ?4) AND refused = coalesce(?7, refused)
             AND received_at >= coalesce(?5, received_at) AND (?6 IS NULL OR received_at < ?6)",
            (
                id,
                filter.status,
                filter.unresolved,
                &filter.event_type,
                filter.since,
                filter.until,
                filter.refused,
            ),
        )?;
        let (Some(payload), Some(text)) = (payload, text) else { return Ok(payload.is_some()) };
        let found = self.one("SELECT target, body FROM payload WHERE id = ?", [payload], |row| {
            let target: Target = row.get(0)?;
            Ok(text.find(target.sub_path().as_bytes()).or(text.find(row.get_ref(1)?.as_blob()?)).is_some())
        })?;
        Ok(found == Some(true))
    }
}
