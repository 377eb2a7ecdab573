//! Sending one delivery again.

use crate::harness::*;

#[test]
fn a_replay_is_a_new_delivery_and_resolves_the_original() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(verified("github", &app));
    let id = rig.send(&github(&endpoint, SECRET, "X", "{}")).id();
    let original = rig.finished(&id);
    app.answer_from_now_on(200);

    let copy = rig.send(&Message::request("POST", &format!("/api/deliveries/{id}/replay"))).expect(201);
    copy.has(json!({ "replayOf": id, "status": "pending", "verification": "valid", "eventId": "X" }));
    assert_eq!(rig.finished(copy["id"].text())["status"], "delivered");
    assert_eq!(app.seen()[1].id(), copy["id"].text());
    rig.delivery(&id).has(json!({
        "status": "failed", "unresolved": false, "replays": [copy["id"]], "attemptHistory": original["attemptHistory"],
    }));
    rig.counts(&endpoint).has(json!({ "failed": 1, "delivered": 1, "unresolved": 0 }));
}

#[test]
fn a_replay_to_another_url_goes_there_alone_and_resolves_nothing() {
    let (rig, app, other) = (Rig::new(), App::always(400), App::always(200));
    let endpoint = rig.relay(&app);
    let id = rig.deliver(&format!("{endpoint}/a?b"), "x");
    rig.finished(&id);
    let copy = rig.replay(&id, json!({ "forwardUrl": other.url("/other") })).expect(201);
    assert_eq!(rig.finished(copy["id"].text())["status"], "delivered");
    assert_eq!((other.seen()[0].target(), app.count()), ("/other/a?b", 1));
    assert_eq!(rig.delivery(&id)["unresolved"], true);

    let destinations = rig.read_endpoint(&endpoint)["destinations"].each("id");
    assert_eq!(destinations.list().len(), 1);
    rig.replay(&id, json!({ "destinationId": destinations[0] })).expect(201);
    assert_eq!(rig.delivery(&id)["unresolved"], false);
}

#[test]
fn a_refused_delivery_can_be_replayed_and_stays_unverified() {
    let (rig, app) = (Rig::new(), App::always(200));
    let id = rig.deliver(&rig.endpoint(verified("github", &app)), "unsigned");
    assert_eq!(rig.replay(&id, json!({})).expect(201)["verification"], "missing_signature");
    assert_eq!(app.received(1)[0].text(), "unsigned");
}

#[test]
fn a_replay_needs_somewhere_to_go() {
    let rig = Rig::with(0, &[]);
    let id = rig.deliver(&rig.endpoint(json!({})), "x");
    rig.replay(&id, json!({})).error(409)["message"].mentions("forwardUrl");
    assert_eq!(rig.replay(&id, json!({ "forwardUrl": "localhost:4000" })).error(400)["field"], "forwardUrl");
    let foreign = &rig.read_endpoint(&rig.relay_to(NOWHERE))["destinations"][0]["id"];
    assert_eq!(rig.replay(&id, json!({ "destinationId": foreign })).error(400)["field"], "destinationId");
    rig.replay("00000000000", json!({})).error(404);
}
