//! The latest changes. They are in no table: they go out as notifications, and each receiver keeps what it hears.

use std::collections::HashMap;

use hookshelf_core::model::{EndpointId, EndpointKey};

use super::super::feed::{HeardNotice, channel, payloads};
use super::PostgresRows;
use crate::Result;
use crate::sql::{Table, Value, values};
use crate::tables::Notice;

pub(crate) const NOTIFY: &str =
    "SELECT count(pg_notify(:channel, payload)) FROM unnest(:payloads::text[]) payload";

impl PostgresRows<'_> {
    pub(super) fn heard_notices(
        &self,
        position: i64,
        endpoint: Option<EndpointKey>,
    ) -> Result<Option<Vec<Notice>>> {
        let Some(heard) = self.database.feed.between(position, self.feed_position, endpoint) else {
            return Ok(None);
        };
        let mut ids: HashMap<EndpointKey, EndpointId> = HashMap::new();
        if !heard.is_empty() {
            let sql = "SELECT id, public_id FROM endpoint WHERE id = ANY(:keys)";
            let keys = values![keys: Value::list(heard.iter().map(|it| it.endpoint))];
            ids.extend(self.all(Table::Endpoint, sql, keys, |row| {
                Ok((row.get::<EndpointKey>("id")?, row.get("public_id")?))
            })?);
        }
        let notice = |HeardNotice { endpoint, kind, deliveries }| {
            Some(Notice { endpoint: *ids.get(&endpoint)?, kind, deliveries })
        };
        Ok(Some(heard.into_iter().filter_map(notice).collect()))
    }

    /// False if there were none.
    pub(super) fn send_notices(&self) -> Result<bool> {
        let payloads = payloads(&self.notices.take());
        if payloads.is_empty() { Ok(false) } else { self.notify(&payloads).map(|()| true) }
    }

    pub(super) fn notify(&self, payloads: &[String]) -> Result<()> {
        let channel = channel(self.database.server.schema());
        self.execute(Table::None, NOTIFY, values![channel, payloads: Value::list(payloads)])
    }
}
