//! Work that no request waits for, in transactions small enough that arrivals never wait long.

use std::time::Duration;

use super::changes::Notice;
use super::delivery_ids::ID_TIME_SHIFT;
use super::remove::BATCH_ROWS;
use super::{Reader, Result, Txn};
use crate::model::{DeliveryId, DestinationId, Status, Time};
use crate::settings::Settings;

const LONGEST_WAIT_FOR_PULL: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const NOT_PULLED: &str =
    "No `hookshelf listen` took this delivery within 7 days. Start it, then replay the delivery.";
/// Free pages are used again, so the file is shrunk only when they are over 16 MiB and a quarter of it.
const FREE_PAGES_KEPT: i64 = 4096;

/// What there is to do.
#[derive(Clone, Copy, Debug)]
pub enum Chore {
    FailAbandoned,
    PurgeDeleted,
    RemoveFinished { before: Time },
    ForgetEvents { before: Time },
    ExpirePulled { destination: DestinationId, before: DeliveryId },
    Shrink,
}

impl Reader<'_> {
    /// One of each kind that has work, so that none starves another.
    pub fn chores(&self, settings: &Settings, now: Time) -> Result<Vec<Chore>> {
        let exists = |sql: &str, params: &[&dyn rusqlite::ToSql]| {
            Ok::<_, super::StoreError>(self.one(sql, params, |_| Ok(()))?.is_some())
        };
        let mut chores = Vec::new();
        if exists("SELECT 1 FROM destination WHERE deleted AND pending > 0", &[])? {
            chores.push(Chore::FailAbandoned);
        }
        if exists("SELECT 1 FROM endpoint WHERE state = 'deleted'", &[])? {
            chores.push(Chore::PurgeDeleted);
        }
        if let Some(before) = settings.retention.map(|retention| now - retention)
            && exists("SELECT 1 FROM delivery WHERE finished_at < ?", &[&before])?
        {
            chores.push(Chore::RemoveFinished { before });
        }
        let before = now - settings.dedupe_ttl;
        if exists("SELECT 1 FROM seen WHERE seen_at < ?", &[&before])? {
            chores.push(Chore::ForgetEvents { before });
        }
        let before = DeliveryId((now - LONGEST_WAIT_FOR_PULL).0 << ID_TIME_SHIFT);
        for destination in self.all(
            "SELECT id FROM destination WHERE pull AND pending > 0 AND NOT settings ->> 'paused'",
            [],
            |row| row.get(0),
        )? {
            if self.waiting(destination, 1, now)?.iter().any(|queued| queued.delivery < before) {
                chores.push(Chore::ExpirePulled { destination, before });
            }
        }
        let sql = "SELECT 1 FROM pragma_freelist_count, pragma_page_count WHERE freelist_count > max(?, page_count / 4)";
        if exists(sql, &[&FREE_PAGES_KEPT])? {
            chores.push(Chore::Shrink);
        }
        Ok(chores)
    }
}

impl Txn<'_> {
    /// Does a batch. False if it could do nothing yet.
    pub fn work_on(&mut self, chore: Chore) -> Result<bool> {
        match chore {
            Chore::FailAbandoned => self.fail_abandoned(),
            Chore::PurgeDeleted => self.purge_deleted(),
            Chore::RemoveFinished { before } => {
                let sql = "SELECT id, endpoint_id FROM delivery WHERE finished_at < ? ORDER BY finished_at";
                let rows = self.first(BATCH_ROWS, sql, [before], |row| Ok((row.get(0)?, row.get(1)?)))?;
                let ids: Vec<DeliveryId> = rows.iter().map(|(id, _)| *id).collect();
                let removed = self.remove_batch(&ids)?;
                self.ledger
                    .notices
                    .extend(rows[..removed].iter().map(|&(id, endpoint)| Notice::Deleted(endpoint, id)));
                Ok(removed > 0)
            }
            Chore::ForgetEvents { before } => {
                let sql = "DELETE FROM seen WHERE (endpoint_id, event_id) IN
                           (SELECT endpoint_id, event_id FROM seen WHERE seen_at < ? LIMIT 500)";
                Ok(self.run(sql, [before])? > 0)
            }
            Chore::ExpirePulled { destination, before } => {
                let mut expired = self.waiting(destination, BATCH_ROWS, self.now)?;
                expired.retain(|queued| queued.delivery < before);
                let Some(destination) = self.any_destination(destination)? else { return Ok(false) };
                self.give_up(&destination, &expired, Status::Dead, NOT_PULLED)?;
                Ok(!expired.is_empty())
            }
            Chore::Shrink => Ok(!self.all("PRAGMA incremental_vacuum(256)", [], |_| Ok(()))?.is_empty()),
        }
    }
}
