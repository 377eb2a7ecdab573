//! From failing deliveries to their causes, and back to the app.

use data_encoding::BASE64;

use crate::harness::*;

/// Two bugs, each with ids and times in its text.
fn buggy_app() -> App {
    App::new(|request| {
        let event: Value = serde_json::from_slice(&request.body).unwrap();
        let id = event["id"].text();
        match event["type"].text() {
            "invoice.paid" => answer_with(500, "", &format!(r#"{{"error":"KeyError: tax_id in {id}"}}"#)),
            _ => {
                answer_with(422, "", &format!("<h1>no customer \x1b[2J for {id} at 02:14:{}</h1>", id.len()))
            }
        }
    })
}

fn incident(rig: &Rig, app: &App) -> String {
    let endpoint = rig.endpoint(verified("stripe", app));
    rig.change(&endpoint, json!({ "name": "pay", "retry": { "maxAttempts": 2, "baseMs": 1 } }));
    for number in 0..12 {
        let kind = if number % 4 == 0 { "customer.created" } else { "invoice.paid" };
        let body = json!({ "id": format!("evt_{number}"), "type": kind });
        rig.send(&stripe(&endpoint, SECRET, 0, &body.to_string())).expect(200);
    }
    rig.drained(&endpoint);
    endpoint
}

#[test]
fn each_cause_is_one_row_and_is_replayed_alone_and_once() {
    let (rig, app) = (Rig::new(), buggy_app());
    let endpoint = incident(&rig, &app);
    let failures = || rig.get(&format!("/api/failures?endpoint={endpoint}")).expect(200)["failures"].clone();
    assert_eq!(failures().each("count"), json!([9, 3]));
    let largest = &failures()[0];
    largest.has(
        json!({ "eventType": "invoice.paid", "statusCode": 500, "message": "KeyError: tax_id in evt_11" }),
    );
    rig.delivery(largest["sampleId"].text()).has(json!({ "eventId": "evt_11", "statusCode": 500 }));

    app.answer_from_now_on(200);
    let before = app.count();
    for queued in [9, 0] {
        let replay =
            rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({ "failure": largest["key"] }));
        assert_eq!(replay.expect(200)["queued"], queued);
    }
    rig.drained(&endpoint);
    assert_eq!((app.count() - before, failures().each("count")), (9, json!([3])));
    let stats = rig.get(&format!("/api/stats?endpoint={endpoint}&range=30d")).expect(200);
    stats["destinations"][0].has(json!({ "attempts": 30, "accepted": 9 }));
    rig.get("/api/stats?range=2h").error(400);
}

#[test]
fn the_command_line_goes_from_the_alert_to_the_all_clear() {
    let (rig, app) = (Rig::new(), buggy_app());
    incident(&rig, &app);
    rig.client("status").failure();
    let table = rig.client("failures pay").success();
    assert!(table.contains("KeyError: tax_id") && !table.contains('\x1b'), "{table}");
    let keys = rig.client_json("failures")["failures"].each("key");
    let replay = |place: usize| rig.client(&format!("replay pay --failure {} --wait", keys[place].text()));
    assert!(replay(1).failure().contains("3 of 3 failed again"));
    app.answer_from_now_on(200);
    for place in [0, 1] {
        replay(place).success();
    }
    rig.client("status").success();
    assert!(rig.client("stats pay --range 24h").success().contains("P95"));
    assert_eq!(rig.client_json("search pay --search evt_11 --status dead")["eventId"], "evt_11");
    assert_eq!(rig.client_json("delete pay --event-type customer.* --since 2020-01-01 --yes")["deleted"], 9);
}

#[test]
fn an_edited_copy_is_re_signed_and_resolves_nothing() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(verified("github", &app));
    let original = rig.send(&github(&endpoint, SECRET, "1", "old")).id();
    rig.finished(&original);
    app.answer_from_now_on(200);
    let edit = json!({ "bodyBase64": BASE64.encode(b"new") });
    let copy = rig.replay(&original, edit.clone()).expect(201);
    rig.finished(copy["id"].text()).has(json!({ "edited": true, "status": "delivered", "bodyText": "new" }));
    rig.delivery(&original).has(json!({ "edited": false, "unresolved": true, "bodyText": "old" }));
    let (sent, signature) = (&app.received(2)[1], format!("sha256={}", hex_hmac(SECRET, &[b"new"])));
    assert_eq!(
        (sent.header("x-hookshelf-edited"), sent.header("x-hub-signature-256")),
        (Some("1".into()), Some(signature.clone()))
    );

    let refused = rig.send(&github(&endpoint, "wrong", "2", "old").with("X-Hookshelf-Edited", "1")).id();
    assert_eq!(rig.delivery(&refused)["edited"], false);
    rig.replay(&refused, edit).expect(201);
    assert_ne!(app.received(3)[2].header("x-hub-signature-256"), Some(signature));
    assert_eq!(rig.replay(&original, json!({ "bodyBase64": "%" })).error(400)["field"], "bodyBase64");
}

#[test]
fn a_sample_can_be_sent_twice_and_broken_json_is_refused() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("stripe", &app));
    std::fs::write(rig.scratch.path("event.json"), r#"{"id":"evt_1","type":"a"}"#).unwrap();
    let send = || rig.client(&format!("send {endpoint} --body-file event.json --wait"));
    send().success();
    send().success();
    std::fs::write(rig.scratch.path("event.json"), "\u{feff}{\"id\": 1,\n\"type\" 2}").unwrap();
    assert!(send().failure().contains("line 2"));
    assert_eq!(app.count(), 2);
}

#[test]
fn a_gzipped_error_is_readable() {
    let packed = gzip("CSRF token missing");
    let headers =
        format!("HTTP/1.1 403 X\r\ncontent-encoding: gzip\r\ncontent-length: {}\r\n\r\n", packed.len());
    let (rig, app) = (Rig::new(), App::raw([headers.into_bytes(), packed].concat()));
    let delivery = rig.finished(&rig.deliver(&rig.relay(&app), "x"));
    delivery["attemptHistory"][0]
        .has(json!({ "responseBody": "CSRF token missing", "message": "CSRF token missing" }));
}

#[test]
fn holding_a_signed_time_without_re_signing_gives_a_warning() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(verified("stripe", &app));
    rig.change(&endpoint, json!({ "holdWhenDown": true, "signing": "original" }))["warnings"]
        .mentions("signing");
    assert_eq!(rig.change(&endpoint, json!({ "signing": null }))["warnings"], json!([]));
}

#[test]
fn what_is_exported_applies_without_a_change_until_a_secret_differs() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    rig.change(&rig.endpoint(verified("stripe", &app)), json!({ "name": "pay", "expectEverySeconds": 60 }));
    rig.client("destinations add pay audit --url 5000/a --event-type invoice.* --header-env X-Key=SECRET")
        .success();
    rig.client("destinations set pay audit --max-per-second 2.5").success();
    assert_eq!(rig.client_json("destinations pause pay audit")["state"], "paused");
    let file = rig.client("endpoints export").success();
    assert!(!file.contains(SECRET));
    std::fs::write(rig.scratch.path("all.toml"), file).unwrap();
    let apply = |secret: &str| {
        let mut command = rig.client_command("apply all.toml --dry-run");
        command.env("PAY_SECRET", secret).env("PAY_AUDIT_X_KEY", SECRET);
        Process::spawn(command).success()
    };
    assert!(apply(SECRET).contains("No changes"));
    let changed = apply("whsec_other");
    assert!(changed.contains("secret") && !changed.contains("whsec_"), "{changed}");
    rig.client("destinations remove pay audit --yes").success();
    assert_eq!(rig.client_json("destinations list")["destinations"].each("name"), json!(["default"]));
}

#[test]
fn a_body_filter_takes_any_of_a_list_and_looks_into_forms() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    rig.destination(&endpoint, &app, json!({ "filter": { "body": { "/state": ["failure", "error"] } } }));
    for (body, status) in [
        (r#"{"state":"error"}"#, "pending"),
        (r#"{"state":["failure","error"]}"#, "pending"),
        ("state=failure&x=1", "pending"),
        ("payload=%7B%22state%22%3A%22error%22%7D", "pending"),
        (r#"{"state":"success"}"#, "captured"),
    ] {
        assert_eq!(rig.delivery(&rig.deliver(&endpoint, body))["status"], status, "{body}");
    }
}
