//! Goes through deliveries in order of id. As in SQLite, a walk is the merge of its stretches of the
//! indexes: one for each endpoint, and for a plain list one for each status too.

use std::ops::Range;

use hookshelf_base::Status;
use hookshelf_core::model::{DeliveryId, EndpointKey};
use hookshelf_core::rules::select::Subset;

use super::PostgresRows;
use crate::Result;
use crate::sql::{Table, Value, values};
use crate::tables::{Order, STATUSES, Walk};

const FEW_ENDPOINTS: usize = 16;

/// A statement for each order.
type Query = [&'static str; 2];

macro_rules! query {
    ($($condition:literal),+) => {
        [query!(@ "ASC", $($condition),+), query!(@ "DESC", $($condition),+)]
    };
    (@ $order:literal, $($condition:literal),+) => {
        concat!(
            "SELECT found.id
             FROM (SELECT unnest(:endpoints::bigint[])
                   UNION ALL SELECT id FROM endpoint WHERE :endpoints IS NULL AND state = 'live') wanted (endpoint),
                  unnest(:values::bytea[]) value, LATERAL (SELECT 0::bigint AS id WHERE false",
            $(" UNION ALL (SELECT id FROM delivery WHERE id + 0 >= :start AND id + 0 < :end AND ", $condition, "
                                ORDER BY id + 0 ", $order, " LIMIT :each)",)+
            ") found ORDER BY found.id ", $order, " LIMIT :limit"
        )
    };
}

const WHOLE_TABLE: Query = [
    "SELECT id FROM delivery WHERE id >= :start AND id < :end ORDER BY id LIMIT :limit",
    "SELECT id FROM delivery WHERE id >= :start AND id < :end ORDER BY id DESC LIMIT :limit",
];
const BY_FAILURE: Query = [
    "SELECT delivery_id FROM miss WHERE failure_key = :key AND delivery_id + 0 >= :start AND delivery_id + 0 < :end
     ORDER BY delivery_id + 0 LIMIT :limit",
    "SELECT delivery_id FROM miss WHERE failure_key = :key AND delivery_id + 0 >= :start AND delivery_id + 0 < :end
     ORDER BY delivery_id + 0 DESC LIMIT :limit",
];
const BY_STATUS: Query = query!("endpoint_id = endpoint AND status = encode(value, 'escape')");
const BY_TYPE: Query = query!("endpoint_id + 0 = endpoint AND event_type = value");
const UNRESOLVED: Query = query!("endpoint_id = endpoint AND unresolved");
const REFUSED: Query = query!("endpoint_id = endpoint AND refused");
/// Two conditions for one event id. The first reads the duplicates, which may be very many, in index order. The
/// second reads the owners and replays, which are few enough to sort.
const BY_EVENT: Query = query!(
    "event_id = value AND endpoint_id + 1 = endpoint + 1 AND holds_event = -2",
    "event_id = value AND endpoint_id + 1 = endpoint + 1 AND holds_event > -2"
);

pub(super) struct IndexWalk<'a> {
    pub sql: &'a PostgresRows<'a>,
    pub endpoints: Option<Vec<EndpointKey>>,
    pub subsets: Vec<Subset<'a>>,
    pub unread: Range<DeliveryId>,
    pub order: Order,
}

impl Walk for IndexWalk<'_> {
    fn take(&mut self, count: usize) -> Result<Vec<DeliveryId>> {
        let mut ids = Vec::new();
        for subset in &self.subsets {
            ids.extend(self.first_of(*subset, count)?);
        }
        ids.sort();
        if self.order == Order::NewestFirst {
            ids.reverse();
        }
        ids.truncate(count);
        match (ids.last(), self.order) {
            (Some(last), Order::OldestFirst) => self.unread.start = last.next(),
            (Some(last), Order::NewestFirst) => self.unread.end = *last,
            (None, _) => {}
        }
        Ok(ids)
    }
}

impl IndexWalk<'_> {
    fn first_of(&self, subset: Subset<'_>, limit: usize) -> Result<Vec<DeliveryId>> {
        let (Range { mut start, mut end }, order) =
            (self.unread.clone(), usize::from(self.order == Order::NewestFirst));
        let name = |status: Status| <&str>::from(status);
        let (query, values): (Query, Vec<&str>) = match subset {
            Subset::All if self.endpoints.is_none() => {
                return self.sql.column(Table::Delivery, WHOLE_TABLE[order], values![start, end, limit]);
            }
            Subset::Failure(key) => {
                return self.sql.column(Table::Miss, BY_FAILURE[order], values![start, end, limit, key]);
            }
            Subset::All => (BY_STATUS, STATUSES.map(name).into()),
            Subset::Status(status) => (BY_STATUS, vec![name(status)]),
            Subset::Unresolved => (UNRESOLVED, vec![""]),
            Subset::Refused => (REFUSED, vec![""]),
            Subset::EventType(kind) => (BY_TYPE, vec![kind]),
            Subset::EventId(id) => (BY_EVENT, vec![id]),
        };
        let count_live =
            || self.sql.value(Table::Endpoint, "SELECT count(*) FROM endpoint WHERE state = 'live'", []);
        let endpoints: usize =
            self.endpoints.as_ref().map_or_else(count_live, |keys| Ok(Some(keys.len())))?.unwrap_or(0);
        // Taking `limit` from each of thousands of stretches would read them all, for every page. A few from each
        // already show how far the answer can reach, and each round narrows that.
        let mut each = if endpoints > FEW_ENDPOINTS {
            (limit.saturating_mul(2) / endpoints + 1).min(limit)
        } else {
            limit
        };
        loop {
            let (endpoints, values) =
                (self.endpoints.clone().map(Value::list), Value::list(values.iter().copied()));
            let ids: Vec<DeliveryId> = self.sql.column(
                Table::Delivery,
                query[order],
                values![start, end, limit, each, endpoints, values],
            )?;
            match (ids.get(limit.wrapping_sub(1)), self.order) {
                _ if each == limit || ids.len() < each => return Ok(ids),
                (Some(last), Order::NewestFirst) => start = *last,
                (Some(last), Order::OldestFirst) => end = last.next(),
                (None, _) => {}
            }
            each = each.saturating_mul(32).min(limit);
        }
    }
}
