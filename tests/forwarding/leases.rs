//! Several forwarders, and forwarders that die or freeze.

use std::collections::BTreeSet;

use crate::harness::*;

pub(super) const SHORT_LEASE: [(&str, &str); 2] = [("FORWARD_TIMEOUT_MS", "1500"), ("LEASE_MS", "2000")];

#[test]
fn three_forwarders_send_a_thousand_deliveries_once_each() {
    let (rig, app) = (Rig::with(3, &[]), App::always(200));
    let endpoint = rig.relay(&app);
    rig.flood(&endpoint, 1000);
    assert_eq!(rig.drained(&endpoint)["delivered"], 1000);
    let bodies: BTreeSet<String> = app.seen().iter().map(Message::text).collect();
    assert_eq!((app.count(), bodies.len()), (1000, 1000));
}

#[test]
fn a_killed_forwarders_attempt_is_taken_over_and_spends_nothing() {
    let (mut rig, gate) = (Rig::with(1, &SHORT_LEASE), Gate::default());
    let app = App::behind(&gate);
    let endpoint = rig.endpoint(json!({ "forwardUrl": app.url("/"), "retry": { "maxAttempts": 1 } }));
    let id = rig.deliver(&endpoint, "x");
    app.received(1);
    rig.forwarders.clear();
    gate.open();
    rig.add_forwarder();

    let delivery = rig.finished(&id);
    delivery.has(json!({ "status": "delivered", "attempts": 2 }));
    let history = &delivery["attemptHistory"];
    history[0]["error"].mentions("lost");
    assert!(history[1]["startedAt"].millis() - history[0]["startedAt"].millis() >= 2000);
    assert_eq!(app.seen()[1].all("x-hookshelf-attempt"), ["2"]);
}

#[test]
fn a_forwarder_frozen_past_its_lease_cannot_settle() {
    let (mut rig, gate) = (Rig::with(1, &SHORT_LEASE), Gate::default());
    let held = gate.clone();
    let app = App::new(move |request| {
        held.wait();
        answer(if request.all("x-hookshelf-attempt") == ["1"] { 400 } else { 200 })
    });
    let id = rig.deliver(&rig.relay(&app), "x");
    app.received(1);
    rig.forwarders[0].signal(Signal::STOP);
    gate.open();
    rig.add_forwarder();
    let taken_over = rig.finished(&id);
    assert_eq!(taken_over["status"], "delivered");

    rig.forwarders[0].signal(Signal::CONT);
    until("the late settle", || rig.forwarders[0].log().contains("not recorded"));
    assert_eq!(rig.delivery(&id), taken_over);
}

#[test]
fn forwarding_goes_on_without_the_receiver() {
    let (mut rig, app) = (Rig::with(0, &[]), App::always(200));
    rig.flood(&rig.relay(&app), 50);
    rig.receiver.signal(Signal::KILL);
    rig.add_forwarder();
    assert_eq!(app.received(50).len(), 50);
}
