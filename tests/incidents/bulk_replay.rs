//! Replaying many deliveries, each once.

use crate::harness::*;

fn replay_all(rig: &Rig, endpoint: &str, fields: Value) -> Value {
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), fields).expect(200)
}

#[test]
fn calls_at_the_same_moment_send_each_once_and_only_where_it_was_missed() {
    let (rig, good, bad) = (Rig::with(2, &[]), App::always(200), App::always(400));
    let endpoint = rig.relay(&good);
    rig.destination(&endpoint, &bad, json!({}));
    rig.flood(&endpoint, 450);
    assert_eq!(rig.drained(&endpoint)["unresolved"], 450);
    bad.answer_from_now_on(200);
    replay_all(&rig, &endpoint, json!({ "dryRun": true })).has(json!({ "matched": 450, "queued": 0 }));
    assert_eq!(replay_all(&rig, &endpoint, json!({ "status": "dead" }))["matched"], 0);
    let queued: u64 = std::thread::scope(|scope| {
        let calls = [(); 3]
            .map(|()| scope.spawn(|| replay_all(&rig, &endpoint, json!({}))["queued"].as_u64().unwrap()));
        calls.into_iter().map(|call| call.join().unwrap()).sum()
    });
    rig.drained(&endpoint).has(json!({ "unresolved": 0, "delivered": 450 }));
    assert_eq!((queued, good.count(), bad.count()), (450, 450, 900));
}

#[test]
fn captured_and_delivered_ones_go_once_and_refused_ones_never() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": SECRET, "toleranceSeconds": 1000 }));
    for (secret, age, body) in [(SECRET, 900, "a"), ("forged", 0, "x"), (SECRET, 0, "b")] {
        rig.send(&stripe(&endpoint, secret, age, body));
    }
    rig.destination(&endpoint, &app, json!({ "ordered": true }));
    for status in ["captured", "delivered"] {
        replay_all(&rig, &endpoint, json!({ "status": status }))
            .has(json!({ "queued": 2, "staleSignatures": 1 }));
        rig.drained(&endpoint);
        assert_eq!(replay_all(&rig, &endpoint, json!({ "status": status }))["queued"], 0);
    }
    assert_eq!(replay_all(&rig, &endpoint, json!({ "status": "delivered", "again": true }))["queued"], 2);
    assert_eq!(app.received(6).iter().map(Message::text).collect::<String>(), "ababab");
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({ "status": "pending" })).error(400);
}

#[test]
fn what_a_deleted_destination_missed_goes_to_the_one_that_is_named() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let old = rig.destination(&endpoint, &app, json!({ "paused": true }));
    rig.deliver(&endpoint, "a");
    rig.delete(&old).expect(204);
    let new = rig.get(&rig.destination(&endpoint, &app, json!({ "name": "new" }))).expect(200);
    replay_all(&rig, &endpoint, json!({})).has(json!({ "queued": 0, "stranded": 1 }));
    assert_eq!(replay_all(&rig, &endpoint, json!({ "destinationId": new["id"] }))["queued"], 1);
    rig.drained(&endpoint).has(json!({ "delivered": 1, "unresolved": 0 }));
}

#[test]
fn a_refill_sends_an_event_once_however_often_it_was_replayed() {
    let (rig, app, debugger) = (Rig::new(), App::always(200), App::always(200));
    let endpoint = rig.relay(&app);
    let accepted = rig.deliver(&endpoint, "accepted");
    rig.replay(&accepted, json!({})).expect(201);
    rig.drained(&endpoint);
    app.answer_from_now_on(400);
    let [mended, missed] = ["mended", "missed"].map(|body| rig.deliver(&endpoint, body));
    rig.drained(&endpoint);
    app.answer_from_now_on(200);
    for id in [&mended, &missed] {
        rig.replay(id, json!({ "forwardUrl": debugger.url("/") })).expect(201);
    }
    for _ in 0..2 {
        rig.replay(&mended, json!({})).expect(201);
    }
    rig.drained(&endpoint);
    for (again, count) in [(false, 2), (false, 0), (true, 2)] {
        let refill = |dry| json!({ "status": "delivered", "again": again, "dryRun": dry });
        assert_eq!(replay_all(&rig, &endpoint, refill(true))["matched"], count);
        assert_eq!(replay_all(&rig, &endpoint, refill(false))["queued"], count);
        rig.drained(&endpoint);
    }
    let mut refilled: Vec<String> = app.received(10)[6..].iter().map(Message::text).collect();
    refilled.sort();
    assert_eq!(refilled, ["accepted", "accepted", "mended", "mended"]);
}

#[test]
fn a_named_destination_is_judged_by_its_own_results() {
    let (rig, app, other) = (Rig::new(), App::always(200), App::always(400));
    let endpoint = rig.relay(&app);
    let own = rig.read_endpoint(&endpoint)["destinations"][0]["id"].clone();
    let sibling = rig.destination(&endpoint, &other, json!({}));
    rig.finished(&rig.deliver(&endpoint, "the other failed"));
    rig.patch(&sibling, json!({ "paused": true })).expect(200);
    for (answer, body) in [(200, "the other waits"), (400, "missed")] {
        app.answer_from_now_on(answer);
        let id = rig.deliver(&endpoint, body);
        until("its own result", || rig.delivery(&id)["forwards"][0]["status"] != "pending");
    }
    app.answer_from_now_on(200);
    assert_eq!(replay_all(&rig, &endpoint, json!({ "dryRun": true }))["matched"], 1);
    let queued = |status| {
        replay_all(&rig, &endpoint, json!({ "status": status, "destinationId": own }))["queued"].clone()
    };
    assert_eq!([Some("delivered"), Some("dead"), Some("failed"), None].map(queued), [2, 0, 1, 0]);
    let mut again: Vec<String> = app.received(6)[3..].iter().map(Message::text).collect();
    again.sort();
    assert_eq!(again, ["missed", "the other failed", "the other waits"]);
}
