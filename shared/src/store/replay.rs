//! Sends a stored delivery again, as a new one that shares its payload.

use super::record::{Fate, NewDelivery};
use super::{Reader, Result, Txn};
use crate::model::{
    DeliveryId, DestinationId, DestinationSettings, DestinationUrl, EndpointKey, Reason, Signing, Status,
};
use crate::outbound::Trust;
use crate::signature::Event;

#[derive(Clone, Debug)]
pub enum ReplayTo {
    /// Wherever a new arrival would go, and wherever this one was missed.
    Destinations,
    Destination(DestinationId),
    Url(DestinationUrl),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotReplayed {
    UnknownDelivery,
    UnknownDestination,
    BodyNotKept,
    NowhereToGo,
    CannotResign,
}

/// What a copy takes from a stored delivery.
pub(super) struct Original {
    pub id: DeliveryId,
    pub endpoint: EndpointKey,
    pub payload: DeliveryId,
    pub size: i64,
    pub reason: Option<Reason>,
    pub trust: Trust,
    pub event: Event,
}

/// A forward that failed or died, and has not been made up for.
pub(super) struct Missed {
    pub destination: DestinationId,
    pub name: Option<String>,
    pub is_deleted: bool,
    pub status: Status,
}

impl Reader<'_> {
    pub(super) fn missed(&self, id: DeliveryId) -> Result<Vec<Missed>> {
        self.all(
            "SELECT destination_id, name, deleted, status
             FROM forward JOIN destination ON destination.id = destination_id
             WHERE delivery_id = ? AND status IN ('failed', 'dead') AND NOT replayed AND name IS NOT NULL",
            [id],
            |row| {
                let (destination, name, is_deleted, status) = row.try_into()?;
                Ok(Missed { destination, name, is_deleted, status })
            },
        )
    }

    pub(super) fn original(&self, id: DeliveryId) -> Result<Option<Original>> {
        self.one(
            "SELECT endpoint_id, payload_id, size, reason, verification, event_id, event_type, provider
             FROM delivery WHERE id = ?",
            [id],
            |row| {
                let (endpoint, payload, size, reason, verification, event_id, kind, provider) =
                    row.try_into()?;
                Ok(Original {
                    id,
                    endpoint,
                    payload,
                    size,
                    reason,
                    trust: Trust { verification, provider, signing: None },
                    event: Event { id: event_id, kind },
                })
            },
        )
    }
}

impl Txn<'_> {
    pub fn replay(
        &mut self,
        id: DeliveryId,
        to: &ReplayTo,
        signing: Option<Signing>,
    ) -> Result<Result<DeliveryId, NotReplayed>> {
        let Some(mut original) = self.original(id)? else { return Ok(Err(NotReplayed::UnknownDelivery)) };
        let Some(route) = self.route(original.endpoint)? else {
            return Ok(Err(NotReplayed::UnknownDelivery));
        };
        if original.reason == Some(Reason::BodyTooLarge) {
            return Ok(Err(NotReplayed::BodyNotKept));
        }
        original.trust.signing = signing;
        let can_resign = original.trust.verifier(&route.endpoint.settings).is_some_and(|it| it.can_resign());
        if signing == Some(Signing::Refresh) && !can_resign {
            return Ok(Err(NotReplayed::CannotResign));
        }
        let destinations = match to {
            ReplayTo::Destinations => {
                let Some(payload) = self.payload(id)? else { return Ok(Err(NotReplayed::UnknownDelivery)) };
                let mut filtered_out = route.filtered_out(original.event.kind.as_deref(), &payload);
                let missed = self.missed(id)?;
                filtered_out.retain(|id| missed.iter().all(|missed| missed.destination != *id));
                route.takers(&filtered_out)
            }
            ReplayTo::Destination(id) if route.destinations.iter().any(|known| known.id == *id) => vec![*id],
            ReplayTo::Destination(_) => return Ok(Err(NotReplayed::UnknownDestination)),
            ReplayTo::Url(url) => {
                vec![self.one_off_destination(original.endpoint, &DestinationSettings::new(url.clone()))?.id]
            }
        };
        if destinations.is_empty() {
            return Ok(Err(NotReplayed::NowhereToGo));
        }
        if !matches!(to, ReplayTo::Url(_)) {
            self.resolve(id, &destinations, matches!(to, ReplayTo::Destinations))?;
        }
        self.copy(&original, Fate::Forwarded(destinations), false).map(Ok)
    }

    pub(super) fn copy(&mut self, original: &Original, fate: Fate, holds_event: bool) -> Result<DeliveryId> {
        let id = self.next_delivery_id(self.now)?;
        self.insert_delivery(NewDelivery {
            id,
            endpoint: original.endpoint,
            payload: original.payload,
            received_at: self.now,
            size: original.size,
            trust: &original.trust,
            event: &original.event,
            holds_event,
            unverified_bytes: 0,
            replay_of: Some(original.id),
            fate,
        })?;
        Ok(id)
    }

    /// Marks the missed forwards to `destinations` as made up for. A replay to everywhere also makes
    /// up for those whose destination is deleted, which nothing else could.
    pub(super) fn resolve(
        &mut self,
        id: DeliveryId,
        destinations: &[DestinationId],
        everywhere: bool,
    ) -> Result<()> {
        let is_made_up =
            |missed: &Missed| destinations.contains(&missed.destination) || (everywhere && missed.is_deleted);
        let made_up: Vec<DestinationId> =
            self.missed(id)?.into_iter().filter(is_made_up).map(|missed| missed.destination).collect();
        self.mark_replayed(id, &made_up)
    }

    pub(super) fn mark_replayed(&mut self, id: DeliveryId, destinations: &[DestinationId]) -> Result<()> {
        for destination in destinations {
            self.run(
                "UPDATE forward SET replayed = 1 WHERE delivery_id = ? AND destination_id = ?",
                (id, destination),
            )?;
        }
        if destinations.is_empty() { Ok(()) } else { self.refresh_delivery(id) }
    }
}
