//! Stores what arrives, and takes its event id in the same transaction.

use std::collections::{BTreeMap, HashMap};

use hookshelf_base::{Reason, Status, Time, Verification};
use hookshelf_core::model::{Dedupe, DeliveryId, DestinationId, Endpoint, EndpointKey};
use hookshelf_core::outbound::Trust;
use hookshelf_core::rules::admit::{self, Admission, Candidate, Decision, EventOwner};
use hookshelf_core::rules::status::{self, MakesUpFor};
use hookshelf_process::settings::Settings;
use hookshelf_signature::Event;

use super::arrival::PreparedArrival;
use super::events::{Histories, Marks, as_owner};
use crate::ops::distinct;
use crate::ops::history::counts::count_stat;
use crate::ops::workset::{Draft, Workset};
use crate::tables::{EventKey, Measure, NoticeKind, Tally};
use crate::{Result, Txn};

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
    /// Its signature leaves the body out, and has come with another body before. It is kept as refused, if there is room.
    Forged {
        id: Option<DeliveryId>,
    },
    /// The endpoint has changed or gone since the request was checked, and nothing was stored.
    Stale,
}

impl Recorded {
    pub fn id(self) -> Option<DeliveryId> {
        match self {
            Self::Stored { id, .. } | Self::Forged { id: Some(id) } => Some(id),
            _ => None,
        }
    }
}

/// What a batch of arrivals is decided on.
struct Intake {
    /// Those that are live and can be read.
    endpoints: HashMap<EndpointKey, Endpoint>,
    destinations: HashMap<EndpointKey, Vec<DestinationId>>,
    histories: Histories,
    proofs: Marks,
    /// As they stand after the arrivals so far.
    tallies: HashMap<EndpointKey, BTreeMap<Tally, i64>>,
    /// Endpoints that expect events, and got one.
    heard_from: Vec<EndpointKey>,
}

impl Txn<'_> {
    /// Gives one result for each arrival.
    pub fn record_all(
        &mut self,
        arrivals: &[&PreparedArrival],
        settings: &Settings,
    ) -> Result<Vec<Recorded>> {
        self.rows.read_ahead(&|| self.rows.lock_arrivals().and_then(|_| self.read_intake_ahead(arrivals)));
        let mut work = Workset::with_arrival_lock(self)?;
        let mut intake = self.intake(arrivals)?;
        if self.make_room_for(arrivals, &intake, settings)? {
            intake = self.intake(arrivals)?;
        }
        work.lock_deliveries(intake.histories.values().flat_map(|history| history.missed.iter().copied()))?;
        let recorded = arrivals
            .iter()
            .map(|arrival| intake.record(arrival, None, &mut work, settings, self.now))
            .collect();
        self.rows.note_events(&distinct(intake.heard_from), self.now)?;
        intake.proofs.save(self)?;
        work.write().map(|()| recorded)
    }

    /// False if there was room already for all that await recovery.
    fn make_room_for(
        &self,
        arrivals: &[&PreparedArrival],
        intake: &Intake,
        settings: &Settings,
    ) -> Result<bool> {
        let mut was_short = false;
        for endpoint in distinct(arrivals.iter().filter(|it| it.awaits_recovery).map(|it| it.endpoint)) {
            // The junk of this batch may take its share first.
            let capture_reason =
                arrivals.iter().filter(|it| it.endpoint == endpoint && it.capture_reason.is_some());
            let needed = intake.tally(endpoint, Tally::UnverifiedBytes)
                + capture_reason.map(|it| it.unverified_bytes).sum::<i64>();
            if needed > settings.max_unverified_bytes {
                let from = DeliveryId(intake.tally(endpoint, Tally::NoJunkBelow));
                self.make_room(endpoint, needed - settings.max_unverified_bytes, from)?;
                was_short = true;
            }
        }
        Ok(was_short)
    }

    /// All that [`Self::intake`] reads if every event is new.
    fn read_intake_ahead(&self, arrivals: &[&PreparedArrival]) -> Result<()> {
        let keys = distinct(arrivals.iter().map(|arrival| arrival.endpoint));
        let events: Vec<EventKey<'_>> =
            arrivals.iter().flat_map(|it| it.with_items()).filter_map(|it| it.event_key()).collect();
        self.endpoints_by_key(&keys).and(self.rows.destination_ids(&keys)).and(self.rows.tallies(&keys))?;
        self.rows.event_owners(&events).and(self.rows.remembered_events(&events)).map(drop)
    }

    fn intake(&self, arrivals: &[&PreparedArrival]) -> Result<Intake> {
        let keys = distinct(arrivals.iter().map(|arrival| arrival.endpoint));
        let mut endpoints = self.endpoints_by_key(&keys)?;
        endpoints.retain(|_, endpoint| endpoint.set_aside.is_none());
        let destinations = keys.iter().copied().zip(self.rows.destination_ids(&keys)?).collect();
        let histories = self.event_histories(
            arrivals
                .iter()
                .flat_map(|it| it.with_items())
                .filter_map(|it| Some((it.event_key()?, endpoints.get(&it.endpoint)?.settings.dedupe))),
        )?;
        let (mut proofs, used) =
            (Marks::default(), arrivals.iter().filter_map(|it| Some((it.endpoint, it.proof?))));
        proofs.load(
            **self,
            used.flat_map(|(endpoint, proof)| [(endpoint, proof.alone), (endpoint, proof.with_body)]),
        )?;
        Ok(Intake {
            endpoints,
            destinations,
            histories,
            proofs,
            tallies: keys.iter().copied().zip(self.rows.tallies(&keys)?).collect(),
            heard_from: Vec::new(),
        })
    }
}

impl Intake {
    fn tally(&self, endpoint: EndpointKey, tally: Tally) -> i64 {
        self.tallies.get(&endpoint).and_then(|own| own.get(&tally)).copied().unwrap_or(0)
    }

    fn set_first_refused(&mut self, work: &mut Workset<'_>, endpoint: EndpointKey, id: DeliveryId) {
        let old = self.tallies.entry(endpoint).or_default().insert(Tally::FirstRefused, id.0);
        *work.counts.tallies.entry((endpoint, Tally::FirstRefused)).or_default() += id.0 - old.unwrap_or(0);
    }

    fn admit(
        &self,
        arrival: &PreparedArrival,
        endpoint: &Endpoint,
        settings: &Settings,
        now: Time,
    ) -> Decision {
        let candidate = Candidate {
            arrived_at: arrival.received_at,
            dedupe: endpoint.settings.dedupe,
            destinations: self.destinations.get(&endpoint.key).map_or(&[], Vec::as_slice),
            filtered_out: &arrival.filtered_out,
        };
        let history = arrival.event_hash.and_then(|hash| self.histories.get(&(endpoint.key, hash)));
        admit::admit(&candidate, history, settings.dedupe_ttl, now)
    }

    fn record<'a>(
        &mut self,
        arrival: &'a PreparedArrival,
        split_of: Option<DeliveryId>,
        work: &mut Workset<'a>,
        settings: &Settings,
        now: Time,
    ) -> Recorded {
        let key = arrival.endpoint;
        let Some(endpoint) = self.endpoints.get(&key).filter(|it| it.revision == arrival.revision) else {
            return Recorded::Stale;
        };
        let is_forged = arrival.proof.is_some_and(|proof| self.proofs.is_forged(key, proof));
        let capture_reason =
            if is_forged { Some(Reason::VerificationFailed) } else { arrival.capture_reason };
        if endpoint.settings.expect_every_seconds.is_some() && capture_reason.is_none() {
            self.heard_from.push(key);
        }
        // Without an event id, the proof itself tells a repeat.
        let counts_proof = arrival.event_hash.is_none() && endpoint.settings.dedupe != Dedupe::Off;
        let first_use =
            arrival.proof.filter(|_| counts_proof).and_then(|proof| self.proofs.get(key, proof.with_body));
        let decision = match (capture_reason, first_use) {
            (Some(reason), _) => Decision { admission: Admission::Captured(reason), resolves: Vec::new() },
            (None, Some(first)) => {
                Decision { admission: Admission::DuplicateOf(first.id), resolves: Vec::new() }
            }
            (None, None) if arrival.items.is_empty() => self.admit(arrival, endpoint, settings, now),
            (None, None) => Decision { admission: Admission::Captured(Reason::Split), resolves: Vec::new() },
        };
        let is_split = matches!(decision.admission, Admission::Captured(Reason::Split));
        let mut duplicate_of = decision.admission.duplicate_of();
        if is_split {
            // A batch that brings nothing new counts against the room for duplicates, as a single repeat would.
            let owners = arrival
                .items
                .iter()
                .map(|item| self.admit(item, endpoint, settings, now).admission.duplicate_of());
            duplicate_of = owners.collect::<Option<Vec<_>>>().and_then(|owners| owners.first().copied());
        }
        let is_new_event = capture_reason.is_none() && duplicate_of.is_none();
        let mut draft = arrival.draft(endpoint, is_new_event, split_of);
        let is_refusing = self.tally(key, Tally::FirstRefused) != 0;
        if is_refusing && capture_reason.is_none() && !arrival.is_sample {
            self.set_first_refused(work, key, DeliveryId(0));
        }
        if !is_new_event && arrival.unverified_bytes > 0 {
            let used = self.tallies.entry(key).or_default().entry(Tally::UnverifiedBytes).or_default();
            if *used + arrival.unverified_bytes > settings.max_unverified_bytes {
                *work.counts.tallies.entry((key, Tally::Dropped)).or_default() += 1;
                if capture_reason.is_some_and(Reason::is_refusal) {
                    count_stat(&mut work.counts, key, now, Measure::Outcome(Tally::Refused), 1);
                }
                work.notify(key, NoticeKind::Dropped, None);
                return if is_forged {
                    Recorded::Forged { id: None }
                } else {
                    Recorded::Dropped { duplicate_of }
                };
            }
            *used += arrival.unverified_bytes;
        }
        if is_forged {
            draft.trust =
                Trust { verification: Verification::SignatureMismatch, provider: None, signing: None };
            draft.event = Event::default();
        }
        let (owner, status) = add_admitted(work, draft, decision, arrival.received_at, &mut self.histories);
        if is_forged {
            return Recorded::Forged { id: Some(owner.id) };
        }
        if arrival.awaits_recovery && !is_refusing {
            self.set_first_refused(work, key, owner.id);
        }
        for hash in arrival
            .proof
            .iter()
            .flat_map(|proof| [proof.alone, proof.with_body])
            .filter(|_| first_use.is_none())
        {
            self.proofs.add(key, hash, owner);
        }
        for item in arrival.items.iter().filter(|_| is_split) {
            self.record(item, Some(owner.id), work, settings, now);
        }
        Recorded::Stored { id: owner.id, status }
    }
}

/// Adds a delivery as it was admitted, so that the rest of its batch finds its event id taken.
pub(crate) fn add_admitted<'a>(
    work: &mut Workset<'a>,
    draft: Draft<'a>,
    Decision { admission, resolves }: Decision,
    first_received_at: Time,
    histories: &mut Histories,
) -> (EventOwner, Status) {
    let to = if let Admission::Forwarded(to) = &admission { &to[..] } else { &[] };
    for earlier in resolves {
        work.delivery(earlier)
            .into_iter()
            .for_each(|earlier| status::mark_replayed(earlier, MakesUpFor::Everywhere(to)));
    }
    let mut history = draft.owns_event.map(|hash| histories.entry((draft.endpoint, hash)).or_default());
    if let Some(history) = &mut history {
        history.add_served(to.iter().copied());
    }
    let row = work.add_delivery(draft, admission);
    let owner = as_owner(row, first_received_at);
    history.into_iter().for_each(|history| history.add_owner(owner));
    (owner, row.status)
}
