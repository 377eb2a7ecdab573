//! Loads what is known of events, and keeps it when their deliveries are deleted.

use std::collections::HashMap;

use super::distinct;
use crate::model::{Dedupe, DeliveryId, EndpointKey, Status, Time};
use crate::rules::admit::{EventHash, EventHistory, EventOwner};
use crate::rules::rows::{DeliveryRow, DeliveryState};
use crate::store::backend::{EventKey, RememberedEvent};
use crate::store::{Reader, Result, Txn};

pub(super) type Histories = HashMap<(EndpointKey, EventHash), EventHistory>;

pub(super) fn as_owner(row: &DeliveryRow, first_received_at: Time) -> EventOwner {
    EventOwner {
        id: row.id,
        first_received_at,
        received_at: row.received_at,
        is_missed: row.status.is_missed(),
    }
}

impl Reader<'_> {
    /// Loads the history of each event, given with its endpoint's `dedupe` setting. An event has no entry in the
    /// result if it is new, or if `dedupe` is off.
    pub(super) fn event_histories<'k>(
        &self,
        events: impl Iterator<Item = (EventKey<'k>, Dedupe)>,
    ) -> Result<Histories> {
        let (keys, dedupes): (Vec<EventKey<'_>>, Vec<Dedupe>) =
            events.filter(|(_, dedupe)| *dedupe != Dedupe::Off).unzip();
        let owner_ids = self.rows.event_owners(&keys)?;
        let rows = self.rows.deliveries(&distinct(owner_ids.iter().flatten().copied()))?;
        let owners: HashMap<DeliveryId, EventOwner> = rows
            .iter()
            .zip(self.first_received_times(&rows)?)
            .map(|(row, first)| (row.id, as_owner(row, first)))
            .collect();

        let (mut histories, mut needing_served) = (Histories::new(), Vec::new());
        for (place, mut history) in self.rows.remembered_events(&keys)?.into_iter().enumerate() {
            if let Some(owner) = owner_ids[place].and_then(|id| owners.get(&id)) {
                history.add_owner(*owner);
            }
            if history.needs_served(dedupes[place]) {
                needing_served.push(keys[place]);
            }
            if history.owner.is_some() {
                histories.insert((keys[place].endpoint, keys[place].hash), history);
            }
        }
        for (key, ids) in needing_served.iter().zip(self.rows.event_deliveries(&needing_served)?) {
            let history = histories.entry((key.endpoint, key.hash)).or_default();
            for delivery in self.states(&ids)? {
                history.add_served(&delivery, &[Status::Delivered, Status::Pending]);
            }
        }
        Ok(histories)
    }
}

impl Txn<'_> {
    /// Keeps what these deliveries say of their events, or the provider's next retry would be forwarded as new.
    pub(super) fn remember_events(&self, removed: &[DeliveryState]) -> Result<()> {
        let tells_something =
            |it: &&DeliveryState| it.row.event.id.is_some() && (it.row.owns_event || !it.forwards.is_empty());
        let deliveries: Vec<&DeliveryState> = removed.iter().filter(tells_something).collect();
        let rows: Vec<DeliveryRow> = deliveries.iter().map(|delivery| delivery.row.clone()).collect();
        let infos = self.rows.request_infos(&rows.iter().map(|row| row.payload).collect::<Vec<_>>())?;
        let first_times = self.first_received_times(&rows)?;
        let (places, keys): (Vec<usize>, Vec<EventKey<'_>>) = (0..rows.len())
            .filter_map(|place| {
                let (id, info) = (rows[place].event.id.as_deref()?, infos[place].as_ref()?);
                Some((
                    place,
                    EventKey { endpoint: rows[place].endpoint, id, hash: EventHash::new(id, &info.target) },
                ))
            })
            .unzip();

        let mut events: HashMap<EventKey<'_>, RememberedEvent> = HashMap::new();
        for ((place, key), history) in places.into_iter().zip(&keys).zip(self.rows.remembered_events(&keys)?)
        {
            let (row, EventKey { endpoint, hash, .. }) = (&rows[place], *key);
            let event = events.entry(*key).or_insert(RememberedEvent {
                endpoint,
                hash,
                history,
                received_at: row.received_at,
            });
            event.received_at = event.received_at.max(row.received_at);
            event.history.add_served(deliveries[place], &[Status::Delivered]);
            if row.owns_event {
                event.history.add_owner(as_owner(row, first_times[place]));
            }
        }
        self.rows.remember_events(&events.into_values().collect::<Vec<_>>())
    }
}
