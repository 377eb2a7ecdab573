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
