//! Alerts that come before anything is lost.

use crate::harness::*;

#[test]
fn cannot_store_needs_no_database() {
    let chat = App::always(200);
    let rig = Rig::with(0, &[("ALERT_URL", &chat.url("/"))]);
    let endpoint = rig.endpoint(json!({}));
    let lock = rig.scratch.hold_write_lock();
    let told = |state: &str| {
        chat.seen().iter().any(|it| it.text().contains("cannot_store") && it.text().contains(state))
    };
    until("the alert", || rig.send(&inbound(&endpoint)).status() == 503 && told("firing"));
    drop(lock);
    until("the all clear", || rig.send(&inbound(&endpoint)).status() == 200 && told("resolved"));
}

#[test]
fn discords_deliberately_bad_ping_is_no_cause_for_an_alert() {
    let rig = Rig::with(0, &[]);
    let key = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
    let endpoint = rig.endpoint(json!({ "provider": "discord", "secret": key }));
    let send = |body: &str| {
        let request = inbound(&endpoint).with("X-Signature-Ed25519", "00".repeat(64));
        assert_eq!(rig.send(&request.with("X-Signature-Timestamp", "1").body(body)).status(), 401);
    };
    (0..10).for_each(|_| send(r#"{"type":1}"#));
    assert_eq!(rig.counts(&endpoint)["refused"], 0);
    assert_eq!(rig.get("/api/alerts").expect(200)["alerts"], json!([]));
    send(r#"{"type":2}"#);
    assert_eq!(rig.counts(&endpoint)["refused"], 1);
}

#[test]
fn an_error_in_housekeeping_is_logged() {
    let rig = Rig::start(Scratch::on_sqlite(&[("RETENTION_SECONDS", "1")]), 0);
    rig.scratch
        .execute("CREATE TRIGGER stuck BEFORE DELETE ON delivery BEGIN SELECT raise(ABORT, 'made up'); END");
    rig.deliver(&rig.endpoint(json!({})), "x");
    rig.receiver.logged("housekeeping failed");
}
