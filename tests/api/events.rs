//! The event stream.

use crate::harness::*;

#[test]
fn it_shows_arrivals_and_what_a_forwarder_did() {
    let (mut rig, gate) = (Rig::with(0, &[]), Gate::default());
    let (endpoint, other) = (rig.relay(&App::behind(&gate)), rig.endpoint(json!({})));
    let mut events = rig.events(&format!("?endpoint={endpoint}"));
    rig.deliver(&other, "not shown");
    let id = rig.deliver(&endpoint, "x");
    assert_eq!(events.event(), ("delivery".into(), rig.list(&endpoint, "")[0].clone()));
    rig.add_forwarder();
    events.event().1.has(json!({ "id": id, "status": "pending", "attempts": 1 }));
    gate.open();
    events.event().1.has(json!({ "id": id, "status": "delivered" }));
    rig.change(&endpoint, json!({ "name": "new" }));
    assert_eq!(events.event(), ("endpoint".into(), json!({ "id": endpoint })));
    assert_eq!(events.frame().unwrap(), ": heartbeat\n\n");
}

#[test]
fn a_client_that_reconnects_is_told_to_reload_once() {
    let rig = Rig::with(0, &[]);
    assert!(rig.events("").frame().unwrap().contains("id: "));
    let mut events =
        Events::open(rig.port, &Message::request("GET", "/api/events").with("Last-Event-ID", "0")).unwrap();
    assert_eq!(events.event().0, "resync");
    rig.endpoint(json!({}));
    assert_eq!(events.event().0, "endpoint");
}

#[test]
fn streams_are_limited_and_a_closed_one_frees_its_place() {
    let rig = Rig::with(0, &[("MAX_EVENT_STREAMS", "1")]);
    let first = rig.events("");
    rig.get("/api/events").error(503)["message"].mentions("HOOKSHELF_MAX_EVENT_STREAMS");
    drop(first);
    until("a free place", || Events::open(rig.port, &Message::request("GET", "/api/events")).is_ok());
}

#[test]
fn head_takes_no_place() {
    let rig = Rig::with(0, &[("MAX_EVENT_STREAMS", "1")]);
    let _probe = Events::open(rig.port, &Message::request("HEAD", "/api/events")).unwrap();
    assert!(rig.events("").frame().is_some());
}
