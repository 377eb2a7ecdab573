//! Fan-out, and destinations as the API manages them.

use crate::harness::*;

#[test]
fn each_destination_has_its_own_filter_headers_policy_and_history() {
    let (rig, good, bad) = (Rig::with(2, &[]), App::always(200), App::always(500));
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": SECRET }));
    let filter = json!({ "eventTypes": ["invoice.*"] });
    rig.destination(&endpoint, &good, json!({ "filter": filter, "headers": { "X-App": "app-token" } }));
    rig.destination(
        &endpoint,
        &bad,
        json!({
            "name": "b",
            "filter": { "body": { "/paid": true } },
            "retry": { "maxAttempts": 2, "baseMs": 1 },
        }),
    );
    let send = |secret: &str, body: Value| {
        rig.finished(&rig.send(&stripe(&endpoint, secret, 0, &body.to_string()).with("X-App", "theirs")).id())
    };

    let both = send(SECRET, json!({ "type": "invoice.paid", "paid": true }));
    both.has(json!({ "status": "dead", "attempts": 3, "unresolved": true }));
    assert_eq!(both["forwards"].each("status"), json!(["delivered", "dead"]));
    send(SECRET, json!({ "type": "charge.failed" }))
        .has(json!({ "status": "captured", "reason": "filtered" }));
    assert_eq!((good.count(), bad.count()), (1, 2));
    assert_eq!([good.seen()[0].all("x-app"), bad.seen()[0].all("x-app")], [["app-token"], ["theirs"]]);

    let forged = send("forged", json!({}));
    rig.replay(forged["id"].text(), json!({ "destinationId": both["forwards"][0]["destinationId"] }))
        .expect(201);
    assert_eq!(good.received(2)[1].all("x-app"), ["theirs"]);
}

#[test]
fn what_a_get_gave_can_be_sent_back_and_holds_no_secret() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let fields = json!({ "headers": { "X-App": "hidden" }, "signingSecret": "hidden", "maxPerSecond": 2 });
    let path = rig.destination(&endpoint, &app, fields);
    let shown = rig.get(&path).expect(200);
    shown.has(json!({ "state": "active", "pending": 0, "headers": { "X-App": "***" }, "maxPerSecond": 2 }));
    assert!(!rig.read_endpoint(&endpoint).to_string().contains("hidden"));
    assert_eq!(rig.patch(&path, shown.clone()).expect(200), shown);
    rig.send(&github(&endpoint, SECRET, "1", ""));
    assert_eq!(app.received(1)[0].all("x-app"), ["hidden"]);
}

#[test]
fn a_bad_field_is_named() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.relay(&app);
    let path = rig.destination(&endpoint, &app, json!({}));
    for (fields, field) in [
        (json!({ "filter": { "body": { "data.id": 1 } } }), "filter.body"),
        (json!({ "filter": { "eventTypes": [] } }), "filter.eventTypes"),
        (json!({ "filter": { "type": "a" } }), "filter.type"),
        (json!({ "retry": { "maxAttempts": 0 } }), "retry.maxAttempts"),
        (json!({ "headers": { "X-A": "a\r\nB: c" } }), "headers.X-A"),
        (json!({ "headers": { "Content-Length": "1" } }), "headers.Content-Length"),
        (json!({ "headers": { "X-New": "***" } }), "headers"),
        (json!({ "maxPerSecond": 0 }), "maxPerSecond"),
        (json!({ "maxConcurrency": 0 }), "maxConcurrency"),
        (json!({ "signing": "refresh" }), "signing"),
        (json!({ "url": null }), "url"),
        (json!({ "kind": "pull" }), "kind"),
    ] {
        assert_eq!(rig.patch(&path, fields).error(400)["field"], field);
    }
    rig.patch(&path, json!({ "name": "default" })).error(409);
    (2..32).for_each(|number| drop(rig.destination(&endpoint, &app, json!({ "name": number.to_string() }))));
    rig.post(&format!("/api/endpoints/{endpoint}/destinations"), json!({ "name": "33rd", "url": NOWHERE }))
        .error(409);
}

#[test]
fn work_in_flight_survives_a_new_url_and_a_deletion() {
    let gate = Gate::default();
    let (rig, old, new) = (Rig::with(2, &[]), App::behind(&gate), App::always(200));
    let [moved, deleted] = [(); 2].map(|()| {
        let endpoint = rig.endpoint(json!({}));
        let path = rig.destination(&endpoint, &old, json!({ "maxConcurrency": 1 }));
        (path, rig.deliver(&endpoint, "in flight"), rig.deliver(&endpoint, "waiting"))
    });
    old.received(2);
    rig.patch(&moved.0, json!({ "url": new.url("/") })).expect(200);
    rig.delete(&deleted.0).expect(204);
    rig.get(&deleted.0).error(404);
    gate.open();
    let statuses = [&moved.1, &moved.2, &deleted.1, &deleted.2].map(|id| rig.finished(id)["status"].clone());
    assert_eq!(statuses, ["delivered", "delivered", "delivered", "failed"]);
    rig.delivery(&deleted.2)["attemptHistory"].mentions("destination was deleted");
    assert_eq!((old.count(), new.count()), (2, 1));
}

#[test]
fn a_providers_redelivery_goes_only_to_those_that_missed_it() {
    let (rig, good, bad) = (Rig::new(), App::always(200), App::always(400));
    let endpoint = rig.endpoint(verified("github", &good));
    rig.change(&endpoint, json!({ "dedupe": "unless-failed" }));
    rig.destination(&endpoint, &bad, json!({}));
    for _ in 0..3 {
        rig.finished(&rig.send(&github(&endpoint, SECRET, "1", "")).id());
    }
    assert_eq!((good.count(), bad.count()), (1, 3));
}

#[test]
fn a_redelivery_is_a_duplicate_once_a_replay_has_got_through() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(verified("github", &app));
    rig.change(&endpoint, json!({ "dedupe": "unless-failed" }));
    let first = rig.finished(&rig.send(&github(&endpoint, SECRET, "1", "")).id());
    let one_off = rig.replay(first["id"].text(), json!({ "forwardUrl": app.url("/debug") })).expect(201);
    rig.finished(one_off["id"].text()).has(json!({ "status": "failed", "unresolved": false }));
    app.answer_from_now_on(200);
    rig.replay(first["id"].text(), json!({})).expect(201);
    assert_eq!(rig.send(&github(&endpoint, SECRET, "1", "")).expect(200)["status"], "duplicate");
}
