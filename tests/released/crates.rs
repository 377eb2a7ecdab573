//! A program written against the released crates, which calls each of the store's public functions.

use std::time::Duration;

use hookshelf_shared::model::*;
use hookshelf_shared::settings::Settings;
use hookshelf_shared::signature::{Event, Provider};
use hookshelf_shared::store::*;

use crate::harness::Scratch;

const LEASE: Duration = Duration::from_secs(60);

fn arrival(endpoint: &Endpoint, kept_back: Option<Reason>) -> Arrival {
    Arrival {
        endpoint: endpoint.key,
        revision: endpoint.revision,
        received_at: Time::now(),
        payload: Payload {
            method: "POST".into(),
            target: Target(format!("/in/{}", endpoint.id)),
            remote_address: None,
            headers: Headers::default(),
            body: "body ".repeat(100).into(),
        },
        verification: Verification::Valid,
        event: Event::default(),
        kept_back,
        filtered_out: Vec::new(),
    }
}

fn configure(txn: &mut Txn<'_>, url: &DestinationUrl) -> Result<(Endpoint, Destination)> {
    let id = EndpointId::random()?;
    let key = txn.create_endpoint(id, &EndpointSettings::default())?.unwrap().key;
    let (provider, secret) = (Provider::find("github"), Some(Secret::new("s")));
    txn.update_endpoint(key, &EndpointSettings { provider, secret, ..Default::default() })?;
    let push = txn.create_destination(key, "app", &DestinationSettings::new(url.clone()))?;
    let push = txn.destination(push)?.unwrap();
    txn.update_destination(&Destination { name: Some("renamed".into()), ..push })?;
    let pull = txn.create_destination(key, "laptop", &DestinationSettings::default())?;
    txn.reopen(pull)?;
    txn.flush_ledger()?;
    assert_eq!((txn.endpoint_key(id)?, txn.endpoints()?.len()), (Some(key), 1));
    assert_eq!(txn.destinations(key)?[0].name.as_deref(), Some("renamed"));
    assert_eq!(txn.endpoint_by_key(key)?.unwrap().id, id);
    Ok((txn.endpoint(id)?.unwrap(), txn.destination(pull)?.unwrap()))
}

fn fail_once(txn: &mut Txn<'_>) -> Result<()> {
    let mut slots = Slots::new(10);
    assert!(txn.next_due(&slots)?.is_some());
    let claim: Claim = txn.claim(&slots, LEASE)?.remove(0);
    slots.take(&claim);
    assert_eq!((slots.used(), claim.size, claim.until), (1, 500, txn.now + LEASE));
    assert_eq!(txn.outbound(&claim, txn.now)?.unwrap().body, "body ".repeat(100));
    slots.release(&claim);
    let Lease { delivery, destination, attempt } = claim.lease;
    let outcome = Outcome::Attempted(Report {
        verdict: Verdict::Failed,
        duration: Duration::ZERO,
        status_code: Some(400),
        error: None,
        response_headers: Headers::default(),
        response_body: None,
    });
    let settled = txn.settle(Lease { delivery, destination, attempt }, &outcome, 0.5)?;
    assert_eq!(settled, Settled::Finished(Status::Failed));
    Ok(())
}

fn send_again(txn: &mut Txn<'_>, endpoint: &Endpoint, id: DeliveryId) -> Result<()> {
    let mut replay = BulkReplay::start(**txn, endpoint.key, Selection::default())?;
    replay.foresee(**txn, txn.now)?;
    assert!(matches!(replay.counts, Replayed { matched: 1, queued: 0, .. }));
    let mut replay = BulkReplay::start(**txn, endpoint.key, Selection::default())?;
    while !replay.is_done() {
        replay.run(txn)?;
    }
    assert_eq!(replay.counts.queued, 1);
    assert_eq!(txn.replay(id, &ReplayTo::Destinations, None)?.err(), None::<NotReplayed>);

    txn.record(&arrival(endpoint, Some(Reason::VerificationFailed)), &Settings::default())?;
    txn.flush_ledger()?;
    let route: Route = txn.route_of(endpoint.clone())?;
    let mut recovery = Recovery::start(**txn, endpoint.key, None, None, None)?;
    let refused: Refused = recovery.batch(**txn)?.remove(0);
    let (last, filtered_out) = (refused.id, route.filtered_out(None, &refused.payload));
    let passed = [Passed { refused, event: Event::default(), is_handshake: false, filtered_out }];
    recovery.foresee(**txn, &route, &passed, txn.now)?;
    assert!(recovery.release(txn, &route, &passed)?);
    recovery.advance(last, 0);
    assert!(matches!(recovery.counts, Recovered { released: 2, .. }) && recovery.batch(**txn)?.is_empty());
    Ok(())
}

fn inspect(reader: Reader<'_>, endpoint: &Endpoint, id: DeliveryId, cursor: Cursor) -> Result<()> {
    let now = Time::now();
    let summary: Summary = reader.summary(id)?.unwrap();
    assert_eq!(reader.arrived_at(id)?, Some(summary.received_at));
    assert_eq!(reader.details(id)?.unwrap().replays.len(), 2);
    assert_eq!(reader.delivery(id)?.unwrap().body_text.unwrap(), reader.payload(id)?.unwrap().body);
    let page: Page = reader.list(&Filter { text: Some("body".into()), ..Default::default() }, 10)?;
    assert_eq!((page.deliveries.len(), page.deliveries[0].id), (5, reader.last_delivery_id()?));
    let (changes, _) = reader.changes(cursor, Some(endpoint.key))?;
    assert_eq!(changes.iter().filter(|change| matches!(change, Change::Delivery(_))).count(), 5);
    assert_eq!(reader.counts(endpoint.key)?.pending, 3);
    assert_eq!(reader.traffic(None, now)?.iter().map(|minute| minute.pending).sum::<i64>(), 3);
    let AttemptTotals { by_result, .. } = reader.attempt_totals()?;
    assert_eq!(by_result[1], ("failed", 1));
    let ServiceStatus { forwarders, .. } = reader.status(now)?;
    assert!(matches!(forwarders[..], [ForwarderStatus { in_flight: 2, .. }]));
    assert!(reader.has_session(b"hash", now)?);
    Ok(())
}

#[test]
fn it_compiles_and_works() -> Result<(), StoreError> {
    let (scratch, settings) = (Scratch::new(&[]), Settings::default());
    let url = DestinationUrl::parse("http://127.0.0.1:1/").unwrap();
    let database = Database::open(&scratch.path("db"))?;
    let mut writer = Writer::open(&database, Durability::Synced)?;
    let (pool, mut watcher) = (ReadPool::open(&database)?, Watcher::open(&database)?);
    let _ = watcher.ring_on_writes(Duration::ZERO, || false);

    let (endpoint, pull) = writer.write(|txn| configure(txn, &url))?;
    let cursor = writer.read(|reader| reader.cursor())?;
    let recorded = writer.write(|txn| txn.record(&arrival(&endpoint, None), &settings))?;
    let Recorded::Stored { id, status: Status::Pending } = recorded else { panic!("{recorded:?}") };
    writer.write(fail_once)?;
    writer.write(|txn| send_again(txn, &endpoint, id))?;
    writer.write(|txn| -> Result<()> {
        assert!(txn.due_at(&pull, txn.now)?.is_some());
        assert_eq!(txn.claim_pulled(pull.id, url, LEASE)?.unwrap().lease.delivery, id);
        txn.forwarder_seen("a", 2)?;
        txn.start_session(b"hash", txn.now + LEASE)?;
        txn.probe_write(8)
    })?;
    writer.write(|txn| {
        txn.is_trial = true;
        txn.delete_endpoint(endpoint.key)
    })?;
    assert!(watcher.changed()?);
    pool.read(|reader| inspect(reader, &endpoint, id, cursor))?;
    pool.close();

    writer.write(|txn| -> Result<()> {
        txn.forwarder_gone("a")?;
        txn.end_session(b"hash")?;
        txn.delete_destination(&pull)?;
        assert!(txn.delete_delivery(id)? && txn.clear_deliveries(endpoint.key, txn.last_delivery_id()?)?);
        txn.delete_endpoint(endpoint.key)?;
        let chore = txn.chores(&settings, txn.now)?[0];
        assert!(matches!(chore, Chore::PurgeDeleted) && txn.work_on(chore)?);
        Ok(())
    })?;
    Database::back_up(&scratch.path("db"), &scratch.path("copy"))
}
