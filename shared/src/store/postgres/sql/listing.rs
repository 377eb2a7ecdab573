//! Goes through deliveries in order of id. As in SQLite, a walk is the merge of its stretches of the
//! indexes: one for each endpoint, and for a plain list one for each status too.

use std::ops::Range;

use super::Sql;
use super::values::{first_column, limit};
use crate::model::{DeliveryId, EndpointKey, Status, Time};
use crate::rules::select::Subset;
use crate::store::Result;
use crate::store::backend::{LATE_ID_MARGIN, ListingRows, Order, STATUSES, Walk};

/// A statement for each order. It takes the span of ids, a limit, the endpoints or NULL, and the values to look for.
type Query = [&'static str; 2];

macro_rules! query {
    ($($condition:literal),+) => {
        [query!(@ "ASC", $($condition),+), query!(@ "DESC", $($condition),+)]
    };
    (@ $order:literal, $($condition:literal),+) => {
        concat!(
            "SELECT found.id
             FROM (SELECT unnest($4::bigint[])
                   UNION ALL SELECT id FROM endpoint WHERE $4 IS NULL AND state = 'live') wanted (endpoint),
                  unnest($5::bytea[]) value, LATERAL (SELECT 0::bigint AS id WHERE false",
            $(" UNION ALL (SELECT id FROM delivery WHERE id + 0 >= $1 AND id + 0 < $2 AND ", $condition, "
                                ORDER BY id + 0 ", $order, " LIMIT $3)",)+
            ") found ORDER BY found.id ", $order, " LIMIT $3"
        )
    };
}

const WHOLE_TABLE: Query = [
    "SELECT id FROM delivery WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3",
    "SELECT id FROM delivery WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT $3",
];
const BY_FAILURE: Query = [
    "SELECT delivery_id FROM miss WHERE failure_key = $4 AND delivery_id + 0 >= $1 AND delivery_id + 0 < $2
     ORDER BY delivery_id + 0 LIMIT $3",
    "SELECT delivery_id FROM miss WHERE failure_key = $4 AND delivery_id + 0 >= $1 AND delivery_id + 0 < $2
     ORDER BY delivery_id + 0 DESC LIMIT $3",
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

struct IndexWalk<'a> {
    sql: &'a Sql<'a>,
    endpoints: Option<Vec<EndpointKey>>,
    subsets: Vec<Subset<'a>>,
    unread: Range<DeliveryId>,
    order: Order,
}

impl ListingRows for Sql<'_> {
    fn walk<'a>(
        &'a self,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: Range<DeliveryId>,
        order: Order,
    ) -> Result<Box<dyn Walk + 'a>> {
        Ok(Box::new(IndexWalk {
            sql: self,
            endpoints: endpoints.map(Vec::from),
            subsets: subsets.into(),
            unread: ids,
            order,
        }))
    }

    fn id_ceiling(&self, time: Time) -> Result<DeliveryId> {
        let ceiling = DeliveryId::first_at(time + LATE_ID_MARGIN);
        let sql = "SELECT id + 1 FROM delivery
                   WHERE (id >> 10) > received_at + 1000 AND id + 0 >= $1 AND received_at < $2
                   ORDER BY id + 0 DESC LIMIT 1";
        Ok(self.value(sql, &[&ceiling, &time])?.unwrap_or(ceiling))
    }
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
    fn first_of(&self, subset: Subset<'_>, count: usize) -> Result<Vec<DeliveryId>> {
        let (Range { start, end }, order) = (&self.unread, usize::from(self.order == Order::NewestFirst));
        let name = |status: Status| <&str>::from(status);
        let (query, values): (Query, Vec<&str>) = match subset {
            Subset::All if self.endpoints.is_none() => {
                return self.sql.all(WHOLE_TABLE[order], &[start, end, &limit(count)], first_column);
            }
            Subset::Failure(key) => {
                return self.sql.all(BY_FAILURE[order], &[start, end, &limit(count), &key], first_column);
            }
            Subset::All => (BY_STATUS, STATUSES.map(name).into()),
            Subset::Status(status) => (BY_STATUS, vec![name(status)]),
            Subset::Unresolved => (UNRESOLVED, vec![""]),
            Subset::Refused => (REFUSED, vec![""]),
            Subset::EventType(kind) => (BY_TYPE, vec![kind]),
            Subset::EventId(id) => (BY_EVENT, vec![id]),
        };
        let values: Vec<&[u8]> = values.into_iter().map(str::as_bytes).collect();
        self.sql.all(query[order], &[start, end, &limit(count), &self.endpoints, &values], first_column)
    }
}
