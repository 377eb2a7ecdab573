//! Forwards' rows, and the status that they give their delivery.

use super::changes::Notice;
use super::ledger::Standing;
use super::{Reader, Result, Txn};
use crate::model::{DeliveryId, DestinationId, Status};

const LOST: &str = "The attempt was lost: its forwarder stopped or stalled before it could record an answer. \
                    The destination may have received the request.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ForwardKey {
    pub delivery: DeliveryId,
    pub destination: DestinationId,
}

impl Reader<'_> {
    pub(super) fn standing(&self, id: DeliveryId) -> Result<Option<Standing>> {
        self.one(
            "SELECT endpoint_id, received_at, status, unresolved, refused, unverified_bytes FROM delivery WHERE id = ?",
            [id],
            |row| {
                let (endpoint, received_at, status, unresolved, refused, unverified_bytes) = row.try_into()?;
                Ok(Standing { endpoint, received_at, status, unresolved, refused, unverified_bytes })
            },
        )
    }
}

impl Txn<'_> {
    pub(super) fn add_forward(&mut self, forward: ForwardKey) -> Result<()> {
        self.run(
            "INSERT INTO forward (delivery_id, destination_id, next_attempt_at) VALUES (?, ?, ?)",
            (forward.delivery, forward.destination, self.now),
        )?;
        self.ledger.touch(forward.destination, 1);
        Ok(())
    }

    /// Adds a line to the history. With an error, it stands for an attempt that will never be made.
    pub(super) fn open_attempt(
        &self,
        forward: ForwardKey,
        number: u32,
        url: &str,
        error: Option<&str>,
    ) -> Result<()> {
        self.run(
            "INSERT INTO attempt (delivery_id, destination_id, number, url, started_at, error)
             VALUES (?, ?, ?, ?, ?, ?)",
            (forward.delivery, forward.destination, number, url, self.now, error),
        )?;
        Ok(())
    }

    pub(super) fn mark_lost(&self, forward: ForwardKey, number: u32) -> Result<()> {
        self.run(
            "UPDATE attempt SET error = ? WHERE delivery_id = ? AND destination_id = ? AND number = ?",
            (LOST, forward.delivery, forward.destination, number),
        )?;
        Ok(())
    }

    /// Ends a pending forward.
    pub(super) fn finish_forward(&mut self, forward: ForwardKey, status: Status) -> Result<()> {
        self.run(
            "UPDATE forward SET status = ?, next_attempt_at = NULL, leased = 0
             WHERE delivery_id = ? AND destination_id = ?",
            (status, forward.delivery, forward.destination),
        )?;
        self.ledger.touch(forward.destination, -1);
        self.refresh_delivery(forward.delivery)
    }

    /// Works the delivery's status out from its forwards.
    pub(super) fn refresh_delivery(&mut self, id: DeliveryId) -> Result<()> {
        let Some(before) = self.standing(id)? else { return Ok(()) };
        let mut forwards: Vec<(Status, bool, bool)> = self.all(
            // Nothing is owed to the URL of a one-off replay.
            "SELECT status, replayed OR name IS NULL, pull
             FROM forward JOIN destination ON destination.id = destination_id WHERE delivery_id = ?",
            [id],
            |row| row.try_into(),
        )?;
        let is_awaited = forwards.iter().any(|(status, ..)| *status == Status::Pending);
        // A teammate's laptop must not make a delivery that the app accepted look pending or failed.
        if forwards.iter().any(|(.., pull)| !pull) {
            forwards.retain(|(.., pull)| !pull);
        }
        let status = forwards.iter().map(|(status, ..)| *status).max().unwrap_or(before.status);
        let owed = forwards.iter().any(|(status, replayed, _)| status.is_missed() && !replayed);
        let after = Standing { status, unresolved: status.is_missed() && owed, ..before };
        let finished_at = (!is_awaited && !after.unresolved).then_some(self.now);
        self.run(
            "UPDATE delivery SET status = ?, unresolved = ?, finished_at = ? WHERE id = ?",
            (status, after.unresolved, finished_at, id),
        )?;
        self.ledger.count(before, -1);
        self.ledger.count(after, 1);
        self.ledger.notices.insert(Notice::Delivery(before.endpoint, id));
        Ok(())
    }
}
