//! What each response, and each way of not responding, makes of a delivery.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;

use crate::harness::*;

#[test]
fn the_status_line_decides() {
    let rig = Rig::new();
    let app = App::new(|request| {
        answer_with(request.text().parse().unwrap_or(200), "location: /elsewhere\r\n", "")
    });
    let endpoint = rig.relay(&app);
    let cases = [
        (200, "delivered", 1),
        (204, "delivered", 1),
        (302, "failed", 1),
        (404, "failed", 1),
        (508, "failed", 1),
        (429, "dead", 3),
        (500, "dead", 3),
    ];
    for (code, status, attempts) in cases {
        let delivery = rig.finished(&rig.deliver(&endpoint, code.to_string()));
        delivery.has(json!({
            "status": status,
            "attempts": attempts,
            "unresolved": code >= 300,
            "nextAttemptAt": null,
        }));
        assert_eq!(delivery["attemptHistory"].each("statusCode"), json!(vec![code; attempts]));
        if code == 302 {
            delivery["attemptHistory"][0]["error"].mentions("/elsewhere");
        }
    }
    assert_eq!(app.count(), 11);
    rig.counts(&endpoint).has(json!({ "delivered": 2, "failed": 3, "dead": 2, "unresolved": 5 }));
}

#[test]
fn a_retry_is_numbered_and_the_history_keeps_each_answer() {
    let rig = Rig::with(1, &[("POLL_INTERVAL_MS", "3600000")]);
    let app = App::new(|request| match request.all("x-hookshelf-attempt")[0].as_str() {
        "1" => answer_with(500, "x-why: because\r\n", &"e".repeat(100_000)),
        "2" => None,
        _ => Some("HTTP/1.1 200 OK\r\n\r\nends with the connection".into()),
    });
    let delivery = rig.finished(&rig.deliver(&rig.relay(&app), "x"));
    let history = &delivery["attemptHistory"];
    assert_eq!(history.each("attempt"), json!([1, 2, 3]));
    assert_eq!(history.each("responseBody"), json!(["e".repeat(8192), null, "ends with the connection"]));
    assert_eq!(history[0]["responseHeaders"][0], json!(["x-why", "because"]));
    history[1]["error"].mentions("may have received");
    history[2].has(json!({ "url": app.url("/"), "statusCode": 200, "error": null }));
    delivery["forwards"][0].has(json!({ "url": app.url("/"), "status": "delivered", "attempts": 3 }));
}

#[test]
fn retry_after_replaces_the_wait() {
    let (rig, app) = (Rig::new(), App::new(|_| answer_with(503, "retry-after: 7200\r\n", "")));
    let id = rig.deliver(&rig.relay(&app), "x");
    let delivery = eventually("a response", || {
        Some(rig.delivery(&id)).filter(|it| it["forwards"][0]["error"].is_string())
    });
    let wait = delivery["nextAttemptAt"].millis() - delivery["attemptHistory"][0]["startedAt"].millis();
    assert_eq!((wait / 60_000, delivery["status"].text()), (120, "pending"));
}

#[test]
fn faults_are_retried_and_explained() {
    let rig = Rig::with(1, &[("FORWARD_TIMEOUT_MS", "300")]);
    let plain = App::new(|_| Some("SSH-2.0\r\n\r\n".into()));
    for (url, words) in [
        (NOWHERE.to_owned(), "nothing listens at 127.0.0.1:1"),
        (App::behind(&Gate::default()).url("/"), "timed out"),
        (plain.url("/"), "not valid HTTP"),
        (App::new(|_| answer(101)).url("/"), "switched protocols"),
    ] {
        let delivery = rig.finished(&rig.deliver(&rig.relay_to(&url), "x"));
        delivery.has(json!({ "status": "dead", "attempts": 3 }));
        delivery["attemptHistory"].each("error").mentions(words);
    }
}

#[test]
fn an_early_hint_decides_nothing() {
    let rig = Rig::with(1, &[("BATCH_SIZE", "1")]);
    let hints = "HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n";
    let app = App::new(move |request| Some(format!("{hints}{}", answer(request.text().parse().unwrap())?)));
    let endpoint = rig.relay(&app);
    let ids = ["200", "404", "200", "404"].map(|code| rig.deliver(&endpoint, code));
    let codes = ids.map(|id| rig.finished(&id)["attemptHistory"].each("statusCode"));
    assert_eq!(json!(codes), json!([[200], [404], [200], [404]]));
}

#[test]
fn an_answer_whose_body_never_ends_still_counts() {
    let rig = Rig::new();
    let app = App::new(|_| Some("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\npart".into()));
    let delivery = rig.finished(&rig.deliver(&rig.relay(&app), "x"));
    delivery.has(json!({ "status": "delivered", "attempts": 1 }));
    assert_eq!(delivery["attemptHistory"][0]["responseBody"], "part");
}

#[test]
fn a_refusal_that_comes_before_the_body_is_sent_is_heard() {
    let rig = Rig::with(1, &[("MAX_BODY_BYTES", "33554432")]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let id = rig
        .deliver(&rig.relay_to(&format!("http://{}", listener.local_addr().unwrap())), "x".repeat(32 << 20));
    let mut never_read_on = BufReader::new(listener.accept().unwrap().0);
    Message::read_head(&mut never_read_on).unwrap();
    never_read_on.get_mut().write_all(answer(413).unwrap().as_bytes()).unwrap();
    until("the verdict", || rig.get("/api/deliveries?status=failed").text().contains(&id));
}

#[test]
#[allow(deprecated, reason = "the forwarder is built with ring")]
fn https_trusts_only_the_given_roots() {
    let certified = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certified.cert.der().clone()], key);
    let config = Arc::new(config.unwrap());
    let app = App::over(
        move |stream| {
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream)
        },
        |_| answer(200),
    );
    let mut rig = Rig::new();
    let id = rig.deliver(&rig.relay_to(&format!("https://localhost:{}/", app.port)), "sealed");
    rig.finished(&id)["attemptHistory"][0]["error"].mentions("SSL_CERT_FILE");

    rig.forwarders.clear();
    std::fs::write(rig.scratch.path("root.pem"), certified.cert.pem()).unwrap();
    let mut command = rig.scratch.command(&["forwarder"]);
    command.env("SSL_CERT_FILE", "root.pem");
    let _trusting = Process::spawn(command);
    assert_eq!(rig.finished(rig.replay(&id, json!({})).expect(201)["id"].text())["status"], "delivered");
    let other_name = rig.replay(&id, json!({ "forwardUrl": format!("https://127.0.0.1:{}/", app.port) }));
    assert_eq!(rig.finished(other_name.expect(201)["id"].text())["status"], "dead");
    assert_eq!(app.seen().iter().map(Message::text).collect::<Vec<_>>(), ["sealed"]);
}

#[test]
fn a_hanging_destination_holds_up_no_other() {
    let rig = Rig::with(1, &[("BATCH_SIZE", "4"), ("FORWARD_TIMEOUT_MS", "600000"), ("LEASE_MS", "700000")]);
    let (hanging, healthy) = (App::behind(&Gate::default()), App::always(200));
    rig.flood(&rig.relay(&hanging), 100);
    hanging.received(3);
    let endpoint = rig.relay(&healthy);
    rig.flood(&endpoint, 20);
    assert_eq!(rig.drained(&endpoint)["delivered"], 20);
    assert_eq!(hanging.count(), 3);
}

#[test]
fn a_new_url_takes_what_waits_and_none_fails_it() {
    let (mut rig, app) = (Rig::with(0, &[]), App::always(200));
    let [moved, cleared] = [(); 2].map(|()| rig.relay_to(NOWHERE));
    let ids = [rig.deliver(&moved, "a"), rig.deliver(&cleared, "b")];
    rig.change(&moved, json!({ "forwardUrl": app.url("/") }));
    rig.change(&cleared, json!({ "forwardUrl": null }))
        .has(json!({ "forwardUrl": null, "destinations": [] }));
    rig.add_forwarder();
    assert_eq!(ids.map(|id| rig.finished(&id)["status"].clone()), ["delivered", "failed"]);
}

#[test]
fn a_retry_after_that_asks_for_no_wait_leaves_the_policy_in_force() {
    let rig = Rig::new();
    for header in ["Retry-After: 0\r\n", "Retry-After: Thu, 01 Jan 2015 00:00:00 GMT\r\n"] {
        let app = App::new(move |_| answer_with(503, header, ""));
        let retry = json!({ "baseMs": 86_400_000, "maxDelayMs": 86_400_000 });
        let id = rig.deliver(&rig.endpoint(json!({ "forwardUrl": app.url("/"), "retry": retry })), "a");
        let delivery = eventually("the attempt to end", || {
            Some(rig.delivery(&id)).filter(|it| it["attemptHistory"][0]["statusCode"] == 503)
        });
        delivery.has(json!({ "status": "pending", "attempts": 1 }));
        assert!(
            delivery["nextAttemptAt"].millis() > delivery["attemptHistory"][0]["startedAt"].millis() + 100
        );
    }
}

#[test]
fn equal_error_pages_take_about_the_room_of_one() {
    let page = data_encoding::HEXLOWER.encode(&random_bytes(4000));
    let (rig, shown) = (Rig::on_sqlite(1), page.clone());
    let app = App::new(move |_| answer_with(500, &format!("X-Long: {}\r\n", &page[..1000]), &page));
    let retry = json!({ "maxAttempts": 8, "baseMs": 1, "maxDelayMs": 1 });
    let endpoint = rig.endpoint(json!({ "forwardUrl": app.url("/"), "retry": retry }));
    let size = || rig.get("/api/status").expect(200)["databaseBytes"].as_u64().unwrap();
    let empty = size();
    rig.flood(&endpoint, 50);
    assert_eq!(rig.drained(&endpoint)["dead"], 50);
    assert!((size() - empty) / 50 < 14_000, "{}", (size() - empty) / 50);
    let delivery = rig.delivery(rig.list(&endpoint, "limit=1")[0]["id"].text());
    assert_eq!(delivery["attemptHistory"].each("responseBody"), json!(vec![shown; 8]));
}
