//! Loads what is known of events, and keeps it when their deliveries are deleted.

use std::collections::{HashMap, HashSet};

use hookshelf_base::Time;
use hookshelf_core::model::{Dedupe, DeliveryId, DestinationId, EndpointKey, Target};
use hookshelf_core::rules::admit::{EventHash, EventHistory, EventOwner, SingleUseProof};
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState};

use crate::ops::distinct;
use crate::tables::{EventKey, RememberedEvent};
use crate::{Reader, Result, Txn};

pub(crate) type Histories = HashMap<(EndpointKey, EventHash), EventHistory>;

pub(crate) fn as_owner(row: &DeliveryRow, first_received_at: Time) -> EventOwner {
    EventOwner { id: row.id, first_received_at, received_at: row.received_at, is_open: true }
}

/// Hashes that are remembered as event ids are, though no delivery owns them: proofs that were used, and requests
/// without an id that were recovered.
#[derive(Clone, Default)]
pub(crate) struct Marks {
    known: HashMap<(EndpointKey, EventHash), EventOwner>,
    new: HashSet<(EndpointKey, EventHash)>,
}

impl Marks {
    pub(crate) fn get(&self, endpoint: EndpointKey, hash: EventHash) -> Option<EventOwner> {
        self.known.get(&(endpoint, hash)).copied()
    }

    pub(crate) fn add(&mut self, endpoint: EndpointKey, hash: EventHash, owner: EventOwner) {
        self.known.insert((endpoint, hash), owner);
        self.new.insert((endpoint, hash));
    }

    /// Whether the proof has come with another body before.
    pub(crate) fn is_forged(&self, endpoint: EndpointKey, proof: SingleUseProof) -> bool {
        self.get(endpoint, proof.alone).is_some() && self.get(endpoint, proof.with_body).is_none()
    }

    /// Loads those that are stored, besides what it knows.
    pub(crate) fn load(
        &mut self,
        reader: Reader<'_>,
        hashes: impl Iterator<Item = (EndpointKey, EventHash)>,
    ) -> Result<()> {
        let unknown = hashes.filter(|key| !self.known.contains_key(key));
        let keys: Vec<EventKey<'_>> =
            unknown.map(|(endpoint, hash)| EventKey { endpoint, id: "", hash }).collect();
        if !keys.is_empty() {
            let found = keys.iter().zip(reader.rows.remembered_events(&keys)?);
            self.known
                .extend(found.filter_map(|(key, history)| Some(((key.endpoint, key.hash), history.owner?))));
        }
        Ok(())
    }

    pub(crate) fn save(self, txn: &Txn<'_>) -> Result<()> {
        let remembered = |key: &(EndpointKey, EventHash)| {
            let history = EventHistory { owner: self.known.get(key).copied(), ..EventHistory::default() };
            RememberedEvent { endpoint: key.0, hash: key.1, history, received_at: txn.now }
        };
        if self.new.is_empty() {
            Ok(())
        } else {
            txn.rows.remember_events(&self.new.iter().map(remembered).collect::<Vec<_>>())
        }
    }
}

impl Reader<'_> {
    /// Loads the history of each event, given with its endpoint's `dedupe` setting. An event has no entry in the
    /// result if it is new, or if `dedupe` is off.
    pub(crate) fn event_histories<'k>(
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
        for (index, mut history) in self.rows.remembered_events(&keys)?.into_iter().enumerate() {
            if let Some(owner) = owner_ids[index].and_then(|id| owners.get(&id)) {
                history.add_owner(*owner);
            }
            if history.needs_served(dedupes[index]) {
                needing_served.push(keys[index]);
            }
            if history.owner.is_some() {
                histories.insert((keys[index].endpoint, keys[index].hash), history);
            }
        }
        let ids = self.rows.event_deliveries(&needing_served)?;
        let deliveries = self.states(&distinct(ids.concat()))?;
        for (key, ids) in needing_served.iter().zip(ids) {
            let history = histories.entry((key.endpoint, key.hash)).or_default();
            let own = ids.iter().filter_map(|id| deliveries.binary_search_by_key(id, |it| it.row.id).ok());
            own.for_each(|index| history.add_delivery(&deliveries[index]));
        }
        Ok(histories)
    }

    /// The deliveries that have this one's event id, or that it is a duplicate of.
    pub(crate) fn of_same_event(&self, row: &DeliveryRow) -> Result<Vec<DeliveryId>> {
        let target: Option<Target> =
            self.rows.request_infos(&[row.payload])?.pop().flatten().map(|info| info.target);
        let mut ids = Vec::from_iter(row.duplicate_of);
        if let Some((id, target)) = row.event.id.as_deref().zip(target) {
            let key = EventKey { endpoint: row.endpoint, id, hash: EventHash::new(id, &target) };
            ids.extend(self.rows.event_deliveries(&[key])?.concat());
        }
        Ok(ids)
    }

    /// The newest delivery of this one's event that went to the destination.
    pub fn earlier_forward(&self, id: DeliveryId, to: DestinationId) -> Result<Option<DeliveryId>> {
        let Some(row) = self.rows.deliveries(&[id])?.pop() else { return Ok(None) };
        let forwards = self.rows.forwards(&self.of_same_event(&row)?)?.concat();
        Ok(forwards.iter().filter(|it| it.key.destination == to).map(|it| it.key.delivery).max())
    }
}

impl Txn<'_> {
    /// Keeps what these deliveries say of their events, or the provider's next retry would be forwarded as new.
    pub(crate) fn remember_events(&self, removed: &[DeliveryState], is_erased: bool) -> Result<()> {
        let tells_something =
            |it: &&DeliveryState| it.row.event.id.is_some() && (it.row.owns_event || !it.forwards.is_empty());
        let deliveries: Vec<&DeliveryState> = removed.iter().filter(tells_something).collect();
        let rows: Vec<DeliveryRow> = deliveries.iter().map(|delivery| delivery.row.clone()).collect();
        let infos = self.rows.request_infos(&rows.iter().map(|row| row.payload).collect::<Vec<_>>())?;
        let first_times = self.first_received_times(&rows)?;
        let (indexes, keys): (Vec<usize>, Vec<EventKey<'_>>) = (0..rows.len())
            .filter_map(|index| {
                let (id, info) = (rows[index].event.id.as_deref()?, infos[index].as_ref()?);
                Some((
                    index,
                    EventKey { endpoint: rows[index].endpoint, id, hash: EventHash::new(id, &info.target) },
                ))
            })
            .unzip();

        let mut events: HashMap<EventKey<'_>, RememberedEvent> = HashMap::new();
        for ((index, key), history) in indexes.into_iter().zip(&keys).zip(self.rows.remembered_events(&keys)?)
        {
            let (row, EventKey { endpoint, hash, .. }) = (&rows[index], *key);
            let event = events.entry(*key).or_insert(RememberedEvent {
                endpoint,
                hash,
                history,
                received_at: row.received_at,
            });
            event.received_at = event.received_at.max(row.received_at);
            let accepted = deliveries[index].forwards.iter().filter(|it| it.is_served());
            event.history.add_served(accepted.map(|forward| forward.key.destination));
            if row.owns_event {
                event
                    .history
                    .add_owner(EventOwner { is_open: !is_erased, ..as_owner(row, first_times[index]) });
            }
        }
        self.rows.remember_events(&events.into_values().collect::<Vec<_>>())
    }
}
