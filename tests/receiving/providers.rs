//! Providers' replies, handshakes and secrets, through real ingest.

use data_encoding::BASE64;

use crate::harness::*;

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn slack_gets_its_challenge_and_empty_replies() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("slack", &app));
    let challenge = r#"{"type":"url_verification","challenge":"<b>"}"#;
    let reply = rig.send(&slack(&endpoint, challenge));
    assert_eq!(reply.expect(200), json!({ "challenge": "<b>" }));
    rig.delivery(&reply.id()).has(json!({ "status": "captured", "reason": "handshake" }));
    rig.send(&inbound(&endpoint).body(challenge)).error(401);

    let form = "command=%2Fgo&text=a+b%20c&x=1&x=2";
    let reply = rig.send(&slack(&endpoint, form).with("Content-Type", FORM));
    assert_eq!((reply.status(), reply.text()), (200, String::new()));
    rig.finished(&reply.id()).has(json!({ "status": "delivered", "eventType": "/go" }));
    assert_eq!(app.seen().iter().map(Message::text).collect::<Vec<_>>(), [form]);
}

#[test]
fn twilio_verifies_behind_a_proxy_given_its_headers() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "twilio", "secret": SECRET }));
    let request = twilio(&endpoint, &format!("https://h:4433/in/{endpoint}"));
    rig.send(&request).error(401);
    let reply =
        rig.send(&request.with("X-Forwarded-Proto", "https").with("X-Forwarded-Host", "h:4433, inner"));
    assert_eq!((reply.status(), reply.text()), (200, "<Response/>".into()));
    assert_eq!(reply.all("content-type"), ["text/xml"]);
}

#[test]
fn the_public_url_is_what_providers_call_and_sign() {
    let rig = Rig::with(0, &[("PUBLIC_URL", "https://h:4433/hooks/")]);
    let endpoint = rig.endpoint(json!({ "provider": "twilio", "secret": SECRET }));
    let url = format!("https://h:4433/hooks/in/{endpoint}");
    assert_eq!(rig.read_endpoint(&endpoint)["url"], url);
    rig.send(&twilio(&format!("{endpoint}/a?b=%20"), &format!("{url}/a?b=%20"))).expect(200);
}

#[test]
fn a_secret_that_the_provider_sends_is_forwarded_but_never_shown() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("telegram", &app));
    let header = "x-telegram-bot-api-secret-token";
    let id = rig.send(&inbound(&endpoint).with(header, SECRET).body(r#"{"update_id":5,"message":{}}"#)).id();
    rig.change(&endpoint, json!({ "provider": null, "secret": null }));
    let delivery = rig.finished(&id);
    delivery.has(json!({ "eventId": "5", "eventType": "message" }));
    assert_eq!(delivery["headers"][0], json!([header, "***"]));
    assert_eq!(app.seen()[0].all(header), [SECRET]);
}

#[test]
fn the_tolerance_holds_for_the_very_next_request() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": SECRET }));
    let old = stripe(&endpoint, SECRET, 600, "{}");
    assert_eq!(rig.send(&old).error(401)["code"], "timestamp_out_of_tolerance");
    rig.change(&endpoint, json!({ "toleranceSeconds": 900 }));
    rig.send(&old).expect(200);
}

#[test]
fn handshakes_are_answered_kept_and_not_forwarded() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(verified("meta", &app));
    rig.change(&endpoint, json!({ "verifyToken": "chosen" }));
    let get = |query: &str| Message::request("GET", &format!("/in/{endpoint}?{query}"));
    let meta =
        |token: &str| get(&format!("hub.mode=subscribe&hub.verify_token={token}&hub.challenge=%3Cb%3E"));
    let signed = |name: &str, body: &str| {
        let digest = data_encoding::HEXLOWER.decode(hex_hmac(SECRET, &[body.as_bytes()]).as_bytes()).unwrap();
        inbound(&endpoint).with(name, BASE64.encode(&digest)).body(body)
    };
    for (provider, request, status, answer) in [
        ("meta", meta("chosen"), 200, "<b>"),
        ("meta", meta("guess"), 403, ""),
        ("dropbox", get("challenge=a%20b"), 200, "a b"),
        ("microsoft-graph", inbound(&format!("{endpoint}?validationToken=a+b")), 200, "a b"),
        ("woocommerce", inbound(&endpoint).body("webhook_id=7"), 200, ""),
        ("line", signed("X-Line-Signature", r#"{"events":[]}"#), 200, ""),
        ("xero", signed("X-Xero-Signature", r#"{"events":[ ]}"#), 200, ""),
    ] {
        rig.change(&endpoint, json!({ "provider": provider }));
        let reply = rig.send(&request);
        assert_eq!((reply.status(), reply.text().as_str()), (status, answer), "{provider}");
        assert_eq!(reply.all("x-content-type-options"), ["nosniff"]);
        let stored = rig.delivery(&reply.id());
        assert!(stored["reason"] == "handshake" && !stored.to_string().contains("chosen"), "{stored}");
    }
    let refusal = rig.send(&inbound(&endpoint).with("X-Xero-Signature", "wrong"));
    assert_eq!((refusal.status(), refusal.body.len()), (401, 0));

    rig.change(
        &endpoint,
        json!({ "provider": "standard-webhooks", "secret": "whsec_FAKEfakeFAKEfakeFAKEfakeFAKE+/00" }),
    );
    let reply = rig.send(&inbound(&endpoint).with("webhook-challenge", "fake-challenge"));
    assert_eq!(reply.all("webhook-challenge-response"), ["v1,EHlNG79vdhi6JW6YFV3+gH/fnXmN0B8YtLr0FlrwJlQ="]);
}

#[test]
fn zoom_is_answered_only_after_it_verifies_and_with_the_secret_that_did() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "zoom", "secret": "new", "previousSecret": SECRET }));
    let body = r#"{"event":"endpoint.url_validation","payload":{"plainToken":"T"}}"#;
    let request = |secret: &str| {
        let signature = format!("v0={}", hex_hmac(secret, &[b"v0:1:", body.as_bytes()]));
        inbound(&endpoint).with("x-zm-request-timestamp", "1").with("x-zm-signature", signature).body(body)
    };
    for secret in ["new", SECRET] {
        assert_eq!(
            rig.send(&request(secret)).expect(200),
            json!({ "plainToken": "T", "encryptedToken": hex_hmac(secret, &[b"T"]) })
        );
    }
    rig.change(&endpoint, json!({ "previousSecret": null })).has(json!({ "hasPreviousSecret": false }));
    rig.send(&request(SECRET)).error(401);
}

#[test]
fn a_user_can_describe_a_scheme_and_an_answer() {
    let rig = Rig::with(0, &[]);
    let scheme = json!({
        "header": "X-Sig", "algorithm": "sha256", "encoding": "hex", "prefix": "v=", "eventIdHeader": "X-Id",
    });
    let endpoint = rig.endpoint(json!({ "provider": "hmac", "secret": SECRET, "scheme": scheme }));
    let request = inbound(&endpoint)
        .with("X-Id", "7")
        .with("X-Sig", format!("v={}", hex_hmac(SECRET, &[b"a"])))
        .body("a");
    assert_eq!([(); 2].map(|()| rig.send(&request).expect(200)["status"].clone()), ["captured", "duplicate"]);

    let response = json!({ "status": 503, "contentType": "text/html", "body": "<script>" });
    rig.change(
        &endpoint,
        json!({ "provider": "token", "scheme": { "header": "X-Key" }, "response": response }),
    );
    let reply = rig.send(&inbound(&endpoint).with("X-Key", SECRET));
    assert_eq!((reply.status(), reply.text().as_str()), (503, "<script>"));
    assert!(reply.header("content-security-policy").unwrap().contains("sandbox"));
    let misplaced = rig.send(&inbound(&endpoint).with("Authorization", format!("Bearer {SECRET}")));
    assert_eq!(misplaced.status(), 401);
    for id in [reply.id(), misplaced.id()] {
        assert!(!rig.delivery(&id).to_string().contains(SECRET));
    }
    for (fields, field) in [
        (json!({ "scheme": null }), "scheme"),
        (json!({ "scheme": { "header": "a b" } }), "scheme.header"),
        (json!({ "response": { "status": 99 } }), "response.status"),
    ] {
        assert_eq!(rig.patch(&format!("/api/endpoints/{endpoint}"), fields).error(400)["field"], field);
    }
}
