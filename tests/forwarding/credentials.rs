//! Passwords in destinations' URLs: where they go, and how long they stay.

use crate::harness::*;

fn with_credentials(app: &App, credentials: &str) -> String {
    format!("http://{credentials}@127.0.0.1:{}/", app.port)
}

fn refused_delivery(rig: &Rig, endpoint: &str) -> String {
    rig.send(&github(endpoint, "forged", "1", "{}")).id()
}

#[test]
fn a_request_that_failed_verification_gets_only_the_credentials_typed_for_it() {
    let (rig, app) = (Rig::new(), App::always(200));
    let url = with_credentials(&app, "user:password");
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET, "forwardUrl": url }));
    let refused = refused_delivery(&rig, &endpoint);
    rig.replay(&refused, json!({})).expect(201);
    app.received(1);
    rig.replay(&refused, json!({ "forwardUrl": url })).expect(201);
    app.received(2);
    rig.send(&github(&endpoint, SECRET, "2", "{}")).expect(200);
    let has_credentials: Vec<bool> =
        app.received(3).iter().map(|it| it.header("authorization").is_some()).collect();
    assert_eq!(has_credentials, [false, true, true]);
}

#[test]
fn a_listener_keeps_its_credentials_from_such_a_request_too() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let listener = rig.client(&format!("listen test --to {}", with_credentials(&app, "user:password")));
    until("it listens", || listener.log().contains("Listening"));
    rig.replay(&refused_delivery(&rig, &endpoint), json!({})).expect(201);
    app.received(1);
    rig.send(&github(&endpoint, SECRET, "2", "{}")).expect(200);
    let has_credentials: Vec<bool> =
        app.received(2).iter().map(|it| it.header("authorization").is_some()).collect();
    assert_eq!(has_credentials, [false, true]);
}

#[test]
fn a_one_off_url_is_masked_and_goes_with_its_deliveries() {
    let (rig, app) = (Rig::new(), App::always(200));
    let original = rig.deliver(&rig.endpoint(json!({})), "a");
    let copies = ["sk_live_key:", "sk_live_key", "user:sk_live_key", "user:sk_live_key"].map(|credentials| {
        let copy = rig.replay(&original, json!({ "forwardUrl": with_credentials(&app, credentials) }));
        rig.finished(copy.expect(201)["id"].text())
    });
    assert!(!json!(copies).to_string().contains("sk_live_key"));
    let left = copies.map(|copy| {
        rig.delete(&format!("/api/deliveries/{}", copy["id"].text())).expect(204);
        rig.rows("destination")
    });
    assert_eq!(left[2..], [1, 0]);
}
