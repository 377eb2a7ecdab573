//! Scans deliveries in order of id.
//!
//! Every index slows ingest, so there are few, and they start with the endpoint. A walk therefore merges several
//! index scans: one for each endpoint, and for an unfiltered list one for each status too.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use hookshelf_base::Status;
use hookshelf_core::model::{DeliveryId, EndpointKey};
use hookshelf_core::rules::select::Subset;

use super::SqliteRows;
use super::damage::Part;
use super::event_index::key_of;
use crate::sql::{Row, Table, Value, values};
use crate::tables::{EventRole, Order, STATUSES, Walk};
use crate::{Result, StoreError};

const LONGEST_STRIDE: usize = 2048;

/// A statement for each order.
#[derive(Clone, Copy)]
struct Query {
    oldest_first: &'static str,
    newest_first: &'static str,
}

macro_rules! query {
    ($index:literal, $condition:literal) => {
        query!("delivery ", $index, $condition)
    };
    ($table:literal, $index:literal, $condition:literal) => {
        Query {
            oldest_first: query!($table, $index, $condition, "ASC"),
            newest_first: query!($table, $index, $condition, "DESC"),
        }
    };
    ($table:literal, $index:literal, $condition:literal, $order:literal) => {
        concat!(
            "SELECT id FROM ",
            $table,
            $index,
            " WHERE id >= :start AND id < :end",
            $condition,
            " ORDER BY id ",
            $order,
            " LIMIT :limit"
        )
    };
}

const WHOLE_TABLE: Query = query!("NOT INDEXED", "");
const BY_STATUS: Query =
    query!("INDEXED BY delivery_by_status", " AND endpoint_id = :endpoint AND status = :value");
const BY_TYPE: Query =
    query!("INDEXED BY delivery_by_type", " AND endpoint_id = :endpoint AND event_type = :value");
const UNRESOLVED: Query =
    query!("INDEXED BY delivery_unresolved", " AND endpoint_id = :endpoint AND unresolved");
const REFUSED: Query = query!("INDEXED BY delivery_refused", " AND endpoint_id = :endpoint AND refused");
const BY_FAILURE: Query =
    query!("(SELECT delivery_id AS id, failure_key FROM miss)", "", " AND failure_key = :value");
/// Two queries for one event id. The first reads the duplicates, which may be very many, in index order. The second
/// reads the owners and replays, which are few enough to sort.
const EVENTS: [Query; 2] = [
    query!("(SELECT delivery_id AS id, key, role FROM event_index)", "", " AND key = :value AND role = -2"),
    query!("(SELECT delivery_id AS id, key, role FROM event_index)", "", " AND key = :value AND role > -2"),
];

/// The queries that cover a subset of one endpoint, each with the value that it looks for.
fn queries(subset: Subset<'_>, endpoint: EndpointKey) -> Vec<(Query, Value<'_>)> {
    let with_status = |status: Status| (BY_STATUS, <&str>::from(status).into());
    match subset {
        Subset::All => STATUSES.map(with_status).into(),
        Subset::Status(status) => vec![with_status(status)],
        Subset::Unresolved => vec![(UNRESOLVED, Value::Null)],
        Subset::Refused => vec![(REFUSED, Value::Null)],
        Subset::Failure(key) => vec![(BY_FAILURE, key.0.into())],
        Subset::EventType(kind) => vec![(BY_TYPE, kind.into())],
        Subset::EventId(id) => EVENTS.map(|query| (query, key_of(endpoint, id).into())).into(),
    }
}

/// One endpoint's ids along one index, or all ids along the table.
struct IndexScan<'a> {
    query: Query,
    endpoint: Option<EndpointKey>,
    value: Value<'a>,
    order: Order,
    /// Read and not yet taken, the next first.
    ahead: VecDeque<DeliveryId>,
    unread: Range<DeliveryId>,
    stride: usize,
}

pub(super) struct MergedWalk<'a> {
    sql: &'a SqliteRows<'a>,
    /// None of them is empty. The greatest has the next id.
    stretches: BinaryHeap<IndexScan<'a>>,
    /// An event's owner can be in two of them.
    last_taken: Option<DeliveryId>,
}

impl<'a> MergedWalk<'a> {
    pub(crate) fn new(
        sql: &'a SqliteRows<'a>,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: Range<DeliveryId>,
        order: Order,
    ) -> Result<Self> {
        let mut walk = Self { sql, stretches: BinaryHeap::new(), last_taken: None };
        if endpoints.is_none() && subsets == [Subset::All] {
            let (ahead, query, endpoint) = (VecDeque::new(), WHOLE_TABLE, None);
            walk.add(IndexScan {
                query,
                endpoint,
                value: Value::Null,
                order,
                ahead,
                unread: ids,
                stride: 64,
            })?;
        } else {
            walk.add_indexes(endpoints, subsets, &ids, order)?;
        }
        Ok(walk)
    }
    fn add_indexes(
        &mut self,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: &Range<DeliveryId>,
        order: Order,
    ) -> Result<()> {
        let endpoints: Vec<EndpointKey> = match endpoints {
            Some(endpoints) => endpoints.into(),
            None => self.sql.column(Table::Endpoint, "SELECT id FROM endpoint WHERE state = 'live'", [])?,
        };
        // Among many endpoints, most contribute nothing to a page.
        let stride = if endpoints.len() == 1 { 16 } else { 1 };
        for &subset in subsets {
            // A failure group belongs to one endpoint, and its query names none.
            let count = if matches!(subset, Subset::Failure(_)) { 1 } else { usize::MAX };
            for &endpoint in endpoints.iter().take(count) {
                for (query, value) in queries(subset, endpoint) {
                    let (endpoint, ahead, unread) = (Some(endpoint), VecDeque::new(), ids.clone());
                    self.add(IndexScan { query, endpoint, value, order, ahead, unread, stride })?;
                }
            }
            if let Subset::EventId(id) = subset {
                let keys = endpoints.iter().map(|endpoint| (key_of(*endpoint, id), EventRole::OWNERS));
                self.add_known(self.sql.recent_owners(keys)?.concat(), ids, order)?;
            }
        }
        Ok(())
    }

    fn add_known(&mut self, mut known: Vec<DeliveryId>, ids: &Range<DeliveryId>, order: Order) -> Result<()> {
        known.retain(|id| ids.contains(id));
        known.sort_by(|one, other| if order == Order::OldestFirst { one.cmp(other) } else { other.cmp(one) });
        let (query, value, unread) = (WHOLE_TABLE, Value::Null, Range::default());
        self.add(IndexScan { query, endpoint: None, value, order, ahead: known.into(), unread, stride: 0 })
    }

    /// Adds a scan to the merge, after refilling its buffer if that is empty. A scan that has reached
    /// its end is dropped.
    fn add(&mut self, mut stretch: IndexScan<'a>) -> Result<()> {
        if stretch.ahead.is_empty() && !stretch.unread.is_empty() {
            let part = Part::List(stretch.endpoint);
            // A transaction that writes must not touch known damage again.
            let is_barred = self.sql.is_writing && self.sql.shared.damage.has(part);
            match if is_barred { Err(StoreError::Damaged) } else { stretch.read_on(self.sql) } {
                Err(StoreError::Damaged) => {
                    if !is_barred {
                        self.sql.note_damage(part);
                    }
                    let rest = std::mem::take(&mut stretch.unread);
                    // A page of the table is damaged, so continue through the indexes, which do not depend on it.
                    if stretch.endpoint.is_none() {
                        self.add_indexes(None, &[Subset::All], &rest, stretch.order)?;
                    }
                }
                result => result?,
            }
        }
        if !stretch.ahead.is_empty() {
            self.stretches.push(stretch);
        }
        Ok(())
    }
}

impl Walk for MergedWalk<'_> {
    fn take(&mut self, count: usize) -> Result<Vec<DeliveryId>> {
        let mut ids = Vec::new();
        while ids.len() < count
            && let Some(mut stretch) = self.stretches.pop()
        {
            let next = stretch.ahead.pop_front().filter(|id| self.last_taken.replace(*id) != Some(*id));
            ids.extend(next.filter(|id| !self.sql.shared.damage.has(Part::Delivery(*id))));
            self.add(stretch)?;
        }
        Ok(ids)
    }
}

impl IndexScan<'_> {
    /// After an error, `ahead` has the ids that came before it.
    fn read_on(&mut self, sql: &SqliteRows<'_>) -> Result<()> {
        let text =
            if self.order == Order::OldestFirst { self.query.oldest_first } else { self.query.newest_first };
        let Range { start, end } = self.unread;
        let values =
            values![start, end, endpoint: self.endpoint, value: self.value.clone(), limit: self.stride];
        sql.all(Table::Delivery, text, values, |row| {
            let id: DeliveryId = Row::only(row)?;
            self.ahead.push_back(id);
            self.unread = if self.order == Order::OldestFirst { id.next()..end } else { start..id };
            Ok(())
        })?;
        if self.ahead.len() < self.stride {
            self.unread.end = self.unread.start;
        }
        self.stride = (self.stride * 4).min(LONGEST_STRIDE);
        Ok(())
    }
}

impl Ord for IndexScan<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let newer = self.ahead.front().cmp(&other.ahead.front());
        if self.order == Order::NewestFirst { newer } else { newer.reverse() }
    }
}

impl PartialOrd for IndexScan<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for IndexScan<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other) == Ordering::Equal
    }
}

impl Eq for IndexScan<'_> {}
