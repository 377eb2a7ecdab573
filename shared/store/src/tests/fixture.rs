use std::time::Duration;

pub(crate) use hookshelf_base::*;
pub(crate) use hookshelf_core::model::*;
pub(crate) use hookshelf_core::outbound::Claim;
pub(crate) use hookshelf_core::rules::rows::DeliveryState;
use hookshelf_core::rules::select::Subset;
pub(crate) use hookshelf_core::rules::select::{Filter, Selection};
pub(crate) use hookshelf_core::rules::slots::Slots;
use hookshelf_signature::Event;

use crate::postgres::tests::Schema;
use crate::tables::Order;
pub(crate) use crate::*;

pub(crate) const LEASE: Duration = Duration::from_secs(60);
pub(crate) const TTL: Duration = Duration::from_secs(3600);
pub(crate) static SETTINGS: std::sync::LazyLock<hookshelf_process::settings::Settings> =
    std::sync::LazyLock::new(|| hookshelf_process::settings::Settings {
        dedupe_ttl: TTL,
        ..Default::default()
    });
pub(crate) const RETRY: Verdict = Verdict::Retry { after: None };

pub(crate) struct Fixture {
    pub writer: Writer,
    pub now: Time,
    pub database: Database,
    pub folder: tempfile::TempDir,
    /// `None` on SQLite.
    pub schema: Option<Schema>,
}

pub(crate) fn url(text: &str) -> DestinationUrl {
    DestinationUrl::parse(text).unwrap()
}

pub(crate) fn until(mut holds: impl FnMut() -> bool) {
    let since = std::time::Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) fn outcome(verdict: Verdict) -> LeaseOutcome {
    LeaseOutcome::Attempted(AttemptReport {
        verdict,
        duration: Duration::ZERO,
        status_code: None,
        error: None,
        response_headers: Headers::default(),
        response_body: None,
    })
}

pub(crate) fn record(
    txn: &mut Txn<'_>,
    arrival: &Arrival,
    settings: &hookshelf_process::settings::Settings,
) -> Result<Recorded> {
    Ok(txn.record_all(&[&PreparedArrival::new(arrival.clone())], settings)?.remove(0))
}

/// Replays the first batch of an endpoint's dead letters, and gives how many that has queued.
/// Plans and writes in one go.
pub(crate) fn replay(
    txn: &mut Txn<'_>,
    id: DeliveryId,
    to: &ReplayTo,
) -> Result<Result<DeliveryId, NotReplayed>> {
    txn.lock_configuration()?;
    Ok(match txn.plan_replay(id, to, None, None)?.map(|plan| txn.replay_as_planned(&plan).unwrap()) {
        Ok(PlannedReplay::Done(copy)) => Ok(copy),
        Ok(PlannedReplay::Refused(refusal)) | Err(refusal) => Err(refusal),
        Ok(PlannedReplay::Outdated) => Err(NotReplayed::UnknownDelivery),
    })
}

pub(crate) fn replay_missed(txn: &mut Txn<'_>, endpoint: EndpointKey) -> Result<u64> {
    let mut replay = BulkReplay::start(**txn, endpoint, Selection::default(), Filter::default())?;
    if let Some(batch) = replay.plan(**txn, txn.now)? {
        replay.write(txn, &batch)?;
    }
    Ok(replay.counts.queued)
}

impl Fixture {
    /// On PostgreSQL if `TEST_POSTGRES_URL` is set.
    pub(crate) fn new() -> Self {
        if std::env::var_os("TEST_POSTGRES_URL").is_some() { Self::on_postgres() } else { Self::on_sqlite() }
    }

    pub(crate) fn on_sqlite() -> Self {
        Self::on(None)
    }

    pub(crate) fn on_postgres() -> Self {
        Self::on(Some(Schema::new()))
    }

    fn on(schema: Option<Schema>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let location = schema.as_ref().map_or(Location::File(folder.path().join("db")), Schema::location);
        let database = Database::open_at(&location).unwrap();
        let writer = Writer::open(&database, Durability::Unsynced).unwrap();
        Self { writer, now: Time(1_790_000_000_000), database, folder, schema }
    }

    /// Reads once the feed has all that was committed so far.
    pub(crate) fn read_feed<T>(&self, read: impl FnOnce(Reader<'_>) -> Result<T>) -> T {
        Watcher::open(&self.database).unwrap();
        self.database.backend.wait_for_feed();
        self.read(read)
    }

    pub(crate) fn pass(&mut self, duration: Duration) {
        self.now = self.now + duration;
    }

    pub(crate) fn write<T>(&mut self, work: impl FnOnce(&mut Txn<'_>) -> Result<T>) -> T {
        let now = self.now;
        let at_now = |txn: &mut Txn<'_>| {
            txn.now = now;
            work(txn)
        };
        self.writer.write(at_now).unwrap()
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(Reader<'_>) -> Result<T>) -> T {
        self.writer.read(read).unwrap()
    }

    pub(crate) fn endpoint(&mut self, settings: EndpointSettings) -> Endpoint {
        let (id, created_at) = (EndpointId::random().unwrap(), self.now);
        let endpoint =
            Endpoint { key: EndpointKey(0), id, revision: 0, created_at, settings, set_aside: None };
        self.write(|txn| txn.save_routes(&[(None, &Route { endpoint, destinations: Vec::new() })])).unwrap();
        self.read(|reader| reader.endpoint(id)).unwrap()
    }

    fn change_route(&mut self, key: EndpointKey, change: impl FnOnce(&mut Route)) {
        self.write(|txn| {
            let before = txn.route_of(txn.endpoint_by_key(key)?.unwrap())?;
            let mut after = before.clone();
            change(&mut after);
            txn.save_routes(&[(Some(&before), &after)])
        });
    }

    /// Gives it another name, and so a new revision.
    pub(crate) fn rename(&mut self, endpoint: &Endpoint) {
        self.change_route(endpoint.key, |route| {
            route.endpoint.settings.name = rand::random::<u64>().to_string()
        });
    }

    pub(crate) fn save(&mut self, destination: &Destination) {
        self.change_route(destination.endpoint, |route| {
            route
                .destinations
                .iter_mut()
                .filter(|it| it.id == destination.id)
                .for_each(|it| *it = destination.clone())
        });
    }

    pub(crate) fn destination(
        &mut self,
        endpoint: &Endpoint,
        name: &str,
        settings: DestinationSettings,
    ) -> Destination {
        let new = Destination::new(
            hookshelf_core::config::UNSAVED_DESTINATION,
            endpoint.key,
            Some(name.into()),
            settings,
        );
        self.change_route(endpoint.key, |route| route.destinations.push(new));
        self.read(|reader| reader.destinations(endpoint.key)).pop().unwrap()
    }

    /// An endpoint with one destination.
    pub(crate) fn relay(&mut self, settings: EndpointSettings) -> (Endpoint, Destination) {
        let endpoint = self.endpoint(settings);
        let destination = self.destination(&endpoint, "default", DestinationSettings::new(url("http://app")));
        (self.read(|reader| reader.endpoint(endpoint.id)).unwrap(), destination)
    }

    pub(crate) fn arrival(&self, endpoint: &Endpoint, event_id: Option<&str>) -> Arrival {
        Arrival {
            endpoint: endpoint.key,
            revision: endpoint.revision,
            received_at: self.now,
            payload: Payload {
                method: "POST".into(),
                target: Target(format!("/in/{}", endpoint.id)),
                remote_address: None,
                headers: Headers::default(),
                body: "{}".into(),
            },
            verification: Verification::Valid,
            event: Event { id: event_id.map(Into::into), kind: None },
            capture_reason: None,
            filtered_out: Vec::new(),
            items: Vec::new(),
            awaits_recovery: false,
            single_use_proof: None,
        }
    }

    pub(crate) fn record(&mut self, arrival: &Arrival) -> DeliveryId {
        match self.write(|txn| record(txn, arrival, &SETTINGS)) {
            Recorded::Stored { id, .. } => id,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn receive(&mut self, endpoint: &Endpoint, event_id: Option<&str>) -> DeliveryId {
        self.record(&self.arrival(endpoint, event_id))
    }

    pub(crate) fn claim_into(&mut self, slots: &mut Slots) -> Vec<Claim> {
        let claims = self.write(|txn| txn.claim(slots, LEASE));
        claims.iter().for_each(|claim| _ = slots.take(claim));
        claims
    }

    /// Claims as a forwarder with ten free slots would.
    pub(crate) fn claim(&mut self) -> Vec<Lease> {
        self.claim_into(&mut Slots::new(10)).iter().map(|claim| claim.lease).collect()
    }

    pub(crate) fn settle(&mut self, lease: Lease, verdict: Verdict) -> SettledForward {
        self.write(|txn| txn.settle(lease, &outcome(verdict), 1.0))
    }

    pub(crate) fn summary(&self, id: DeliveryId) -> Summary {
        self.read(|reader| reader.summary(id)).unwrap()
    }

    pub(crate) fn counts(&self, endpoint: &Endpoint) -> Counts {
        self.read(|reader| reader.counts(endpoint.key))
    }

    /// With its present revision.
    pub(crate) fn reread(&self, endpoint: &Endpoint) -> Endpoint {
        self.read(|reader| reader.endpoint(endpoint.id)).unwrap()
    }

    pub(crate) fn delete(&mut self, id: DeliveryId) {
        assert!(self.write(|txn| txn.delete_delivery(id)));
    }

    /// Works until no chore is left that can be done, and gives the number of batches.
    pub(crate) fn do_chores(&mut self, settings: &hookshelf_process::settings::Settings) -> usize {
        let (mut batches, mut retention) = (0, Retention::default());
        loop {
            let expired = self.read(|reader| retention.find_expired(reader, settings, self.now));
            expired.iter().for_each(|batch| _ = self.write(|txn| txn.remove_expired(batch)));
            let chores = self.read(|reader| reader.chores(settings, self.now));
            match expired.len()
                + chores.into_iter().filter(|chore| self.write(|txn| txn.work_on(*chore))).count()
            {
                0 => return batches,
                done => batches += done,
            }
        }
    }

    /// Recovers every refused delivery, as if each verified and had the event id that is its body.
    pub(crate) fn recover(&mut self, endpoint: &Endpoint, ttl: Duration, is_dry_run: bool) -> Recovered {
        self.write(|txn| {
            let route = txn.route_of(txn.endpoint(endpoint.id)?.unwrap())?;
            let mut recovery =
                Recovery::start(**txn, endpoint.key, Filter::default(), None)?.with_dedupe_ttl(ttl);
            loop {
                let passes = |refused: Refused| {
                    let event =
                        Event { id: String::from_utf8(refused.payload.body.to_vec()).ok(), kind: None };
                    Passed::new(refused, event, false, None, &route, &route.filters())
                };
                let batch = recovery.batch(**txn)?;
                let Some(last) = batch.last().map(|refused| refused.id) else { return Ok(recovery.counts) };
                let passed: Vec<Passed> = batch.into_iter().map(passes).collect();
                if is_dry_run {
                    recovery.count_dry_run(**txn, &route, &passed, txn.now)?;
                } else {
                    assert!(recovery.release(txn, &route, &passed)?);
                }
                recovery.advance(last, 0);
            }
        })
    }

    /// A request that failed verification, and that [`Self::recover`] finds to have this event id.
    pub(crate) fn refused(&self, endpoint: &Endpoint, event_id: &str) -> Arrival {
        let mut arrival = self.arrival(endpoint, None);
        arrival.payload.body = event_id.to_owned().into();
        Arrival {
            verification: Verification::SignatureMismatch,
            capture_reason: Some(Reason::VerificationFailed),
            ..arrival
        }
    }

    /// Every delivery, oldest first.
    pub(crate) fn states(&self) -> Vec<DeliveryState> {
        self.read(|Reader { rows, .. }| {
            let all = DeliveryId(0)..DeliveryId(i64::MAX);
            let ids = rows.walk(None, &[Subset::All], all, Order::OldestFirst)?.take(usize::MAX)?;
            let deliveries = rows.deliveries(&ids)?.into_iter().zip(rows.forwards(&ids)?);
            Ok(deliveries.map(|(row, forwards)| DeliveryState { row, forwards }).collect())
        })
    }

    pub(crate) fn rows(&self, table: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {table}").leak();
        self.read(|reader| reader.rows.value(crate::sql::Table::None, &*sql, [])).unwrap()
    }
}
