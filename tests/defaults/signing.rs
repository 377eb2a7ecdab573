//! `signing: auto`.

use crate::harness::*;

#[test]
fn the_original_goes_while_it_can_pass_and_a_new_one_after_that() {
    let (rig, app) = (Rig::new(), App::new(|request| answer(if passes_stripe(request) { 200 } else { 400 })));
    let endpoint = rig.endpoint(verified("stripe", &app));
    let (fresh, aging) =
        (stripe(&endpoint, SECRET, 0, r#"{"id":"1"}"#), stripe(&endpoint, SECRET, 298, r#"{"id":"2"}"#));
    assert_eq!(rig.finished(&rig.send(&fresh).id())["status"], "delivered");
    assert_eq!(app.seen()[0].all("stripe-signature"), fresh.all("stripe-signature"));

    let id = rig.send(&aging).id();
    rig.finished(&id);
    until("it has aged", || !passes_stripe(&aging));
    assert_eq!(rig.finished(rig.replay(&id, json!({})).expect(201)["id"].text())["status"], "delivered");
    let original = rig.replay(&id, json!({ "signing": "original" })).expect(201);
    assert_eq!(rig.finished(original["id"].text())["status"], "failed");
}

#[test]
fn what_was_too_old_on_arrival_or_never_verified_is_not_signed() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("stripe", &app));
    rig.change(&endpoint, json!({ "toleranceSeconds": 9000 }));
    let (old, forged) = (stripe(&endpoint, SECRET, 3600, "{}"), stripe(&endpoint, "wrong", 3600, "{}"));
    rig.finished(&rig.send(&old).id());
    rig.replay(&rig.send(&forged).id(), json!({})).expect(201);
    let seen = app.received(2);
    assert_eq!(
        [&seen[0], &seen[1]].map(|it| it.all("stripe-signature")),
        [old, forged].map(|it| it.all("stripe-signature"))
    );
}

#[test]
fn a_signed_url_goes_once_more_for_the_apps_own() {
    let rig = Rig::with(1, &[("PUBLIC_URL", "https://hooks.example.com")]);
    let own = App::new(|request| {
        let expected = twilio("", &format!("http://{}/hook", request.all("host").concat()));
        answer(if request.all("x-twilio-signature") == expected.all("x-twilio-signature") {
            200
        } else {
            403
        })
    });
    for (app, status) in [(own, "delivered"), (App::always(403), "failed")] {
        let endpoint = rig.endpoint(verified("twilio", &app));
        let request = twilio(&endpoint, &format!("https://hooks.example.com/in/{endpoint}"));
        assert_eq!((&rig.finished(&rig.send(&request).id())["status"], app.count()), (&json!(status), 2));
        assert_eq!(app.seen()[0].all("x-twilio-signature"), request.all("x-twilio-signature"));
    }
}

#[test]
fn a_probe_gets_that_second_try_too() {
    let (rig, missing) = (Rig::with(1, &[("PUBLIC_URL", "https://hooks.example.com")]), App::always(404));
    let endpoint = rig.endpoint(verified("twilio", &missing));
    let request = twilio(&endpoint, &format!("https://hooks.example.com/in/{endpoint}"));
    (0..3).for_each(|_| drop(rig.finished(&rig.send(&request).id())));
    let original = request.all("x-twilio-signature");
    let app = App::new(move |it| answer(if it.all("x-twilio-signature") == original { 403 } else { 200 }));
    let id = rig.change(&endpoint, json!({ "forwardUrl": app.url("/") }))["destinations"][0]["id"].clone();
    rig.post(&format!("/api/destinations/{}/retry", id.text()), json!({})).expect(204);
    until("the replay", || rig.counts(&endpoint)["delivered"] == 3);
}

#[test]
fn a_script_does_not_make_an_old_request_fresh_where_no_age_is_checked() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "zoom", "secret": SECRET }));
    rig.destination(
        &endpoint,
        &app,
        json!({ "transform": "function handler(w) { w.body = 'new'; return w }" }),
    );
    let signature = format!("v0={}", hex_hmac(SECRET, &[b"v0:1700000000:{}"]));
    let old =
        inbound(&endpoint).with("x-zm-request-timestamp", "1700000000").with("x-zm-signature", signature);
    assert_eq!(rig.finished(&rig.send(&old.body("{}")).id())["status"], "delivered");
    assert_eq!(app.seen()[0].header("x-zm-signature"), None);
}

#[test]
fn a_changed_body_goes_without_the_senders_credentials() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let script = "function handler(w) { if (w.payload.change) w.payload = { n: w.payload.n }; return w }";
    rig.destination(&endpoint, &app, json!({ "transform": script }));
    for body in [r#"{"change":false}"#, r#"{"change":true,"n":7615917337495251231}"#] {
        rig.finished(
            &rig.send(&inbound(&endpoint).bearer("b").with("Cookie", "c=d").with("X-Token", "t").body(body))
                .id(),
        );
    }
    let credentials =
        |request: &Message| ["authorization", "cookie", "x-token"].map(|name| request.all(name).concat());
    let seen = app.seen();
    assert_eq!([credentials(&seen[0]), credentials(&seen[1])], [["Bearer b", "c=d", "t"], ["", "", ""]]);
    assert_eq!(seen[1].text(), r#"{"n":7615917337495251231}"#);
}
