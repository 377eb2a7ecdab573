//! The latest changes, in a table that keeps about the last 2,000 notices.

use super::Sql;
use crate::model::{DeliveryId, EndpointKey};
use crate::store::Result;
use crate::store::backend::{FeedRows, NOTICES_KEPT, Notice, NoticeKind, Notices, pack_ids, unpack_ids};

/// Old notices go this many at a time.
const TRIMMED_AT_ONCE: i64 = 256;

impl FeedRows for Sql<'_> {
    fn feed_position(&self) -> Result<i64> {
        Ok(self.value("SELECT max(id) FROM notice", [])?.unwrap_or(0))
    }

    fn notices_after(&self, position: i64, endpoint: Option<EndpointKey>) -> Result<Option<Vec<Notice>>> {
        let last_lost = match endpoint {
            Some(endpoint) => {
                self.value("SELECT notice_id FROM lost_notice WHERE endpoint_id = ?", [endpoint])?
            }
            None => self.value("SELECT min(id) - 1 FROM notice", [])?,
        };
        if last_lost > Some(position) {
            return Ok(None);
        }
        let sql =
            "SELECT public_id, kind, deliveries FROM notice CROSS JOIN endpoint ON endpoint.id = endpoint_id
                   WHERE notice.id > ?1 AND (?2 IS NULL OR endpoint_id = ?2) ORDER BY notice.id";
        let notices = self.all(sql, (position, endpoint), |row| {
            let kind = row.get_ref(1)?.as_str()?.parse().unwrap_or(NoticeKind::Cleared);
            let deliveries = unpack_ids(row.get_ref(2)?.as_blob()?).map(DeliveryId).collect();
            Ok(Notice { endpoint: row.get(0)?, kind, deliveries })
        });
        notices.map(Some)
    }

    fn arrivals_after(
        &self,
        id: DeliveryId,
        endpoint: Option<EndpointKey>,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery NOT INDEXED WHERE id > ?1 AND (?2 IS NULL OR endpoint_id = ?2) ORDER BY id";
        self.undamaged_ids(sql, (id, endpoint), limit)
    }

    fn publish(&self, notices: &Notices) -> Result<()> {
        let sql = "INSERT INTO notice (endpoint_id, kind, deliveries) VALUES (?, ?, ?)";
        let published = self.each(sql, notices, |insert, ((endpoint, kind), deliveries)| {
            insert.run((endpoint, <&str>::from(kind), pack_ids(deliveries.iter().map(|id| id.0))))?;
            let position = self.connection.last_insert_rowid();
            if position % TRIMMED_AT_ONCE == 0 {
                self.trim_notices(position - NOTICES_KEPT as i64)
            } else {
                Ok(())
            }
        });
        published.map(drop)
    }
}

impl Sql<'_> {
    fn trim_notices(&self, through: i64) -> Result<()> {
        let note_losses = "INSERT OR REPLACE INTO lost_notice SELECT endpoint_id, max(id) FROM notice
                           WHERE id <= ? GROUP BY endpoint_id";
        self.run(note_losses, [through])?;
        self.run("DELETE FROM notice WHERE id <= ?", [through]).map(drop)
    }
}
