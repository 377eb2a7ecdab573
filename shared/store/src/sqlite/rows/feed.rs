//! The latest changes, in a table that keeps about the last 2,000 notices.

use hookshelf_core::model::{DeliveryId, EndpointKey};

use super::SqliteRows;
use crate::Result;
use crate::sql::{Change, Table, values};
use crate::tables::{NOTICES_KEPT, Notice, NoticeKind, Notices, pack_ids, unpack_ids};

/// Old notices go this many at a time.
const TRIMMED_AT_ONCE: i64 = 256;

impl SqliteRows<'_> {
    pub(super) fn read_notices(
        &self,
        position: i64,
        endpoint: Option<EndpointKey>,
    ) -> Result<Option<Vec<Notice>>> {
        let last_lost = match endpoint {
            Some(_) => "SELECT notice_id FROM lost_notice WHERE endpoint_id = :endpoint",
            None => "SELECT min(id) - 1 FROM notice",
        };
        if self.value(Table::Notice, last_lost, values![endpoint])? > Some(position) {
            return Ok(None);
        }
        let sql = "SELECT public_id, kind, deliveries FROM notice CROSS JOIN endpoint ON endpoint.id = endpoint_id
                   WHERE notice.id > :position AND (:endpoint IS NULL OR endpoint_id = :endpoint) ORDER BY notice.id";
        let notices = self.all(Table::Notice, sql, values![position, endpoint], |row| {
            Ok(Notice {
                endpoint: row.get("public_id")?,
                kind: row.get::<&str>("kind")?.parse().unwrap_or(NoticeKind::Cleared),
                deliveries: unpack_ids(row.get("deliveries")?).map(DeliveryId).collect(),
            })
        });
        notices.map(Some)
    }

    pub(super) fn write_notices(&self, notices: &Notices) -> Result<()> {
        let rows = notices.iter().map(|(&(endpoint_id, kind), deliveries)| {
            values![endpoint_id, kind, deliveries: pack_ids(deliveries.iter().map(|id| id.0))]
        });
        self.change(Table::Notice, Change::Insert, rows)?;
        let position = self.connection.last_insert_rowid();
        if position.rem_euclid(TRIMMED_AT_ONCE) < notices.len() as i64 {
            let through = position - NOTICES_KEPT.max(notices.len()) as i64;
            let note_losses = "INSERT OR REPLACE INTO lost_notice
                               SELECT endpoint_id, max(id) FROM notice WHERE id <= :through GROUP BY endpoint_id";
            self.execute(Table::Notice, note_losses, values![through])?;
            self.execute(Table::Notice, "DELETE FROM notice WHERE id <= :through", values![through])?;
        }
        Ok(())
    }
}
