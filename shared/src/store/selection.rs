//! Which deliveries a bulk replay takes. An original and its replays share a payload, and are one event.

use std::ops::Range;

use super::remove::BATCH_ROWS;
use super::replay::{Missed, Original};
use super::{Reader, Result};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Reason, Signing, Status, Time, Verification};

const UNRESOLVED: &str = "SELECT id FROM delivery INDEXED BY delivery_unresolved
    WHERE endpoint_id = ? AND id >= ? AND id < ? AND unresolved ORDER BY id";
const WITH_STATUS: &str = "SELECT id FROM delivery INDEXED BY delivery_by_status
    WHERE endpoint_id = ? AND id >= ? AND id < ? AND status = ? ORDER BY id";

/// Those among `$which` that a refill would take. The URL of a one-off replay is no destination.
macro_rules! select_accepted {
    ($which:literal) => {
        concat!(
            "SELECT 1 FROM delivery WHERE ",
            $which,
            " AND received_at >= ifnull(?2, received_at) AND (?3 IS NULL OR received_at < ?3)
              AND verification IN ('valid', 'skipped')
              AND EXISTS (SELECT 1 FROM forward JOIN destination ON destination.id = destination_id
                          WHERE delivery_id = delivery.id AND forward.status = 'delivered' AND name IS NOT NULL
                            AND (delivery.status = 'delivered' OR destination_id = ?4))"
        )
    };
}

/// Which deliveries, and where to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection {
    /// `None` takes the failed and the dead.
    pub status: Option<Status>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Its own result then counts too, however the others stand.
    pub destination: Option<DestinationId>,
    pub signing: Option<Signing>,
    /// Take delivered or captured ones that a bulk replay has sent before.
    pub again: bool,
}

impl Selection {
    pub(super) fn takes_missed(&self) -> bool {
        self.status.is_none_or(Status::is_missed)
    }

    /// The first batch of `ids` that might be taken, in order.
    pub(super) fn candidates(
        &self,
        reader: Reader<'_>,
        endpoint: EndpointKey,
        ids: Range<DeliveryId>,
    ) -> Result<Vec<DeliveryId>> {
        use Status::{Captured, Dead, Delivered, Failed, Pending};
        let statuses: &[Status] = match (self.status, self.destination) {
            (Some(Captured), _) => &[Captured],
            (Some(Delivered), None) => &[Delivered],
            (Some(Delivered), Some(_)) => &[Delivered, Failed, Dead, Pending],
            (_, None) => &[],
            (_, Some(_)) => &[Pending],
        };
        let read = |row: &rusqlite::Row<'_>| row.get::<_, DeliveryId>(0);
        let mut found = Vec::new();
        if self.takes_missed() {
            found = reader.first(BATCH_ROWS, UNRESOLVED, (endpoint, ids.start, ids.end), read)?;
        }
        for status in statuses {
            found.extend(reader.first(
                BATCH_ROWS,
                WITH_STATUS,
                (endpoint, ids.start, ids.end, status),
                read,
            )?);
        }
        found.sort();
        found.truncate(BATCH_ROWS);
        Ok(found)
    }

    /// The candidate, if it is to be replayed.
    pub(super) fn take(&self, reader: Reader<'_>, id: DeliveryId) -> Result<Option<Original>> {
        let (Some(standing), Some(original)) = (reader.standing(id)?, reader.original(id)?) else {
            return Ok(None);
        };
        let is_taken = self.since.is_none_or(|since| standing.received_at >= since)
            && self.until.is_none_or(|until| standing.received_at < until)
            && matches!(original.reason, None | Some(Reason::NoDestination | Reason::Filtered))
            && matches!(original.trust.verification, Verification::Valid | Verification::Skipped)
            && match self.status {
                Some(Status::Captured) => true,
                Some(Status::Delivered) => self.is_first_accepted(reader, &original)?,
                _ => !self.missed(reader, id)?.is_empty(),
            };
        Ok(is_taken.then_some(original))
    }

    /// The misses of a delivery that have the status that was asked for, or whose delivery has it.
    pub(super) fn missed(&self, reader: Reader<'_>, id: DeliveryId) -> Result<Vec<Missed>> {
        let mut missed = reader.missed(id)?;
        if self.status.is_some() && self.status != reader.standing(id)?.map(|standing| standing.status) {
            missed.retain(|miss| {
                (Some(miss.status), Some(miss.destination)) == (self.status, self.destination)
            });
        }
        Ok(missed)
    }

    /// Of an event's accepted deliveries, the first stands for all.
    fn is_first_accepted(&self, reader: Reader<'_>, original: &Original) -> Result<bool> {
        let Self { since, until, destination, .. } = self;
        let itself: Option<bool> =
            reader.value(select_accepted!("id = ?1"), (original.id, since, until, destination))?;
        if itself.is_none() {
            return Ok(false);
        }
        let earlier: Option<bool> = reader.value(
            select_accepted!("(id = ?5 AND id != ?1 OR payload_id = ?5 AND payload_id != id AND id < ?1)"),
            (original.id, since, until, destination, original.payload),
        )?;
        Ok(earlier.is_none())
    }

    /// Where an earlier bulk replay of this status has sent the event.
    pub(super) fn already_sent_to(
        &self,
        reader: Reader<'_>,
        original: &Original,
    ) -> Result<Vec<DestinationId>> {
        if self.again {
            return Ok(Vec::new());
        }
        reader.all(
            "SELECT destination_id FROM delivery JOIN forward ON delivery_id = id
             WHERE payload_id = ? AND payload_id != id AND bulk_status = ?",
            (original.payload, self.status),
            |row| row.get(0),
        )
    }
}
