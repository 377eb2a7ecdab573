//! Batches whose items each become a delivery.

use crate::harness::*;

const BATCH: &str = r#"{"v":1,"events":[{"id":"a","who":"ann"}, {"id":"b","who":"bad"}]}"#;

fn splitting(rig: &Rig, app: &App, secret: &str) -> String {
    let scheme = json!({ "eventIdPointer": "/id" });
    let fields = json!({ "provider": "github", "secret": secret, "split": "/events", "subject": "/who", "scheme": scheme });
    let endpoint = rig.endpoint(fields);
    rig.destination(&endpoint, app, json!({ "ordered": true }));
    endpoint
}

/// It verifies as a GitHub app would, and rejects one item.
fn picky_app() -> App {
    App::new(|request| {
        let expected = format!("sha256={}", hex_hmac(SECRET, &[request.text().as_bytes()]));
        let is_signed = request.header("x-hub-signature-256") == Some(expected);
        answer(if !is_signed {
            401
        } else if request.text().contains("bad") {
            422
        } else {
            200
        })
    })
}

#[test]
fn each_item_is_signed_anew_and_fails_or_repeats_alone() {
    let (rig, app) = (Rig::new(), picky_app());
    let endpoint = splitting(&rig, &app, SECRET);
    let batch = rig.send(&github(&endpoint, SECRET, "1", BATCH)).id();
    rig.drained(&endpoint).has(json!({ "captured": 1, "delivered": 1, "failed": 1 }));
    rig.delivery(&batch).has(json!({ "status": "captured", "reason": "split", "bodyText": BATCH }));
    assert_eq!(app.seen()[0].text(), r#"{"v":1,"events":[{"id":"a","who":"ann"}]}"#);
    let failed = rig.list(&endpoint, "subject=bad")[0].clone();
    failed.has(json!({ "splitOf": batch, "eventId": "b", "statusCode": 422 }));

    rig.send(&github(&endpoint, SECRET, "2", BATCH)).expect(200);
    rig.drained(&endpoint)
        .has(json!({ "captured": 2, "delivered": 1, "duplicate": 1, "failed": 2, "unresolved": 1 }));
    assert_eq!(
        rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({ "status": "captured" })).expect(200)["matched"],
        0
    );
}

#[test]
fn erasing_an_item_takes_its_batch_and_leaves_the_other_items() {
    let (rig, app) = (Rig::new(), picky_app());
    let endpoint = splitting(&rig, &app, SECRET);
    rig.send(&github(&endpoint, SECRET, "1", BATCH)).expect(200);
    rig.drained(&endpoint);
    assert_eq!(rig.post("/api/erase", json!({ "subject": "ann" })).expect(200)["erased"], 2);
    assert_eq!(rig.list(&endpoint, "").each("subject"), json!(["bad"]));
}

#[test]
fn a_refused_batch_is_not_split_until_it_is_recovered() {
    let (rig, app) = (Rig::new(), picky_app());
    let endpoint = splitting(&rig, &app, "wrong");
    rig.send(&github(&endpoint, SECRET, "1", BATCH)).error(401);
    rig.counts(&endpoint).has(json!({ "captured": 1, "pending": 0 }));
    rig.change(&endpoint, json!({ "secret": SECRET }));
    for is_dry_run in [true, false] {
        let counts = rig
            .post(&format!("/api/endpoints/{endpoint}/recover"), json!({ "dryRun": is_dry_run }))
            .expect(200);
        counts.has(json!({ "checked": 1, "released": 2 }));
    }
    rig.drained(&endpoint).has(json!({ "delivered": 1, "failed": 1, "refused": 0 }));
    assert_eq!(rig.post("/api/erase", json!({ "subject": "ann" })).expect(200)["erased"], 3);
}

#[test]
fn a_body_that_is_no_batch_goes_whole_and_says_why() {
    let (rig, app) = (Rig::new(), picky_app());
    let endpoint = splitting(&rig, &app, SECRET);
    let delivery = rig.finished(&rig.send(&github(&endpoint, SECRET, "1", r#"{"events":[]}"#)).id());
    delivery
        .has(json!({ "status": "delivered", "splitOf": null, "notSplit": "it has no items", "query": "" }));
}

#[test]
fn the_largest_batch_arrives_compressed_and_its_items_are_filtered() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "split": "", "scheme": { "eventIdPointer": "/n" } }));
    rig.destination(&endpoint, &app, json!({ "filter": { "body": { "/n": 9_999 } } }));
    let batch = Value::from_iter((0..10_000).map(|n| json!({ "n": n }))).to_string();
    rig.send(&inbound(&endpoint).with("content-encoding", "gzip").body(gzip(batch))).expect(200);
    rig.drained(&endpoint).has(json!({ "captured": 10_000, "delivered": 1 }));
    assert_eq!(
        (app.seen()[0].text().as_str(), app.seen()[0].header("content-encoding")),
        (r#"[{"n":9999}]"#, None)
    );
}

#[test]
fn a_signature_that_cannot_be_made_anew_is_left_out_with_a_warning() {
    let vectors: Value = include_str!("../../shared/signature/vectors/sendgrid.json").parse().unwrap();
    let vector = vectors.list().first().unwrap();
    let (rig, app) = (Rig::new(), App::always(200));
    let fields = json!({ "provider": "sendgrid", "secret": vector["secret"], "split": true, "forwardUrl": app.url("/") });
    let endpoint = rig.endpoint(fields);
    rig.read_endpoint(&endpoint)["warnings"][0].mentions("go without one");
    let headers = vector["headers"].list().iter();
    let request =
        headers.fold(inbound(&endpoint), |request, pair| request.with(pair[0].text(), pair[1].text()));
    rig.send(&request.body(data_encoding::BASE64.decode(vector["bodyBase64"].text().as_bytes()).unwrap()))
        .expect(200);
    assert_eq!(app.received(1)[0].header("x-twilio-email-event-webhook-signature"), None);
    let item = rig.list(&endpoint, "")[0].clone();
    assert!(item["eventId"].is_string() && item["eventType"].is_string(), "{item}");
}
