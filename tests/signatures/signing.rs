//! New signatures, and who may not have one.

use crate::harness::*;

#[test]
fn refresh_signs_with_the_present_time_and_the_apps_own_secret() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(verified("stripe", &app));
    rig.change(&endpoint, json!({ "toleranceSeconds": 1000, "signingSecret": "whsec_app" }));
    let request = stripe(&endpoint, SECRET, 900, "{}");
    let aged = rig.send(&request).id();
    rig.finished(&aged)["attemptHistory"][0]["error"].mentions("Set signing to refresh");
    rig.replay(&aged, json!({ "signing": "refresh" })).expect(201);

    let seen = app.received(2);
    assert_eq!(seen[0].header("stripe-signature"), request.header("stripe-signature"));
    let header = seen[1].header("stripe-signature").unwrap();
    let (time, signature) = header[2..].split_once(",v1=").unwrap();
    assert_eq!(signature, hex_hmac("whsec_app", &[time.as_bytes(), b".{}"]));
    assert!(time.parse::<i64>().unwrap() >= rig.delivery(&aged)["receivedAt"].millis() / 1000);
}

#[test]
fn nothing_unverified_is_ever_signed() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "gitlab", "secret": SECRET }));
    let under_a_token = rig.send(&inbound(&endpoint).with("X-Gitlab-Token", SECRET).body("any")).id();
    rig.patch(&format!("/api/endpoints/{endpoint}"), json!({ "signing": "refresh" }))
        .error(400)
        .has(json!({ "field": "signing" }));
    rig.change(&endpoint, json!({ "provider": "github", "signing": "refresh" }));
    rig.change(&endpoint, json!({ "forwardUrl": app.url("/") })).has(json!({ "signing": "refresh" }));
    let forged = rig.send(&inbound(&endpoint).body("forged")).id();
    for id in [forged, under_a_token] {
        rig.replay(&id, json!({ "signing": "refresh" })).error(400);
        let copy = rig.replay(&id, json!({})).expect(201);
        rig.replay(copy["id"].text(), json!({ "signing": "refresh" })).error(400);
    }
    assert!(app.received(2).iter().all(|request| request.header("x-hub-signature-256").is_none()));
}

#[test]
fn every_provider_with_a_shared_secret_gives_a_sample_that_is_relayed() {
    let (rig, app) = (Rig::new(), App::always(200));
    let providers = rig.get("/api/providers").expect(200)["providers"].clone();
    assert_eq!(providers.list().len(), 153);
    for provider in providers.list().iter().filter(|provider| provider["canSample"] == true) {
        let (secret, scheme) = match provider["id"].text() {
            "hmac" | "token" => ("c2VjcmV0", json!({ "header": "X-Own" })),
            "braintree" => ("c2VjcmV0", json!({ "publicKey": "public" })),
            "basic" | "chargebee" | "postmark" => ("user:password", Value::Null),
            "adyen" => ("5ec2e7", Value::Null),
            _ => ("c2VjcmV0", Value::Null),
        };
        let endpoint = rig.endpoint(json!({
            "provider": provider["id"],
            "secret": secret,
            "scheme": scheme,
            "forwardUrl": app.url("/"),
        }));
        let signs_only_forms = ["mandrill", "plivo"].contains(&provider["id"].text());
        let own = if signs_only_forms { json!("mine=1") } else { json!({ "mine": "x".repeat(40) }) };
        for fields in [json!({}), json!({}), json!({ "body": own })] {
            let sample = rig.post(&format!("/api/endpoints/{endpoint}/send"), fields).expect(201);
            rig.finished(sample["id"].text()).has(json!({ "verification": "valid", "status": "delivered" }));
        }
    }
    assert!(app.seen().iter().all(|request| request.all("x-hookshelf-sample") == ["1"]));
    let stranger = rig.send(&inbound(&rig.relay(&app)).with("X-Hookshelf-Sample", "1")).id();
    rig.finished(&stranger);
    assert_eq!(app.seen().last().unwrap().header("x-hookshelf-sample"), None);
}

#[test]
fn a_captured_request_cannot_be_rearranged_into_a_new_signature() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("zoom", &app));
    rig.change(&endpoint, json!({ "signing": "refresh" }));
    let signature = format!("v0={}", hex_hmac(SECRET, &[b"v0:1:start:rest"]));
    rig.send(
        &inbound(&endpoint)
            .with("x-zm-signature", &signature)
            .with("x-zm-request-timestamp", "1:start")
            .body("rest"),
    );
    assert_eq!(app.received(1)[0].all("x-zm-signature"), [signature]);
}
