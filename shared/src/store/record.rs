//! Stores what arrives, and takes its event id in the same transaction.

use std::time::Duration;

use rusqlite::blob::ZeroBlob;
use rusqlite::{MAIN_DB, ToSql};

use super::changes::Notice;
use super::forwards::ForwardKey;
use super::ledger::{DROPPED, Standing, UNVERIFIED_BYTES};
use super::{Reader, Result, Route, Txn};
use crate::model::{
    Dedupe, DeliveryId, DestinationId, EndpointKey, Payload, Reason, Status, Time, Verification,
};
use crate::outbound::Trust;
use crate::settings::Settings;
use crate::signature::Event;

/// About what a delivery's rows and index entries take beside its own bytes.
const ROW_BYTES: usize = 256;
/// SQLite copies a bound value twice, so a larger body is written straight into its pages.
const LARGEST_BOUND_BODY: usize = 1 << 20;
const INSERT_DELIVERY: &str = "
    INSERT INTO delivery (id, endpoint_id, payload_id, received_at, size, unverified_bytes, status, reason,
                          refused, verification, provider, signing, event_id, holds_event, event_type,
                          replay_of, duplicate_of, finished_at)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

/// A request, and what was found on checking it against one revision of its endpoint.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub endpoint: EndpointKey,
    pub revision: i64,
    pub received_at: Time,
    pub payload: Payload,
    pub verification: Verification,
    pub event: Event,
    /// Set if it is not to be forwarded, whatever the destinations.
    pub kept_back: Option<Reason>,
    /// From [`Route::filtered_out`].
    pub filtered_out: Vec<DestinationId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    Stored {
        id: DeliveryId,
        status: Status,
    },
    /// It was only counted: the endpoint has no more room for what is not a verified event.
    Dropped {
        duplicate_of: Option<DeliveryId>,
    },
    /// The endpoint has changed or gone since the request was checked, and nothing was stored.
    Stale,
}

/// Where a new delivery goes.
pub(super) enum Fate {
    Captured(Reason),
    DuplicateOf(DeliveryId),
    Forwarded(Vec<DestinationId>),
}

pub(super) struct NewDelivery<'a> {
    pub id: DeliveryId,
    pub endpoint: EndpointKey,
    pub payload: DeliveryId,
    pub received_at: Time,
    pub size: i64,
    pub trust: &'a Trust,
    pub event: &'a Event,
    pub holds_event: bool,
    pub unverified_bytes: i64,
    pub replay_of: Option<DeliveryId>,
    pub fate: Fate,
}

/// The delivery that last took an event id.
pub(super) struct Holder {
    pub id: DeliveryId,
    seen_at: Time,
    status: Status,
}

impl Reader<'_> {
    /// The destinations that have accepted this event or are still to get it, under any of its deliveries.
    fn served_with(&self, endpoint: EndpointKey, event_id: Option<&str>) -> Result<Vec<DestinationId>> {
        self.all(
            "SELECT destination_id FROM delivery JOIN forward ON delivery_id = id
             WHERE endpoint_id = ? AND event_id = ? AND forward.status IN ('delivered', 'pending')",
            (endpoint, event_id),
            |row| row.get(0),
        )
    }

    pub(super) fn holder(&self, endpoint: EndpointKey, event_id: &str) -> Result<Option<Holder>> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Holder { id: row.get(0)?, seen_at: row.get(1)?, status: row.get(2)? })
        };
        let kept = self.one(
            "SELECT id, received_at, status FROM delivery
             WHERE endpoint_id = ? AND event_id = ? AND holds_event = 1 ORDER BY id DESC LIMIT 1",
            (endpoint, event_id),
            read,
        )?;
        let removed = self.one(
            "SELECT delivery_id, seen_at, status FROM seen WHERE endpoint_id = ? AND event_id = ?",
            (endpoint, event_id),
            read,
        )?;
        Ok(kept.into_iter().chain(removed).max_by_key(|holder| holder.id))
    }
}

impl Txn<'_> {
    pub fn record(&mut self, arrival: &Arrival, settings: &Settings) -> Result<Recorded> {
        let route = self.route(arrival.endpoint)?.filter(|route| route.endpoint.revision == arrival.revision);
        let Some(route) = route else { return Ok(Recorded::Stale) };
        let fate = match arrival.kept_back {
            Some(reason) => Fate::Captured(reason),
            None => self.deduplicate(&route, arrival, settings.dedupe_ttl)?,
        };
        let Payload { target, headers, body, .. } = &arrival.payload;
        let duplicate_of = if let Fate::DuplicateOf(first) = fate { Some(first) } else { None };
        let is_event = arrival.kept_back.is_none() && duplicate_of.is_none();
        let unverified_bytes =
            if is_event { 0 } else { (ROW_BYTES + target.0.len() + headers.byte_len() + body.len()) as i64 };
        if !is_event
            && self.count_so_far(arrival.endpoint, UNVERIFIED_BYTES)? + unverified_bytes
                > settings.max_unverified_bytes
        {
            self.ledger.tally(arrival.endpoint, DROPPED, 1);
            self.ledger.notices.insert(Notice::Dropped(arrival.endpoint));
            return Ok(Recorded::Dropped { duplicate_of });
        }
        let id = self.next_delivery_id(arrival.received_at)?;
        self.insert_payload(id, &arrival.payload)?;
        let provider = route
            .endpoint
            .settings
            .provider
            .filter(|_| arrival.verification == Verification::Valid)
            .map(|provider| provider.id.into());
        let status = self.insert_delivery(NewDelivery {
            id,
            endpoint: arrival.endpoint,
            payload: id,
            received_at: arrival.received_at,
            size: body.len() as i64,
            trust: &Trust { verification: arrival.verification, provider, signing: None },
            event: &arrival.event,
            holds_event: is_event,
            unverified_bytes,
            replay_of: None,
            fate,
        })?;
        Ok(Recorded::Stored { id, status })
    }

    fn insert_payload(&self, id: DeliveryId, payload: &Payload) -> Result<()> {
        let Payload { method, target, remote_address, headers, body } = payload;
        let is_large = body.len() > LARGEST_BOUND_BODY;
        let (whole, room) = (&body[..], ZeroBlob(body.len() as u64));
        let value: &dyn ToSql = if is_large { &room } else { &whole };
        // `zeroblob` takes no memory only if it is the row's last column.
        self.run(
            "INSERT INTO payload VALUES (?, ?, ?, ?, ?, ?, ?)",
            (id, method, target, headers.text("content-type"), remote_address, headers, value),
        )?;
        if is_large {
            self.connection.blob_open(MAIN_DB, "payload", "body", id.0, false)?.write_all_at(body, 0)?;
        }
        Ok(())
    }

    fn deduplicate(&mut self, route: &Route, arrival: &Arrival, ttl: Duration) -> Result<Fate> {
        let dedupe = route.endpoint.settings.dedupe;
        let holder = match &arrival.event.id {
            Some(event_id) if dedupe != Dedupe::Off => self.holder(arrival.endpoint, event_id)?,
            _ => None,
        };
        let mut takers = route.takers(&arrival.filtered_out);
        match holder.filter(|holder| arrival.received_at.since(holder.seen_at) < ttl) {
            None => Ok(route.fate(takers)),
            Some(holder) if dedupe == Dedupe::UnlessFailed && holder.status.is_missed() => {
                let served = self.served_with(arrival.endpoint, arrival.event.id.as_deref())?;
                takers.retain(|id| !served.contains(id));
                if takers.is_empty() {
                    return Ok(Fate::DuplicateOf(holder.id));
                }
                // The repeat does a replay's work; left unresolved, the first copy would be sent again.
                self.resolve(holder.id, &takers, true)?;
                Ok(Fate::Forwarded(takers))
            }
            Some(holder) => Ok(Fate::DuplicateOf(holder.id)),
        }
    }

    pub(super) fn insert_delivery(&mut self, new: NewDelivery<'_>) -> Result<Status> {
        let (status, reason, duplicate_of, destinations) = match new.fate {
            Fate::Captured(reason) => (Status::Captured, Some(reason), None, Vec::new()),
            Fate::DuplicateOf(first) => (Status::Duplicate, None, Some(first), Vec::new()),
            Fate::Forwarded(destinations) => (Status::Pending, None, None, destinations),
        };
        let refused = reason.is_some_and(Reason::is_refusal);
        let Trust { verification, provider, signing } = new.trust;
        let row = rusqlite::params![
            new.id,
            new.endpoint,
            new.payload,
            new.received_at,
            new.size,
            new.unverified_bytes,
            status,
            reason,
            refused,
            verification,
            provider,
            signing,
            new.event.id,
            new.holds_event && new.event.id.is_some(),
            new.event.kind,
            new.replay_of,
            duplicate_of,
            destinations.is_empty().then_some(self.now)
        ];
        self.run(INSERT_DELIVERY, row)?;
        let standing = Standing {
            endpoint: new.endpoint,
            received_at: new.received_at,
            status,
            unresolved: false,
            refused,
            unverified_bytes: new.unverified_bytes,
        };
        self.ledger.count(standing, 1);
        for destination in destinations {
            self.add_forward(ForwardKey { delivery: new.id, destination })?;
        }
        Ok(status)
    }
}
