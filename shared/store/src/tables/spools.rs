//! What the database knows of receivers' spools.

use hookshelf_base::Time;
use hookshelf_core::model::EndpointId;

use crate::Result;
use crate::backend::Rows;
use crate::spool::SpoolMark;
use crate::sql::{Change, Table, values};

/// A spool as of its receiver's last heartbeat.
#[derive(Debug)]
pub struct SpoolReport {
    pub id: String,
    pub receiver: String,
    pub seen_at: Time,
    pub waiting: usize,
    /// Among those that wait.
    pub set_aside: usize,
}

impl dyn Rows + '_ {
    pub(crate) fn spools_seen_since(&self, time: Time) -> Result<Vec<SpoolReport>> {
        let sql = "SELECT id, receiver_id, seen_at, waiting, set_aside FROM spool WHERE seen_at >= :time ORDER BY id";
        self.all(Table::Spool, sql, values![time], |row| {
            Ok(SpoolReport {
                id: row.get("id")?,
                receiver: row.get("receiver_id")?,
                seen_at: row.get("seen_at")?,
                waiting: row.get("waiting")?,
                set_aside: row.get("set_aside")?,
            })
        })
    }

    pub(crate) fn save_spool(&self, it: &SpoolReport) -> Result<()> {
        let row = values![id: &it.id, receiver_id: &it.receiver, seen_at: it.seen_at, waiting: it.waiting, set_aside: it.set_aside];
        self.change(Table::Spool, Change::InsertOrReplace, [row])
    }

    pub(crate) fn spool_mark(&self, id: &str) -> Result<Option<SpoolMark>> {
        let sql = "SELECT stored_number, stored_ticket FROM spool WHERE id = :id";
        let found = self.all(Table::Spool, sql, values![id], |row| {
            Ok(SpoolMark { number: row.get("stored_number")?, ticket: row.get("stored_ticket")? })
        });
        Ok(found?.pop())
    }

    pub(crate) fn save_spool_mark(&self, id: &str, mark: SpoolMark) -> Result<()> {
        let row = values![id, stored_number: mark.number, stored_ticket: mark.ticket];
        self.change(Table::Spool, Change::InsertOrReplace, [row])
    }

    /// With when each was created. Deleted ones are among them.
    pub(crate) fn endpoints_ever(&self) -> Result<Vec<(EndpointId, Time)>> {
        let sql = "SELECT public_id, created_at FROM endpoint ORDER BY id";
        self.all(Table::Endpoint, sql, [], |row| Ok((row.get("public_id")?, row.get("created_at")?)))
    }
}
