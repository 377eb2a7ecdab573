//! Stores what arrives, and takes its event id in the same transaction.

use std::collections::HashMap;

use super::counts::count_stat;
use super::distinct;
use super::events::{Histories, as_owner};
use super::workset::{Draft, DraftSource, Workset};
use crate::model::{
    DeliveryId, DestinationId, Endpoint, EndpointKey, Payload, Reason, Status, Time, Verification,
};
use crate::outbound::Trust;
use crate::rules::admit::{self, Admission, Candidate, Decision, EventHash};
use crate::rules::status::{self, MakesUpFor};
use crate::settings::Settings;
use crate::signature::Event;
use crate::store::backend::{EventKey, Measure, NoticeKind, StoredRequest, Tally};
use crate::store::{DatabaseKind, Result, Txn};

/// A request, and what was found on checking it against one revision of its endpoint.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub endpoint: EndpointKey,
    pub revision: i64,
    pub received_at: Time,
    pub payload: Payload,
    pub verification: Verification,
    pub event: Event,
    /// The reason why the request is only stored and never forwarded, such as a failed signature or a handshake.
    pub kept_back: Option<Reason>,
    /// From [`Route::filtered_out`](crate::model::Route::filtered_out).
    pub filtered_out: Vec<DestinationId>,
}

/// An arrival with all the work done on it that needs no lock, such as compressing its body.
#[derive(Debug)]
pub struct PreparedArrival {
    endpoint: EndpointKey,
    revision: i64,
    received_at: Time,
    request: StoredRequest,
    size: i64,
    unverified_bytes: i64,
    verification: Verification,
    event: Event,
    /// Set if it has an event id, and may be forwarded.
    event_hash: Option<EventHash>,
    kept_back: Option<Reason>,
    filtered_out: Vec<DestinationId>,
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

impl PreparedArrival {
    pub fn new(arrival: Arrival) -> Self {
        let Arrival {
            endpoint,
            revision,
            received_at,
            payload,
            verification,
            event,
            kept_back,
            filtered_out,
        } = arrival;
        let (size, unverified_bytes) = (payload.body.len() as i64, admit::unverified_bytes(&payload));
        let event_hash =
            event.id.as_ref().filter(|_| kept_back.is_none()).map(|id| EventHash::new(id, &payload.target));
        let request = StoredRequest::compress(payload);
        Self {
            endpoint,
            revision,
            received_at,
            request,
            size,
            unverified_bytes,
            verification,
            event,
            event_hash,
            kept_back,
            filtered_out,
        }
    }

    /// About how much it takes to write.
    pub fn stored_bytes(&self) -> usize {
        self.request.headers.byte_len() + self.request.body.len()
    }

    fn event_key(&self) -> Option<EventKey<'_>> {
        Some(EventKey { endpoint: self.endpoint, id: self.event.id.as_deref()?, hash: self.event_hash? })
    }

    fn draft(&self, endpoint: &Endpoint, is_new_event: bool) -> Draft<'_> {
        let provider = endpoint.settings.provider.filter(|_| self.verification == Verification::Valid);
        let unverified_bytes = if is_new_event { 0 } else { self.unverified_bytes };
        Draft {
            endpoint: self.endpoint,
            source: DraftSource::Arrival {
                request: &self.request,
                received_at: self.received_at,
                unverified_bytes,
            },
            size: self.size,
            trust: Trust {
                verification: self.verification,
                provider: provider.map(|it| it.id.into()),
                signing: None,
            },
            event: self.event.clone(),
            owns_event: self.event_hash.filter(|_| is_new_event),
        }
    }
}

/// What a batch of arrivals is decided on.
struct Intake {
    /// Those that are live and can be read.
    endpoints: HashMap<EndpointKey, Endpoint>,
    destinations: HashMap<EndpointKey, Vec<DestinationId>>,
    histories: Histories,
    /// What each endpoint has used of its room for requests that are not new events.
    unverified_bytes: HashMap<EndpointKey, i64>,
    /// Endpoints that expect events, and got one.
    heard_from: Vec<EndpointKey>,
}

impl Txn<'_> {
    /// [`Self::record_all`] is quicker, and keeps compression out of the transaction.
    pub fn record(&mut self, arrival: &Arrival, settings: &Settings) -> Result<Recorded> {
        let recorded = self.record_all(&[&PreparedArrival::new(arrival.clone())], settings)?[0];
        if recorded == Recorded::Stale {
            // `Stale` tells the caller to check the request again. If the settings cannot be read, that would never
            // succeed, so return the error.
            self.usable_route(arrival.endpoint)?;
        }
        Ok(recorded)
    }

    /// Gives one result for each arrival.
    pub fn record_all(
        &mut self,
        arrivals: &[&PreparedArrival],
        settings: &Settings,
    ) -> Result<Vec<Recorded>> {
        self.rows.read_ahead(&|| self.rows.lock_arrivals().and_then(|_| self.read_intake_ahead(arrivals)));
        let mut work = Workset::with_arrival_lock(self)?;
        let mut intake = self.intake(arrivals)?;
        let owners = intake.histories.values().filter_map(|history| history.owner);
        work.lock_deliveries(owners.filter(|owner| owner.is_missed).map(|owner| owner.id))?;
        let recorded =
            arrivals.iter().map(|arrival| intake.record(arrival, &mut work, settings, self.now)).collect();
        self.rows.note_events(&distinct(intake.heard_from), self.now)?;
        work.write().map(|()| recorded)
    }

    /// All that [`Self::intake`] reads if every event is new.
    fn read_intake_ahead(&self, arrivals: &[&PreparedArrival]) -> Result<()> {
        let keys = distinct(arrivals.iter().map(|arrival| arrival.endpoint));
        let events: Vec<EventKey<'_>> = arrivals.iter().filter_map(|arrival| arrival.event_key()).collect();
        self.endpoints_by_key(&keys).and(self.rows.destination_ids(&keys)).and(self.rows.tallies(&keys))?;
        self.rows.event_owners(&events).and(self.rows.remembered_events(&events)).map(drop)
    }

    /// Whether calling [`Self::record_all`] again costs no round trip, so that a batch may as well take in
    /// what arrives while it is written.
    pub fn is_local(&self) -> bool {
        self.rows.kind() == DatabaseKind::Sqlite
    }

    fn intake(&self, arrivals: &[&PreparedArrival]) -> Result<Intake> {
        let keys = distinct(arrivals.iter().map(|arrival| arrival.endpoint));
        let mut endpoints = self.endpoints_by_key(&keys)?;
        endpoints.retain(|_, endpoint| endpoint.set_aside.is_none());
        let destinations = keys.iter().copied().zip(self.rows.destination_ids(&keys)?).collect();
        let histories = self.event_histories(
            arrivals
                .iter()
                .filter_map(|it| Some((it.event_key()?, endpoints.get(&it.endpoint)?.settings.dedupe))),
        )?;
        let used = self
            .rows
            .tallies(&keys)?
            .into_iter()
            .map(|tallies| tallies.get(&Tally::UnverifiedBytes).copied().unwrap_or(0));
        Ok(Intake {
            endpoints,
            destinations,
            histories,
            unverified_bytes: keys.iter().copied().zip(used).collect(),
            heard_from: Vec::new(),
        })
    }
}

impl Intake {
    fn record<'a>(
        &mut self,
        arrival: &'a PreparedArrival,
        work: &mut Workset<'a>,
        settings: &Settings,
        now: Time,
    ) -> Recorded {
        let key = arrival.endpoint;
        let Some(endpoint) = self.endpoints.get(&key).filter(|it| it.revision == arrival.revision) else {
            return Recorded::Stale;
        };
        if endpoint.settings.expect_every_seconds.is_some() && arrival.kept_back.is_none() {
            self.heard_from.push(key);
        }
        let decision = match arrival.kept_back {
            Some(reason) => Decision { admission: Admission::Captured(reason), resolves: None },
            None => {
                let candidate = Candidate {
                    arrived_at: arrival.received_at,
                    dedupe: endpoint.settings.dedupe,
                    destinations: self.destinations.get(&key).map_or(&[], Vec::as_slice),
                    filtered_out: &arrival.filtered_out,
                };
                let history = arrival.event_hash.and_then(|hash| self.histories.get(&(key, hash)));
                admit::admit(&candidate, history, settings.dedupe_ttl, now)
            }
        };
        let duplicate_of =
            if let Admission::DuplicateOf(owner) = decision.admission { Some(owner) } else { None };
        let is_new_event = arrival.kept_back.is_none() && duplicate_of.is_none();
        if !is_new_event {
            let used = self.unverified_bytes.entry(key).or_default();
            if *used + arrival.unverified_bytes > settings.max_unverified_bytes {
                *work.counts.tallies.entry((key, Tally::Dropped)).or_default() += 1;
                if arrival.kept_back.is_some_and(Reason::is_refusal) {
                    count_stat(&mut work.counts, key, now, Measure::Outcome(Tally::Refused), 1);
                }
                work.notify(key, NoticeKind::Dropped, None);
                return Recorded::Dropped { duplicate_of };
            }
            *used += arrival.unverified_bytes;
        }
        let draft = arrival.draft(endpoint, is_new_event);
        let (id, status) = add_admitted(work, draft, decision, arrival.received_at, &mut self.histories);
        Recorded::Stored { id, status }
    }
}

/// Adds a delivery as it was admitted, so that the rest of its batch finds its event id taken.
pub(super) fn add_admitted<'a>(
    work: &mut Workset<'a>,
    draft: Draft<'a>,
    Decision { admission, resolves }: Decision,
    first_received_at: Time,
    histories: &mut Histories,
) -> (DeliveryId, Status) {
    if let (Some(earlier), Admission::Forwarded(to)) = (resolves.and_then(|id| work.delivery(id)), &admission)
    {
        status::mark_replayed(earlier, MakesUpFor::Everywhere(to));
    }
    let event = draft.owns_event;
    let row = work.add_delivery(draft, admission);
    if let Some(hash) = event {
        histories.entry((row.endpoint, hash)).or_default().add_owner(as_owner(row, first_received_at));
    }
    (row.id, row.status)
}
