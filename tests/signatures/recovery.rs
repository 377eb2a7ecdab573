//! Refused deliveries reach the app once the secret is fixed.

use crate::harness::*;

fn recover(rig: &Rig, endpoint: &str, fields: Value) -> Value {
    rig.post(&format!("/api/endpoints/{endpoint}/recover"), fields).expect(200)
}

#[test]
fn each_event_reaches_the_app_once_whatever_the_provider_retried() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint =
        rig.endpoint(json!({ "provider": "github", "secret": "wrong", "forwardUrl": app.url("/") }));
    let send = |secret: &str, event: &str| rig.send(&github(&endpoint, secret, event, event));
    let refused = ["a", "b", "a", "c"].map(|event| send(SECRET, event).id());
    send("forged", "d").error(401);
    rig.change(&endpoint, json!({ "secret": SECRET }));
    send(SECRET, "b").expect(200);

    let counts =
        json!({ "checked": 5, "released": 2, "duplicates": 2, "stillFailing": 1, "staleSignatures": 0 });
    recover(&rig, &endpoint, json!({ "dryRun": true })).has(counts.clone());
    assert_eq!(rig.counts(&endpoint)["refused"], 5);
    recover(&rig, &endpoint, json!({})).has(counts);
    recover(&rig, &endpoint, json!({})).has(json!({ "checked": 1, "released": 0 }));
    assert_eq!(send(SECRET, "c").expect(200)["status"], "duplicate");

    rig.drained(&endpoint).has(json!({ "delivered": 3, "refused": 1 }));
    let copies = rig.list(&endpoint, "status=delivered");
    assert_eq!(copies.each("replayOf"), json!([refused[3], refused[0], null]));
    copies[0].has(json!({ "verification": "valid", "eventId": "c", "eventType": "push" }));
    assert_eq!(app.count(), 3);
}

#[test]
fn two_calls_at_once_release_each_once() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": "wrong" }));
    for number in 0..250 {
        rig.send(&stripe(&endpoint, SECRET, 0, &number.to_string()));
    }
    rig.change(&endpoint, json!({ "secret": SECRET }));
    let released: u64 = std::thread::scope(|scope| {
        let calls = [(); 2]
            .map(|()| scope.spawn(|| recover(&rig, &endpoint, json!({}))["released"].as_u64().unwrap()));
        calls.into_iter().map(|call| call.join().unwrap()).sum()
    });
    assert_eq!((released, rig.rows("delivery")), (250, 500));
}

#[test]
fn stale_signatures_are_counted_and_handshakes_stay_here() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(verified("stripe", &app));
    rig.send(&stripe(&endpoint, SECRET, 900, "{}")).error(401);
    rig.change(&endpoint, json!({ "toleranceSeconds": 1000 }));
    let stale = |signing: &str| {
        recover(&rig, &endpoint, json!({ "dryRun": true, "signing": signing }))["staleSignatures"].clone()
    };
    assert_eq!([stale("original"), stale("refresh")], [1, 0]);

    rig.send(&slack(&endpoint, r#"{"type":"url_verification","challenge":"c"}"#)).error(401);
    rig.change(&endpoint, json!({ "provider": "slack" }));
    recover(&rig, &endpoint, json!({})).has(json!({ "released": 0, "handshakes": 1, "stillFailing": 1 }));
    rig.change(&endpoint, json!({ "provider": null, "secret": null }));
    rig.post(&format!("/api/endpoints/{endpoint}/recover"), json!({})).error(409);
}
