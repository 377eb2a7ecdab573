//! Each finding, provoked through real ingest.

use data_encoding::{BASE64, HEXLOWER};

use crate::harness::*;

const BODY: &str = r#"{"a":1.0,"b":[]}"#;

/// The findings for a request that is refused.
#[track_caller]
fn findings(rig: &Rig, request: &Message) -> Value {
    let reply = rig.send(request);
    assert_eq!(reply.error(401)["message"], "The request was not verified.");
    let diagnosis = rig.get(&format!("/api/deliveries/{}/diagnosis", reply.id()));
    for hidden in [SECRET, &hex_hmac(SECRET, &[&request.body])] {
        assert!(!diagnosis.text().contains(hidden));
    }
    diagnosis.expect(200)["findings"].clone()
}

#[track_caller]
fn proves(rig: &Rig, request: &Message, code: &str, words: &str) {
    let found = findings(rig, request);
    found[0].has(json!({ "code": code, "proven": true }));
    found[0]["message"].mentions(words);
}

#[test]
fn each_mistake_with_a_secret_or_a_body_is_proven() {
    let rig = Rig::with(0, &[]);
    let create = |name: &str, secret: &str| {
        rig.endpoint(json!({ "name": name, "provider": "github", "secret": secret }))
    };
    let own = create("own", SECRET);
    let signed = |secret: &str| github(&own, secret, "1", BODY);
    proves(&rig, &signed(&format!("{SECRET}\n")), "secret_whitespace", "sender's copy");
    proves(&rig, &signed(&SECRET["whsec_".len()..]), "secret_encoding", "prefix");
    proves(&rig, &signed(SECRET).body("{\n  \"a\": 1.0,\n  \"b\": []\n}"), "body_reformatted", "compactly");
    proves(
        &rig,
        &github(&own, SECRET, "1", "{\n    \"a\": [\n        1\n    ]\n}").body(r#"{"a":[1]}"#),
        "body_reformatted",
        "four",
    );
    proves(&rig, &github(&own, SECRET, "1", "a\r\nb").body("a\nb"), "body_line_endings", "became LF");
    proves(&rig, &signed(SECRET).body(format!("\u{feff}{BODY}")), "body_line_endings", "byte-order");
    create("Staging", "another");
    proves(&rig, &signed("another"), "secret_of_other_endpoint", "Staging");
    let quoted = create("quoted", &format!("\"{SECRET}\""));
    proves(&rig, &github(&quoted, SECRET, "1", BODY), "secret_whitespace", "saved here");

    let hex = hex_hmac(SECRET, &[BODY.as_bytes()]);
    let base64 = BASE64.encode(&HEXLOWER.decode(hex.as_bytes()).unwrap());
    for (value, words) in [
        (format!("sha256={}", hex.to_uppercase()), "upper-case"),
        (format!("sha256={base64}"), "base64"),
        (hex, "prefix"),
    ] {
        proves(&rig, &inbound(&own).with("X-Hub-Signature-256", value).body(BODY), "digest_encoding", words);
    }
}

#[test]
fn a_wrong_provider_url_or_clock_is_proven() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": SECRET }));
    proves(&rig, &github(&endpoint, SECRET, "1", BODY), "wrong_provider", "GitHub (github),");
    proves(&rig, &stripe(&endpoint, SECRET, 4000, BODY), "clock_skew", "is 400");
    rig.change(&endpoint, json!({ "provider": "twilio" }));
    let request =
        twilio(&endpoint, &format!("https://h.example/in/{endpoint}")).with("Host", "h.example:3000");
    proves(&rig, &request, "url_mismatch", "HOOKSHELF_PUBLIC_URL to https://h.example.");
}

#[test]
fn a_merely_wrong_secret_proves_nothing_until_the_right_one_is_tried() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": "whsec_old" }));
    let request = stripe(&endpoint, SECRET, 0, BODY);
    let found = findings(&rig, &request);
    assert_eq!((found.each("code"), found.each("proven")), (json!(["unknown"]), json!([false])));
    found.mentions("Workbench");
    let trial = rig
        .post(&format!("/api/deliveries/{}/diagnosis", rig.send(&request).id()), json!({ "secret": SECRET }));
    assert_eq!(trial.expect(200), json!({ "result": "valid", "findings": [] }));
    rig.send(&request).error(401);

    let unsigned = findings(&rig, &inbound(&endpoint).body(BODY));
    assert_eq!(unsigned.each("code"), json!(["no_signature"]));
    unsigned.mentions("Stripe-Signature");
}

#[test]
fn every_vector_can_be_posted_whole() {
    let rig = Rig::with(0, &[]);
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/shared/signature/vectors")).unwrap();
    let files: Vec<Value> = files
        .map(|file| serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap())
        .collect();
    assert_eq!(files.len(), 150);
    for vector in files.iter().flat_map(JsonExt::list) {
        let mut vector = vector.clone();
        // With this, nothing is requested of a provider.
        vector["fetched"] = vector.get("fetched").cloned().unwrap_or(json!({}));
        let verified = rig.post("/api/verify", vector.clone()).expect(200);
        match vector["expect"].as_str().unwrap() {
            "handshake" => assert_eq!(verified["handshakeStatus"], vector["reply"]["status"]),
            "handshake_refused" => assert!(verified["handshakeStatus"].as_u64().unwrap() >= 400),
            result => verified.has(
                json!({ "result": result, "eventId": vector["eventId"], "eventType": vector["eventType"] }),
            ),
        }
    }
    assert_eq!(rig.rows("delivery"), 0);
}

#[test]
fn a_sender_with_another_endpoints_url_is_not_told_to_change_this_one() {
    let rig = Rig::with(0, &[]);
    let payments = rig.endpoint(json!({ "provider": "stripe", "secret": "whsec_other" }));
    rig.endpoint(json!({ "name": "Code", "provider": "github", "secret": SECRET }));
    proves(&rig, &github(&payments, SECRET, "1", BODY), "secret_of_other_endpoint", "Code");
}
