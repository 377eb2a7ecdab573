//! Failure groups, stats and alerts, on a clock that the test moves.

use std::time::Duration;

use hookshelf_process::clock;
use hookshelf_process::settings::Settings;

use super::fixture::*;

const MINUTE: Duration = Duration::from_secs(60);

fn attempt(store: &mut Fixture, endpoint: &Endpoint, verdict: Verdict, millis: u64, response: &str) {
    store.receive(endpoint, None);
    let LeaseOutcome::Attempted(report) = outcome(verdict) else { unreachable!() };
    let (duration, response_body) = (Duration::from_millis(millis), Some(response.into()));
    let report =
        LeaseOutcome::Attempted(AttemptReport { duration, response_body, status_code: Some(400), ..report });
    let lease = store.claim()[0];
    store.write(|txn| txn.settle(lease, &report, 1.0));
}

fn alerts(store: &Fixture) -> Vec<AlertKind> {
    let alerts = store.read(|reader| reader.alerts(store.now));
    alerts.iter().map(|alert| alert.kind).filter(|kind| *kind != AlertKind::NoForwarder).collect()
}

#[test]
fn groups_stay_few_when_every_error_is_different() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    for number in 0..80u8 {
        let word: String = [number / 10, number % 10].map(|digit| char::from(b'k' + digit)).iter().collect();
        attempt(&mut store, &endpoint, Verdict::Failed, 1, &word);
    }
    let failures = store.read(|reader| reader.failures(None, clock::now()));
    assert_eq!((failures.len(), failures[0].count, failures[0].mixed), (51, 30, true));
    let filter = Filter { failure: Some(failures[0].key), ..Default::default() };
    assert_eq!(store.read(|reader| reader.list(&filter, 500)).deliveries.len(), 30);
}

#[test]
fn stats_outlive_retention_and_are_merged_as_they_age() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    for millis in 1..=40 {
        attempt(&mut store, &endpoint, Verdict::Delivered, millis * 10, "");
        store.pass(MINUTE);
    }
    let (settings, mut rows) = (Settings { retention: Some(MINUTE), ..Default::default() }, i64::MAX);
    for (range, wait) in
        [(StatsRange::Hour, 2), (StatsRange::Day, 600), (StatsRange::Week, 5000), (StatsRange::Month, 20_000)]
    {
        store.pass(MINUTE * wait);
        store.do_chores(&settings);
        let stats = store.read(|reader| reader.stats(Some(endpoint.key), range, store.now));
        let AttemptStats { attempts, accepted, p50_ms, p95_ms, .. } = stats.destinations[0].total;
        assert_eq!(
            (stats.buckets.iter().map(|it| it.delivered).sum::<i64>(), attempts, accepted),
            (40, 40, 40)
        );
        assert!((200..240).contains(&p50_ms.unwrap()) && (380..456).contains(&p95_ms.unwrap()));
        assert!(
            store.rows("delivery") == 0
                && store.rows("stat") <= std::mem::replace(&mut rows, store.rows("stat"))
        );
    }
    store.pass(MINUTE * 50_000);
    store.do_chores(&settings);
    assert_eq!(store.rows("stat"), 0);
}

#[test]
fn alerts_start_and_end_with_time() {
    let mut store = Fixture::new();
    let (endpoint, mut destination) =
        store.relay(EndpointSettings { expect_every_seconds: Some(600), ..Default::default() });
    store.receive(&endpoint, None);
    store.record(&store.refused(&endpoint, "1"));
    assert_eq!(alerts(&store), [AlertKind::Refused]);
    store.pass(MINUTE * 6);
    assert_eq!(alerts(&store), [AlertKind::Refused, AlertKind::Backlog]);
    store.pass(MINUTE * 11);
    assert_eq!(alerts(&store), [AlertKind::Backlog, AlertKind::Silent]);
    destination.settings.paused = true;
    store.save(&destination);
    store.receive(&store.reread(&endpoint), None);
    assert_eq!(alerts(&store), []);
}

#[test]
fn a_group_keeps_its_first_time_when_a_replay_fails_again() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    attempt(&mut store, &endpoint, Verdict::Failed, 1, "bug");
    let before = store.read(|reader| reader.failures(None, clock::now())).remove(0);
    store.pass(MINUTE);
    let copy = store.write(|txn| replay(txn, before.sample_id, &ReplayTo::Destinations)).unwrap();
    let lease = store.claim()[0];
    store.settle(lease, Verdict::Failed);
    let after = store.read(|reader| reader.failures(None, clock::now())).remove(0);
    assert_eq!((after.sample_id, after.first_at, after.last_at), (copy, before.first_at, store.now));
}

#[test]
fn an_alert_message_outlasts_an_outage_of_the_chat_but_not_eight_rejections() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    store.write(|txn| txn.forwarder_seen("one", 0, &Default::default()));
    attempt(&mut store, &endpoint, Verdict::Failed, 1, "bug");
    let mut try_to_send = |status_code: Option<u16>| {
        store.pass(MINUTE);
        store.write(|txn| {
            txn.forwarder_seen("one", 0, &Default::default())?;
            let round = txn.plan_alerts(1, txn.now)?;
            txn.save_alerts(&round)?;
            let Some((chat, sent)) = round.to_send.first() else { return Ok(false) };
            let after = txn.plan_after_sending(*chat, sent, status_code, txn.now)?;
            txn.save_alerts(&after)
        })
    };
    assert!((0..10).any(|_| try_to_send(None)));
    assert!([None, Some(500), Some(429)].repeat(4).into_iter().all(&mut try_to_send));
    assert_eq!((0..12).filter(|_| try_to_send(Some(400))).count(), 8);
}

#[test]
fn a_summary_of_old_dead_letters_hides_no_new_incident() {
    let mut store = Fixture::new();
    let fail_one = |store: &mut Fixture| {
        let (endpoint, _) = store.relay(Default::default());
        attempt(store, &endpoint, Verdict::Failed, 1, "bug");
    };
    let told_within_the_hour = |store: &mut Fixture| {
        let told = (0..6).flat_map(|_| {
            store.pass(MINUTE * 10);
            store.write(|txn| {
                txn.forwarder_seen("one", 0, &Default::default())?;
                let round = txn.plan_alerts(1, txn.now)?;
                txn.save_alerts(&round)?;
                let Some((chat, sent)) = round.to_send.first() else { return Ok(None) };
                let after = txn.plan_after_sending(*chat, sent, Some(200), txn.now)?;
                txn.save_alerts(&after).map(|_| Some(sent.message.alert.count))
            })
        });
        told.collect::<Vec<_>>()
    };
    (0..11).for_each(|_| fail_one(&mut store));
    assert_eq!(told_within_the_hour(&mut store), [11]);
    fail_one(&mut store);
    assert_eq!(told_within_the_hour(&mut store), [12]);
}

/// The alerts that a receiver has announced by now.
fn announced(store: &mut Fixture) -> Vec<AlertKind> {
    store.write(|txn| txn.plan_alerts(0, txn.now).and_then(|round| txn.save_alerts(&round)));
    alerts(store)
}

#[test]
fn failing_comes_after_a_minute_and_before_anything_is_dead() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    (0..3).for_each(|_| _ = store.receive(&endpoint, None));
    store.claim().into_iter().for_each(|lease| _ = store.settle(lease, RETRY));
    assert_eq!(announced(&mut store), []);
    store.pass(MINUTE);
    assert_eq!(announced(&mut store), [AlertKind::Failing]);
    store.claim().into_iter().for_each(|lease| _ = store.settle(lease, Verdict::Delivered));
    assert_eq!(announced(&mut store), []);
}

#[test]
fn expiring_comes_a_day_before_a_listeners_deliveries_die() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(Default::default());
    store.destination(&endpoint, "laptop", Default::default());
    store.receive(&store.reread(&endpoint), None);
    store.pass(MINUTE * (6 * 24 * 60 - 1));
    assert_eq!(alerts(&store), []);
    store.pass(MINUTE * 2);
    assert_eq!(alerts(&store), [AlertKind::Expiring]);
}

#[test]
fn a_signed_refusal_keeps_its_alert_and_is_spared_for_30_days() {
    let mut store = Fixture::new();
    let provider = hookshelf_signature::Provider::find("github");
    let endpoint =
        store.endpoint(EndpointSettings { provider, secret: Some(Secret::new("s")), ..Default::default() });
    let settings = Settings { retention: Some(MINUTE), ..Default::default() };
    let kept = |store: &mut Fixture, wait: Duration| {
        store.pass(wait);
        store.do_chores(&settings);
        (store.counts(&endpoint).refused, alerts(store) == [AlertKind::Refused])
    };
    store.record(&store.refused(&endpoint, "junk"));
    assert_eq!(kept(&mut store, MINUTE * 16), (0, false));
    store.record(&Arrival { awaits_recovery: true, ..store.refused(&endpoint, "signed") });
    assert_eq!(kept(&mut store, MINUTE * 60 * 24 * 29), (1, true));
    store.receive(&endpoint, None);
    assert_eq!(kept(&mut store, MINUTE), (1, false));
    assert_eq!(kept(&mut store, MINUTE * 60 * 25), (0, false));
}

#[test]
fn probes_come_at_growing_gaps_for_three_days() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    store.receive(&endpoint, None);
    while store.counts(&endpoint).dead == 0 {
        store.pass(MINUTE * 5);
        store.claim().into_iter().for_each(|lease| _ = store.settle(lease, RETRY));
    }
    let is_probed = |store: &mut Fixture, wait: Duration| {
        store.pass(wait);
        store.do_chores(&SETTINGS);
        store.claim().into_iter().map(|lease| store.settle(lease, RETRY)).count() == 1
    };
    let minutes: Vec<u32> = (1..=60).filter(|_| is_probed(&mut store, MINUTE)).collect();
    assert_eq!(minutes, [1, 3, 7, 15, 30, 45, 60]);
    assert!(is_probed(&mut store, MINUTE * 60 * 70) && !is_probed(&mut store, MINUTE * 60 * 2));
    assert_eq!((store.counts(&endpoint).unresolved, store.rows("delivery")), (1, 1));
}

#[test]
fn a_delivery_that_no_listener_took_in_time_can_be_probed() {
    let mut store = Fixture::new();
    let endpoint = store.endpoint(EndpointSettings::default());
    let listener = store.destination(&endpoint, "pc", DestinationSettings::default()).id;
    let id = store.receive(&store.reread(&endpoint), None);
    store.pass(Duration::from_secs(8 * 24 * 3600));
    store.do_chores(&SETTINGS);
    assert_eq!(store.summary(id).status, Status::Dead);

    store.pass(Duration::from_secs(3600));
    store.write(|txn| txn.listener_seen(listener, txn.now + LEASE));
    store.do_chores(&SETTINGS);
    let probe = store.write(|txn| txn.claim_pulled(listener, url("http://app"), LEASE)).unwrap();
    assert_eq!(store.settle(probe.lease, Verdict::Delivered), SettledForward::Finished(Status::Delivered));
}

#[test]
fn a_blocked_queue_names_its_first_delivery_and_is_no_backlog() {
    let mut store = Fixture::new();
    let (endpoint, mut destination) = store.relay(Default::default());
    destination.settings.ordered = Ordered::All(true);
    store.save(&destination);
    let endpoint = store.reread(&endpoint);
    attempt(&mut store, &endpoint, Verdict::Retry { after: None }, 1, "bug");
    store.receive(&endpoint, None);
    announced(&mut store);
    store.pass(MINUTE * 6);
    store.write(|txn| txn.forwarder_seen("one", 0, &Default::default()));
    assert_eq!(announced(&mut store), [AlertKind::Blocked]);
    let [blocked] = &store.read(|reader| reader.blocked(None))[..] else { panic!() };
    let text = store.read(|reader| reader.alerts(store.now)).remove(0).text;
    assert!(blocked.waiting == 1 && text.contains(&blocked.delivery_id.to_string()), "{text}");
}
