//! Cancelling what waits, and dismissing what failed or was refused.

use crate::harness::*;

fn act(rig: &Rig, endpoint: &str, action: &str, fields: Value) -> Value {
    rig.post(&format!("/api/endpoints/{endpoint}/{action}"), fields).expect(200)
}

#[test]
fn a_cancelled_backlog_is_not_sent_and_the_rest_is() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let destination = rig.destination(&endpoint, &app, json!({ "paused": true, "ordered": true }));
    let first = rig.deliver(&endpoint, "unwanted");
    rig.flood(&endpoint, 449);
    let until = rig.delivery(&rig.deliver(&endpoint, "wanted"))["id"].clone();
    assert_eq!(
        act(&rig, &endpoint, "cancel", json!({ "dryRun": true })),
        json!({ "matched": 451, "cancelled": 0 })
    );
    assert_eq!(act(&rig, &endpoint, "cancel", json!({ "search": "unwanted" }))["cancelled"], 1);
    assert_eq!(rig.client_json(&format!("cancel {endpoint}")), json!({ "matched": 450, "cancelled": 450 }));
    assert_eq!(act(&rig, &endpoint, "cancel", json!({}))["matched"], 0);

    let cancelled = rig.delivery(&first);
    cancelled.has(
        json!({ "status": "captured", "reason": "cancelled", "unresolved": false, "nextAttemptAt": null }),
    );
    cancelled["forwards"][0].has(json!({ "status": "skipped", "reason": "cancelled", "attempts": 0 }));
    assert_eq!(rig.patch(&destination, json!({ "paused": false })).expect(200)["pending"], 0);
    for fields in [json!({}), json!({ "status": "captured" }), json!({ "status": "delivered" })] {
        assert_eq!(act(&rig, &endpoint, "replay", fields)["queued"], 0);
    }
    assert_eq!(
        act(&rig, &endpoint, "replay", json!({ "status": "captured", "again": true, "dryRun": true }))["matched"],
        451
    );
    rig.replay(until.text(), json!({})).expect(201);
    rig.drained(&endpoint).has(json!({ "captured": 451, "delivered": 1, "unresolved": 0 }));
    assert_eq!(app.seen().iter().map(Message::text).collect::<Vec<_>>(), ["wanted"]);
    assert!(rig.get("/api/audit").text().contains("deliveries.cancel"));
}

#[test]
fn an_attempt_in_flight_finishes_and_is_not_retried() {
    for (answer, status, reason) in [
        (200, "delivered", json!(null)),
        (500, "captured", json!("cancelled")),
        (400, "captured", json!("cancelled")),
    ] {
        let (rig, gate) = (Rig::new(), Gate::default());
        let held = gate.clone();
        let app = App::new(move |_| {
            held.wait();
            crate::harness::answer(answer)
        });
        let endpoint = rig.relay(&app);
        let id = rig.deliver(&endpoint, "a");
        app.received(1);
        assert_eq!(act(&rig, &endpoint, "cancel", json!({}))["cancelled"], 1);
        rig.delivery(&id)["forwards"][0].has(json!({ "status": "pending", "reason": "cancelled" }));
        gate.open();
        rig.finished(&id)
            .has(json!({ "status": status, "reason": reason, "attempts": 1, "statusCode": answer }));
    }
}

#[test]
fn one_destination_can_be_cancelled_alone_and_a_replay_goes_to_it() {
    let (rig, app, other) = (Rig::new(), App::always(200), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let unwanted = rig.destination(&endpoint, &other, json!({ "name": "other", "paused": true }));
    let wanted = rig.destination(&endpoint, &app, json!({ "name": "app", "paused": true }));
    let id = rig.send(&github(&endpoint, SECRET, "1", "{}")).id();
    assert_eq!(rig.client_json(&format!("cancel {endpoint} --destination other"))["cancelled"], 1);
    for destination in [&unwanted, &wanted] {
        rig.patch(destination, json!({ "paused": false })).expect(200);
    }
    rig.finished(&id).has(json!({ "status": "delivered", "reason": null }));
    assert_eq!(rig.send(&github(&endpoint, SECRET, "1", "{}")).expect(200)["status"], "duplicate");
    rig.finished(rig.replay(&id, json!({})).expect(201)["id"].text());
    assert_eq!((app.count(), other.count()), (1, 1));

    let path = format!("/api/endpoints/{}/cancel", rig.endpoint(json!({})));
    let foreign = rig.get(&wanted).expect(200)["id"].clone();
    assert_eq!(rig.post(&path, json!({ "destinationId": foreign })).error(400)["field"], "destinationId");
    assert_eq!(rig.post(&path, json!({ "status": "skipped" })).error(400)["field"], "status");
}

#[test]
fn what_a_script_cancelled_does_not_keep_a_replay_from_the_others() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.relay(&app);
    rig.destination(
        &endpoint,
        &app,
        json!({ "transform": "function handler() { return { cancel: true } }" }),
    );
    let id = rig.deliver(&endpoint, "a");
    rig.finished(&id);
    rig.finished(rig.replay(&id, json!({})).expect(201)["id"].text());
    assert_eq!(app.count(), 2);
}

#[test]
fn dismissed_ones_stay_stored_and_only_a_replay_by_id_sends_them() {
    let (rig, app) = (Rig::new(), App::always(404));
    let endpoint = rig.endpoint(verified("github", &app));
    let failed = rig.send(&github(&endpoint, SECRET, "1", "{}")).id();
    let refused = rig.send(&github(&endpoint, "the next secret", "2", "{}")).id();
    rig.drained(&endpoint).has(json!({ "unresolved": 1, "refused": 1 }));
    assert_eq!(
        act(&rig, &endpoint, "dismiss", json!({ "dryRun": true })),
        json!({ "matched": 2, "dismissed": 0 })
    );
    assert_eq!(rig.client_json(&format!("dismiss {endpoint} --refused"))["dismissed"], 1);
    let key = rig.get("/api/failures").expect(200)["failures"][0]["key"].clone();
    assert_eq!(act(&rig, &endpoint, "dismiss", json!({ "failure": key }))["dismissed"], 1);

    rig.counts(&endpoint).has(json!({ "unresolved": 0, "refused": 0, "failed": 1, "captured": 1 }));
    assert_eq!(rig.get("/api/failures").expect(200)["failures"], json!([]));
    rig.delivery(&failed).has(json!({ "status": "failed", "dismissed": true, "unresolved": false }));
    rig.delivery(&refused)
        .has(json!({ "reason": "verification_failed", "dismissed": true, "recovered": false }));
    rig.change(&endpoint, json!({ "secret": "the next secret" }));
    assert_eq!(act(&rig, &endpoint, "recover", json!({}))["checked"], 0);
    assert_eq!(act(&rig, &endpoint, "replay", json!({}))["matched"], 0);
    assert!(rig.client(&format!("replay {refused}")).failure().contains("may be forged"));

    app.answer_from_now_on(200);
    assert_eq!(rig.finished(rig.replay(&failed, json!({})).expect(201)["id"].text())["status"], "delivered");
    assert_eq!((rig.delivery(&failed)["dismissed"].clone(), app.count()), (json!(false), 2));
}
