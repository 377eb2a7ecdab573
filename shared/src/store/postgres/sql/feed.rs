//! The latest changes. They are in no table: they go out as notifications, and each receiver keeps what it hears.

use std::collections::HashMap;

use super::Sql;
use super::values::{column, first_column, limit};
use crate::model::{DeliveryId, EndpointId, EndpointKey};
use crate::store::Result;
use crate::store::backend::{FeedRows, Notice, Notices};
use crate::store::postgres::feed::{HeardNotice, channel, payloads};

pub const NOTIFY: &str = "SELECT count(pg_notify($1, payload)) FROM unnest($2::text[]) payload";

impl FeedRows for Sql<'_> {
    fn feed_position(&self) -> Result<i64> {
        Ok(self.feed_position)
    }

    fn notices_after(&self, position: i64, endpoint: Option<EndpointKey>) -> Result<Option<Vec<Notice>>> {
        let Some(heard) = self.database.feed.between(position, self.feed_position, endpoint) else {
            return Ok(None);
        };
        let mut ids: HashMap<EndpointKey, EndpointId> = HashMap::new();
        if !heard.is_empty() {
            let sql = "SELECT id, public_id FROM endpoint WHERE id = ANY($1)";
            ids.extend(self.all(sql, &[&column(&heard, |it| it.endpoint)], |row| {
                Ok((row.get::<EndpointKey>()?, row.get()?))
            })?);
        }
        let notice = |HeardNotice { endpoint, kind, deliveries }| {
            Some(Notice { endpoint: *ids.get(&endpoint)?, kind, deliveries })
        };
        Ok(Some(heard.into_iter().filter_map(notice).collect()))
    }

    fn arrivals_after(
        &self,
        id: DeliveryId,
        endpoint: Option<EndpointKey>,
        count: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery WHERE id > $1 AND ($2::bigint IS NULL OR endpoint_id = $2)
                   ORDER BY id LIMIT $3";
        self.all(sql, &[&id, &endpoint, &limit(count)], first_column)
    }

    fn publish(&self, notices: &Notices) -> Result<()> {
        let mut unsent = self.notices.borrow_mut();
        notices.iter().for_each(|(about, deliveries)| unsent.entry(*about).or_default().extend(deliveries));
        Ok(())
    }
}

impl Sql<'_> {
    /// False if there were none.
    pub(super) fn send_notices(&self) -> Result<bool> {
        let payloads = payloads(&self.notices.take());
        if payloads.is_empty() { Ok(false) } else { self.notify(&payloads).map(|()| true) }
    }

    pub(super) fn notify(&self, payloads: &[String]) -> Result<()> {
        self.execute(NOTIFY, &[&channel(self.database.server.schema()), &payloads])
    }
}
