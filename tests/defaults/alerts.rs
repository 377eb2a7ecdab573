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
