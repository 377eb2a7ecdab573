//! Providers' replies, handshakes and secrets, through real ingest.

use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};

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

pub fn twilio(rest: &str, signed_url: &str) -> Message {
    let mac = Hmac::<sha1::Sha1>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = mac.chain_update(format!("{signed_url}Bodyhi there")).finalize().into_bytes();
    inbound(rest)
        .with("Content-Type", FORM)
        .with("X-Twilio-Signature", BASE64.encode(&signature))
        .body("Body=hi+there")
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
