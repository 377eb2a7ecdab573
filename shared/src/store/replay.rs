//! Sends a stored delivery again, as a new one that shares its payload.

use super::record::{Fate, NewDelivery};
use super::{Reader, Result, Txn};
use crate::model::{
    DeliveryId, DestinationId, DestinationSettings, DestinationUrl, EndpointKey, Reason, Signing,
};
use crate::outbound::Trust;
use crate::signature::Event;

#[derive(Clone, Debug)]
pub enum ReplayTo {
    /// Wherever a new arrival would go.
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

impl Reader<'_> {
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
            ReplayTo::Destinations => match route.fate() {
                Fate::Forwarded(destinations) => destinations,
                _ => return Ok(Err(NotReplayed::NowhereToGo)),
            },
            ReplayTo::Destination(id) if route.destinations.iter().any(|known| known.id == *id) => vec![*id],
            ReplayTo::Destination(_) => return Ok(Err(NotReplayed::UnknownDestination)),
            ReplayTo::Url(url) => {
                vec![self.one_off_destination(original.endpoint, &DestinationSettings::new(url.clone()))?.id]
            }
        };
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
            replay_of: Some(original.id),
            fate,
        })?;
        Ok(id)
    }

    /// Marks the missed forwards to `destinations` as made up for. A replay to everywhere also makes
    /// up for those whose destination is deleted or one-off, which nothing else could.
    pub(super) fn resolve(
        &mut self,
        id: DeliveryId,
        destinations: &[DestinationId],
        everywhere: bool,
    ) -> Result<()> {
        let missed: Vec<(DestinationId, bool)> = self.all(
            "SELECT destination_id, deleted OR name IS NULL
             FROM forward JOIN destination ON destination.id = destination_id
             WHERE delivery_id = ? AND status IN ('failed', 'dead')",
            [id],
            |row| row.try_into(),
        )?;
        for (destination, unlisted) in missed {
            if destinations.contains(&destination) || (everywhere && unlisted) {
                let sql = "UPDATE forward SET replayed = 1 WHERE delivery_id = ? AND destination_id = ?";
                self.run(sql, (id, destination))?;
            }
        }
        self.refresh_delivery(id)
    }
}
