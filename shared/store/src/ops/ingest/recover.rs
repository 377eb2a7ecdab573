//! Releases refused deliveries that verify after all. They are checked between a read and a write,
//! so no lock is held while bodies are hashed.

use std::time::Duration;

use hookshelf_base::{Reason, Signing, Time, Verification};
use hookshelf_core::model::{Dedupe, DeliveryId, DestinationId, EndpointKey, Filters, Item, Payload, Route};
use hookshelf_core::outbound::Trust;
use hookshelf_core::rules::admit::{
    self, Admission, Candidate, Decision, EventHash, EventOwner, SingleUseProof,
};
use hookshelf_core::rules::select::{Filter, Subset};
use hookshelf_process::settings::Settings;
use hookshelf_signature::Event;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::events::{Histories, Marks};
use super::record::add_admitted;
use crate::ops::history::sweep::{Batch, Sweep};
use crate::ops::workset::{Draft, DraftSource, Workset};
use crate::tables::{EventKey, StoredRequest};
use crate::{Reader, Result, StoreError, Txn};

pub struct Refused {
    pub id: DeliveryId,
    pub received_at: Time,
    pub payload: Payload,
}

/// A refused delivery that verifies now.
pub struct Passed {
    refused: Refused,
    event: Event,
    is_handshake: bool,
    filtered_out: Vec<DestinationId>,
    /// Set if it has no event id. The provider's retries then differ only in their headers.
    request_hash: Option<EventHash>,
    proof: Option<SingleUseProof>,
    /// If it is a batch that is split: each item, with its request as it is stored.
    items: Vec<(Passed, StoredRequest)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recovered {
    pub checked: u64,
    /// Those that became a new, verified delivery. Here and in `duplicates`, each item of a split batch counts.
    pub released: u64,
    /// Those that verify, and whose event has arrived by another way.
    pub duplicates: u64,
    /// Those that verify, and only tested the URL.
    pub handshakes: u64,
    pub still_failing: u64,
    /// Those among the released whose signed time an app would find too old.
    pub stale_signatures: u64,
}

/// One call's progress through an endpoint's refused deliveries.
pub struct Recovery {
    sweep: Sweep,
    signing: Option<Signing>,
    dedupe_ttl: Duration,
    may_pass: fn(Reason) -> bool,
    /// The events that a dry run would have released.
    previewed: Histories,
    /// The same for requests without an event id, and for proofs.
    previewed_marks: Marks,
    pub counts: Recovered,
}

impl Passed {
    /// It reads and hashes the body.
    pub fn new(
        refused: Refused,
        event: Event,
        is_handshake: bool,
        single_use_proof: Option<Vec<u8>>,
        route: &Route,
        filters: &Filters,
    ) -> Self {
        let Refused { id, received_at, ref payload } = refused;
        let item = |Item { payload, event, filtered_out }: Item| {
            let (request, refused) =
                (StoredRequest::compress(payload.clone()), Refused { id, received_at, payload });
            (
                Self {
                    refused,
                    event,
                    is_handshake,
                    filtered_out,
                    request_hash: None,
                    proof: None,
                    items: Vec::new(),
                },
                request,
            )
        };
        let items = if is_handshake {
            Vec::new()
        } else {
            route.split(payload, &event, received_at, filters).unwrap_or_default()
        };
        Self {
            items: items.into_iter().map(item).collect(),
            filtered_out: filters.filtered_out(event.kind.as_deref(), payload),
            request_hash: event.id.is_none().then(|| EventHash::of_request(payload)),
            proof: single_use_proof.map(|signed| SingleUseProof::new(&signed, &payload.body)),
            refused,
            event,
            is_handshake,
        }
    }

    fn marks(&self) -> impl Iterator<Item = EventHash> {
        self.proof.into_iter().flat_map(|proof| [proof.alone, proof.with_body]).chain(self.request_hash)
    }

    /// Itself, and then its items.
    fn with_items(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.items.iter().map(|(item, _)| item))
    }

    /// A batch that is split leaves the ids to its items.
    fn event_key(&self, endpoint: EndpointKey) -> Option<EventKey<'_>> {
        let id = self.event.id.as_deref().filter(|_| self.items.is_empty())?;
        Some(EventKey { endpoint, id, hash: EventHash::new(id, &self.refused.payload.target) })
    }
}

impl Recovery {
    /// It takes only the refused deliveries that `filter` matches.
    pub fn start(
        reader: Reader<'_>,
        endpoint: EndpointKey,
        filter: Filter,
        signing: Option<Signing>,
    ) -> Result<Self> {
        let filter = Filter { refused: filter.refused.or(Some(true)), ..filter };
        let (sweep, dedupe_ttl) = (Sweep::start(reader, endpoint, filter)?, Settings::default().dedupe_ttl);
        Ok(Self {
            sweep,
            signing,
            dedupe_ttl,
            may_pass: Reason::is_recoverable,
            previewed: Histories::new(),
            previewed_marks: Marks::default(),
            counts: Recovered::default(),
        })
    }

    /// In place of the default of `HOOKSHELF_DEDUPE_TTL_SECONDS`.
    pub fn with_dedupe_ttl(self, dedupe_ttl: Duration) -> Self {
        Self { dedupe_ttl, ..self }
    }

    /// Limits the recovery to requests that were refused for their address. Use it for an endpoint with no provider,
    /// since removing the provider must not release requests whose signature failed.
    pub fn of_denied_addresses(self) -> Self {
        Self { may_pass: |reason| reason == Reason::AddressDenied, ..self }
    }

    /// The next batch, oldest first; empty at the end.
    pub fn batch(&self, reader: Reader<'_>) -> Result<Vec<Refused>> {
        let (mut sweep, mut batch) = (self.sweep.clone(), Vec::new());
        while batch.is_empty() && !sweep.is_done() {
            let Batch { deliveries, next, .. } = sweep.batch(reader, &[Subset::Refused])?;
            for row in reader.live(deliveries.into_iter().map(|delivery| delivery.row).collect())? {
                if row.reason.is_some_and(self.may_pass) && row.is_refused {
                    match reader.payload_of(&row) {
                        Err(StoreError::Damaged) => {}
                        payload => batch.push(Refused {
                            id: row.id,
                            received_at: row.received_at,
                            payload: payload?,
                        }),
                    }
                }
            }
            sweep.move_to(next);
        }
        Ok(batch)
    }

    /// Moves past a batch that ended with `last`.
    pub fn advance(&mut self, last: DeliveryId, still_failing: usize) {
        self.sweep.move_to(last.next());
        self.counts.checked += still_failing as u64;
        self.counts.still_failing += still_failing as u64;
    }

    /// Counts what [`Self::release`] would do, for a dry run.
    pub fn count_dry_run(
        &mut self,
        reader: Reader<'_>,
        route: &Route,
        passed: &[Passed],
        now: Time,
    ) -> Result<()> {
        let (mut histories, endpoint) = (self.histories(reader, route, passed)?, route.endpoint.key);
        let mut marks = std::mem::take(&mut self.previewed_marks);
        marks.load(reader, passed.iter().flat_map(Passed::marks).map(|hash| (endpoint, hash)))?;
        for one in passed {
            if self.is_forged(endpoint, one, &marks) {
                continue;
            }
            self.counts.checked += 1;
            for (index, part) in one.with_items().enumerate() {
                let event = part.event_key(endpoint).map(|key| (key.endpoint, key.hash));
                histories.extend(event.and_then(|event| Some((event, self.previewed.get(&event)?.clone()))));
                match self.decide(route, part, &histories, &marks, now) {
                    None if index == 0 => break,
                    None => continue,
                    Some(_) => {}
                }
                let (id, first_received_at) = (one.refused.id, one.refused.received_at);
                let owner = EventOwner { id, first_received_at, received_at: now, is_open: false };
                event.into_iter().for_each(|event| self.previewed.entry(event).or_default().add_owner(owner));
                part.marks().for_each(|hash| marks.add(endpoint, hash, owner));
            }
        }
        self.previewed_marks = marks;
        Ok(())
    }

    /// False, with nothing done, if the endpoint has changed since these were checked against it.
    pub fn release(&mut self, txn: &mut Txn<'_>, checked: &Route, passed: &[Passed]) -> Result<bool> {
        let mut work = Workset::with_arrival_lock(txn)?;
        if !txn.is_current(&checked.endpoint)? {
            return Ok(false);
        }
        let mut histories = self.histories(**txn, checked, passed)?;
        let (mut marks, endpoint) = (Marks::default(), checked.endpoint.key);
        marks.load(**txn, passed.iter().flat_map(Passed::marks).map(|hash| (endpoint, hash)))?;
        let missed = histories.values().flat_map(|history| history.missed.iter().copied());
        work.lock_deliveries(passed.iter().map(|one| one.refused.id).chain(missed))?;
        for one in passed {
            // Another call may have been first.
            let Some(original) = work.delivery(one.refused.id).filter(|it| it.row.is_refused) else {
                continue;
            };
            if self.is_forged(endpoint, one, &marks) {
                continue;
            }
            (original.row.is_refused, original.row.unverified_bytes, original.row.finished_at) =
                (false, 0, Some(txn.now));
            let draft = Draft {
                event: one.event.clone(),
                owns_event: one.event_key(checked.endpoint.key).map(|key| key.hash),
                ..Draft::copy_of(&original.row, self.trust(checked), None)
            };
            self.counts.checked += 1;
            let Some(decision) = self.decide(checked, one, &histories, &marks, txn.now) else { continue };
            let received_at = one.refused.received_at;
            let (owner, _) = add_admitted(&mut work, draft, decision, received_at, &mut histories);
            one.marks().for_each(|hash| marks.add(endpoint, hash, owner));
            for (item, request) in &one.items {
                let Some(decision) = self.decide(checked, item, &histories, &marks, txn.now) else {
                    continue;
                };
                let draft = Draft {
                    endpoint,
                    source: DraftSource::Arrival {
                        request,
                        received_at: txn.now,
                        unverified_bytes: 0,
                        split_of: Some(owner.id),
                    },
                    size: item.refused.payload.body.len() as i64,
                    trust: self.trust(checked),
                    event: item.event.clone(),
                    owns_event: item.event_key(endpoint).map(|key| key.hash),
                };
                add_admitted(&mut work, draft, decision, received_at, &mut histories);
            }
        }
        marks.save(txn)?;
        work.write().map(|()| true)
    }

    /// Counts it as still failing if its proof has come with another body.
    fn is_forged(&mut self, endpoint: EndpointKey, passed: &Passed, marks: &Marks) -> bool {
        let is_forged = passed.proof.is_some_and(|proof| marks.is_forged(endpoint, proof));
        self.counts.checked += u64::from(is_forged);
        self.counts.still_failing += u64::from(is_forged);
        is_forged
    }

    fn histories(&self, reader: Reader<'_>, route: &Route, passed: &[Passed]) -> Result<Histories> {
        if let Some(reason) = route.set_aside() {
            return Err(StoreError::SetAside(reason.into()));
        }
        let events =
            passed.iter().flat_map(Passed::with_items).filter_map(|one| one.event_key(route.endpoint.key));
        reader.event_histories(events.map(|event| (event, route.endpoint.settings.dedupe)))
    }

    fn trust(&self, route: &Route) -> Trust {
        let provider: Option<String> = route.endpoint.settings.provider.map(|provider| provider.id.into());
        let verification = if provider.is_some() { Verification::Valid } else { Verification::Skipped };
        Trust { verification, provider, signing: self.signing }
    }

    /// Admits a request that now verifies, by the same rule as ingest, and adds it to `counts`. Returns `None` for a
    /// handshake or a duplicate, which gets no new delivery.
    fn decide(
        &mut self,
        route: &Route,
        passed: &Passed,
        histories: &Histories,
        marks: &Marks,
        now: Time,
    ) -> Option<Decision> {
        if passed.is_handshake {
            self.counts.handshakes += 1;
            return None;
        }
        let Route { endpoint, destinations } = route;
        // One that arrived after its like was recovered belongs to another incident, and may be a new event.
        let recovered = passed.request_hash.and_then(|hash| marks.get(endpoint.key, hash));
        if endpoint.settings.dedupe != Dedupe::Off
            && recovered.is_some_and(|it| passed.refused.received_at <= it.received_at)
        {
            self.counts.duplicates += 1;
            return None;
        }
        if !passed.items.is_empty() {
            return Some(Decision { admission: Admission::Captured(Reason::Split), resolves: Vec::new() });
        }
        let candidate = Candidate {
            arrived_at: passed.refused.received_at,
            dedupe: endpoint.settings.dedupe,
            destinations: &route.destination_ids(),
            filtered_out: &passed.filtered_out,
        };
        let history = passed.event_key(endpoint.key).and_then(|key| histories.get(&(key.endpoint, key.hash)));
        let decision = admit::admit(&candidate, history, self.dedupe_ttl, now);
        let recipients: &[DestinationId] = match &decision.admission {
            Admission::DuplicateOf(_) => {
                self.counts.duplicates += 1;
                return None;
            }
            Admission::Captured(_) => &[],
            Admission::Forwarded(to) => to,
        };
        let chosen = destinations.iter().filter(|it| recipients.contains(&it.id)).map(|it| &it.settings);
        let (trust, Refused { payload, received_at, .. }) = (self.trust(route), &passed.refused);
        let goes_stale = trust.goes_stale(
            trust.age(payload, &endpoint.settings, *received_at, now),
            &endpoint.settings,
            chosen,
        );
        self.counts.released += 1;
        self.counts.stale_signatures += u64::from(goes_stale);
        Some(decision)
    }
}
