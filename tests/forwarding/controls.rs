//! Pause, concurrency, rate, order and holding, each across several forwarders.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::harness::*;

fn bodies(app: &App) -> Vec<String> {
    app.seen().iter().map(Message::text).collect()
}

#[test]
fn a_paused_destination_waits_and_holds_up_no_other() {
    let (rig, paused, other) = (Rig::with(2, &[]), App::always(200), App::always(200));
    let endpoint = rig.relay(&other);
    let path = rig.destination(&endpoint, &paused, json!({ "paused": true }));
    rig.flood(&endpoint, 40);
    other.received(40);
    rig.get(&path).expect(200).has(json!({ "state": "paused", "pending": 40 }));
    assert_eq!(paused.count(), 0);
    rig.patch(&path, json!({ "paused": false })).expect(200);
    assert_eq!(rig.drained(&endpoint)["delivered"], 40);
    assert!(paused.seen().iter().all(|request| request.all("x-hookshelf-attempt") == ["1"]));
    rig.get(&path).expect(200).has(json!({ "recent": { "attempts": 40, "delivered": 40 } }));
}

#[test]
fn concurrency_holds_across_forwarders() {
    let (gate, running, most) =
        (Gate::default(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (held, seen_most) = (gate.clone(), most.clone());
    let app = App::new(move |_| {
        seen_most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        held.wait();
        running.fetch_sub(1, SeqCst);
        answer(200)
    });
    let rig = Rig::with(3, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.destination(&endpoint, &app, json!({ "maxConcurrency": 3 }));
    rig.flood(&endpoint, 100);
    app.received(3);
    gate.open();
    assert_eq!((rig.drained(&endpoint)["delivered"].clone(), most.load(SeqCst)), (json!(100), 3));
}

#[test]
fn starts_are_spaced_by_the_rate_and_waiting_spends_no_attempt() {
    let (rig, app) = (Rig::with(2, &[]), App::always(200));
    let endpoint = rig.endpoint(json!({ "retry": { "maxAttempts": 1 } }));
    rig.destination(&endpoint, &app, json!({ "maxPerSecond": 10, "maxConcurrency": 2 }));
    rig.flood(&endpoint, 20);
    assert_eq!((rig.drained(&endpoint)["delivered"].clone(), app.count()), (json!(20), 20));
    let mut starts: Vec<i64> = app
        .seen()
        .iter()
        .map(|request| rig.delivery(&request.id())["attemptHistory"][0]["startedAt"].millis())
        .collect();
    starts.sort();
    assert!(starts.windows(2).all(|pair| pair[1] - pair[0] >= 100), "{starts:?}");
}

#[test]
fn order_outlasts_a_failing_head_and_a_killed_forwarder() {
    let gate = Gate::default();
    let held = gate.clone();
    let app = App::new(move |request| {
        match (request.text().as_str(), request.all("x-hookshelf-attempt")[0].as_str()) {
            ("a", "1") => {
                held.wait();
                None
            }
            ("a", "2") | ("b", "1") => answer(500),
            ("c", _) => answer(400),
            _ => answer(200),
        }
    });
    let mut rig = Rig::with(1, &[("LEASE_MS", "2500"), ("FORWARD_TIMEOUT_MS", "2000")]);
    let endpoint = rig.endpoint(json!({ "retry": { "baseMs": 20 } }));
    rig.destination(&endpoint, &app, json!({ "ordered": true }));
    ["a", "b", "c", "d"].iter().for_each(|body| drop(rig.deliver(&endpoint, body)));
    app.received(1);
    rig.forwarders.clear();
    gate.open();
    (0..2).for_each(|_| rig.add_forwarder());
    rig.drained(&endpoint);
    assert_eq!(bodies(&app), ["a", "a", "a", "b", "b", "c", "d"]);
}

#[test]
fn an_outage_of_many_retry_budgets_loses_nothing() {
    for ordered in [false, true] {
        let (rig, app) = (Rig::with(2, &[]), App::new(|_| None));
        let endpoint = rig.endpoint(json!({ "retry": { "maxAttempts": 2, "baseMs": 1, "maxDelayMs": 10 } }));
        let path = rig.destination(&endpoint, &app, json!({ "holdWhenDown": true, "ordered": ordered }));
        let sent: Vec<String> = (0..30).map(|number| number.to_string()).collect();
        for (count, body) in sent.iter().enumerate() {
            rig.deliver(&endpoint, body);
            app.received(4 * count);
        }
        rig.get(&path).expect(200).has(json!({ "state": "down", "pending": 30 }));
        app.answer_from_now_on(200);
        rig.drained(&endpoint).has(json!({ "delivered": 30, "dead": 0 }));
        assert_eq!(rig.get(&path).expect(200)["state"], "active");
        assert!(!ordered || bodies(&app).ends_with(&sent));
    }
}

#[test]
fn one_delivery_that_always_gets_504_keeps_no_other_back() {
    let app = App::new(|request| answer(if request.text() == "poison" { 504 } else { 200 }));
    let rig = Rig::with(2, &[]);
    let retry = json!({ "maxAttempts": 2, "baseMs": 1, "maxDelayMs": 20 });
    let endpoint = rig.endpoint(json!({ "forwardUrl": app.url("/"), "holdWhenDown": true, "retry": retry }));
    let poison = rig.deliver(&endpoint, "poison");
    until("it is down", || rig.read_endpoint(&endpoint)["destinations"][0]["state"] == "down");
    rig.flood(&endpoint, 50);
    until("the others arrive", || rig.counts(&endpoint)["delivered"] == 50);
    assert_eq!(rig.delivery(&poison)["status"], "pending");
    rig.change(&endpoint, json!({ "forwardUrl": App::always(200).url("/") }));
    assert_eq!(rig.finished(&poison)["status"], "delivered");
}

#[test]
fn an_origins_limit_rises_with_a_backlog_and_falls_when_the_app_is_overloaded() {
    let (mut rig, is_overloaded) =
        (Rig::with(0, &[]), std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)));
    let state = is_overloaded.clone();
    let app = App::new(move |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        answer(if state.load(std::sync::atomic::Ordering::SeqCst) { 429 } else { 200 })
    });
    let endpoint = rig.relay(&app);
    let concurrency = |rig: &Rig| rig.read_endpoint(&endpoint)["destinations"][0]["concurrency"].clone();
    assert_eq!(concurrency(&rig), json!({ "limit": 9, "reason": "start" }));
    rig.flood(&endpoint, 3000);
    rig.add_forwarder();
    until("a higher limit", || {
        concurrency(&rig)["reason"] == "keeps_up" && concurrency(&rig)["limit"].as_u64() > Some(9)
    });
    is_overloaded.store(true, std::sync::atomic::Ordering::SeqCst);
    until("the lowest limit", || concurrency(&rig) == json!({ "limit": 1, "reason": "overloaded" }));
    let id = rig.read_endpoint(&endpoint)["destinations"][0]["id"].clone();
    let changed =
        rig.patch(&format!("/api/destinations/{}", id.text()), json!({ "maxConcurrency": 20 })).expect(200);
    assert_eq!(changed["concurrency"], json!({ "limit": 20, "reason": "max_concurrency" }));
}
