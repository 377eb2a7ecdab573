//! Going through deliveries in order of id.

use std::time::Duration;

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{DeliveryId, EndpointKey};

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Dialects, Table, values};

/// An id encodes a time, which is normally its delivery's `received_at`. Deliveries whose id is ahead of that by this
/// much or more are in the index `delivery_late`, so that a search by time still finds them.
const LATE_ID_MARGIN: Duration = Duration::from_millis(1001);
pub(crate) const STATUSES: [Status; 6] =
    [Status::Captured, Status::Duplicate, Status::Pending, Status::Delivered, Status::Failed, Status::Dead];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    NewestFirst,
    OldestFirst,
}

pub(crate) trait Walk {
    /// The next `count` ids. Fewer mean that it is at its end.
    fn take(&mut self, count: usize) -> Result<Vec<DeliveryId>>;
}

/// The deliveries of one event type.
pub(crate) struct TypeCount {
    pub event_type: String,
    pub count: i64,
    pub first: DeliveryId,
    pub last: DeliveryId,
}

impl dyn Rows + '_ {
    /// The `limit` most frequent. It reads the endpoint's whole part of one index.
    pub(crate) fn type_counts(&self, endpoint: EndpointKey, limit: usize) -> Result<Vec<TypeCount>> {
        let sql = Dialects {
            sqlite: "SELECT event_type, count(*) AS count, min(id) AS first, max(id) AS last
                FROM delivery INDEXED BY delivery_by_type WHERE endpoint_id = :endpoint AND event_type IS NOT NULL
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT :limit",
            postgres: "SELECT event_type, count(*) AS count, min(id) AS first, max(id) AS last
                FROM delivery WHERE endpoint_id + 0 = :endpoint AND event_type IS NOT NULL
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT :limit",
        };
        self.all(Table::Delivery, sql, values![endpoint, limit], |row| {
            let (event_type, count) = (row.get("event_type")?, row.get("count")?);
            Ok(TypeCount { event_type, count, first: row.get("first")?, last: row.get("last")? })
        })
    }
    /// An id above that of every delivery that arrived before `time`, and not far above.
    pub(crate) fn id_ceiling(&self, time: Time) -> Result<DeliveryId> {
        let sql = Dialects {
            sqlite: "SELECT id + 1 FROM delivery INDEXED BY delivery_late
                     WHERE (id >> 10) > received_at + 1000 AND id >= :ceiling AND received_at < :time ORDER BY id DESC LIMIT 1",
            postgres: "SELECT id + 1 FROM delivery
                       WHERE (id >> 10) > received_at + 1000 AND id + 0 >= :ceiling AND received_at < :time
                       ORDER BY id + 0 DESC LIMIT 1",
        };
        let ceiling = DeliveryId::first_at(time + LATE_ID_MARGIN);
        Ok(self.value(Table::Delivery, sql, values![ceiling, time])?.unwrap_or(ceiling))
    }
}
