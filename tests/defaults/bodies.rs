//! Large bodies, and those that are packed, encoded or batched.

use crate::harness::*;

#[test]
fn a_large_body_is_kept_only_if_it_verifies() {
    let (rig, app, body) = (Rig::new(), App::always(200), random_bytes(3 << 20));
    let endpoint = rig.endpoint(verified("github", &app));
    rig.finished(&rig.send(&github(&endpoint, SECRET, "1", &body)).id());
    assert!(app.seen()[0].body == body);
    let forged = rig.send(&github(&endpoint, "wrong", "2", &body));
    forged.error(401);
    rig.delivery(&forged.id()).has(json!({ "reason": "body_too_large", "bodyText": "" }));
    rig.send(&inbound(&rig.relay(&app)).body(&body)).error(413);
}

#[test]
fn filters_search_and_scripts_read_a_body_alike() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let script = "function handler(w) { w.payload = { name: w.payload.name }; return w }";
    rig.destination(
        &endpoint,
        &app,
        json!({ "filter": { "body": { "/name": "Müller" } }, "transform": script }),
    );
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"name\"\r\n\r\nMüller\r\n--b--\r\n";
    let requests = [
        inbound(&endpoint)
            .with("Content-Type", "application/json; charset=ISO-8859-1")
            .body(r#"{"name":"Müller","a":1}"#),
        inbound(&endpoint).with("Content-Encoding", "gzip").body(gzip(r#"{"name":"Müller","a":1}"#)),
        inbound(&endpoint).with("Content-Type", "multipart/form-data; boundary=b").body(multipart),
        inbound(&endpoint)
            .with("Content-Type", "application/x-www-form-urlencoded; charset=windows-1252")
            .body("name=M%FCller"),
    ];
    for request in &requests {
        assert_eq!(rig.finished(&rig.send(request).id())["status"], "delivered");
    }
    assert_eq!(app.seen().iter().map(Message::text).collect::<Vec<_>>(), [r#"{"name":"Müller"}"#; 4]);
    for search in ["m%C3%BCller", "/name=M%C3%BCller"] {
        assert_eq!(rig.list(&endpoint, &format!("search={search}")).list().len(), 4, "{search}");
    }
}

#[test]
fn a_body_that_a_filter_cannot_read_fails_with_the_cause() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    rig.destination(&endpoint, &app, json!({ "filter": { "body": { "/kind": "paid" } } }));
    for body in [gzip(r#"{"kind":"paid"}"#)[..15].to_vec(), gzip(vec![b' '; 40 << 20])] {
        let delivery =
            rig.finished(&rig.send(&inbound(&endpoint).with("Content-Encoding", "gzip").body(body)).id());
        assert_eq!(delivery["status"], "failed");
        delivery["attemptHistory"][0]["error"].mentions("filter");
    }
    let field = "Content-Disposition: form-data; name=kind";
    for (boundary, body) in [
        ("--=_1", format!("----=_1\r\n{field}\r\n\r\npaid\r\n----=_1--")),
        ("b", format!("--b\n{field}\n\npaid\n--b--")),
        ("b", format!("--b\r\n{field}\r\n\r\npaid")),
        ("b", format!("--b\r\n{field}\r\nContent-Transfer-Encoding: base64\r\n\r\ncGFpZA==\r\n--b--")),
    ] {
        let request =
            inbound(&endpoint).with("Content-Type", format!("multipart/form-data; boundary={boundary}"));
        rig.finished(&rig.send(&request.body(body)).id())["attemptHistory"][0]["error"].mentions("multipart");
    }
    assert_eq!(app.count(), 0);
}

#[test]
fn a_batch_matches_if_any_item_does_and_numbers_are_exact() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let status = |endpoint: &str, filter: Value, body: &str| {
        let path = rig.destination(endpoint, &app, json!({ "filter": filter }));
        let status =
            rig.send(&inbound(&format!("{endpoint}?token={SECRET}")).body(body)).expect(200)["status"]
                .clone();
        rig.delete(&path).expect(204);
        status
    };
    let (plain, grid) =
        (rig.endpoint(json!({})), rig.endpoint(json!({ "provider": "azure-event-grid", "secret": SECRET })));
    let batch = r#"[{"eventType":"open","id":7615917337495251231},{"eventType":"bounce"}]"#;
    assert_eq!(status(&plain, json!({ "body": { "/*/eventType": "bounce" } }), batch), "pending");
    assert_eq!(status(&plain, json!({ "body": { "/*/eventType": "click" } }), batch), "captured");
    assert_eq!(status(&plain, json!({ "body": { "/0/id": 7615917337495251231_u64 } }), batch), "pending");
    assert_eq!(status(&plain, json!({ "body": { "/0/id": 7615917337495251000_u64 } }), batch), "captured");
    assert_eq!(status(&grid, json!({ "eventTypes": ["bou*"] }), batch), "pending");
    assert_eq!(status(&grid, json!({ "eventTypes": ["click"] }), batch), "captured");
    let never = json!({ "name": "never", "url": NOWHERE, "filter": { "eventTypes": ["*"] } });
    assert_eq!(
        rig.post(&format!("/api/endpoints/{plain}/destinations"), never).error(400)["field"],
        "filter.eventTypes"
    );
}

#[test]
fn junk_makes_way_for_a_request_that_can_be_recovered() {
    let rig = Rig::with(0, &[("MAX_UNVERIFIED_BYTES", "5000")]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": "wrong" }));
    (0..10).for_each(|_| drop(rig.send(&inbound(&endpoint).body(random_bytes(500)))));
    assert!(rig.counts(&endpoint)["dropped"] != 0);
    (0..3)
        .for_each(|event| drop(rig.send(&github(&endpoint, SECRET, &event.to_string(), random_bytes(500)))));
    rig.change(&endpoint, json!({ "secret": SECRET }));
    assert_eq!(rig.post(&format!("/api/endpoints/{endpoint}/recover"), json!({})).expect(200)["released"], 3);
}
