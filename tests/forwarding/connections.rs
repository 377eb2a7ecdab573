//! A destination's `host`, `timeoutMs`, `retryOn` and `titleCaseHeaders`, and apps that write HTTP badly.
//! Certificates and proxies are checked against real servers, in `checks/connections`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::*;

#[test]
fn the_request_has_the_host_and_the_case_that_were_asked_for() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "forwardUrl": format!("http://shop.localhost:{}/", app.port) }));
    rig.client("destinations set test --host shop.test:8443 --title-case-headers").success();
    rig.send(&inbound(&endpoint).with("x-event-signature", "a"));
    let received = &app.received(1)[0];
    assert_eq!(received.all("host"), ["shop.test:8443"]);
    assert!(received.headers.iter().any(|(name, _)| name == "X-Event-Signature"), "{received:?}");
}

#[test]
fn words_about_certificates_from_a_plain_http_app_bring_no_advice_on_them() {
    let (rig, app) = (Rig::new(), App::new(|_| answer_with(400, "", "No required SSL certificate was sent")));
    let delivery = rig.finished(&rig.deliver(&rig.relay(&app), "x"));
    let error = delivery["attemptHistory"][0]["error"].text();
    assert!(error.contains("400") && !error.contains("clientCertificate"), "{error}");
}

#[test]
fn only_the_listed_statuses_are_retried() {
    let rig = Rig::new();
    for (status, result) in [
        (404, json!({ "status": "dead", "attempts": 2 })),
        (410, json!({ "status": "failed", "attempts": 1 })),
    ] {
        let endpoint = rig.endpoint(json!({ "retry": { "maxAttempts": 2, "baseMs": 1 } }));
        rig.destination(&endpoint, &App::always(status), json!({ "retryOn": [404, 408] }));
        rig.finished(&rig.deliver(&endpoint, "x")).has(result);
    }
}

#[test]
fn a_timeout_of_its_own_is_shorter_or_longer_than_the_setting_and_its_lease_follows() {
    let rig = Rig::with(2, &[("FORWARD_TIMEOUT_MS", "300"), ("LEASE_MS", "400")]);
    let slow = || {
        App::new(|_| {
            std::thread::sleep(std::time::Duration::from_millis(1000));
            answer(200)
        })
    };
    let (endpoint, apps) = (rig.endpoint(json!({ "retry": { "maxAttempts": 1 } })), [slow(), slow(), slow()]);
    rig.destination(&endpoint, &apps[0], json!({ "name": "patient", "timeoutMs": 20_000 }));
    rig.destination(&endpoint, &apps[1], json!({ "name": "hasty", "timeoutMs": 50 }));
    let listener = rig.client(&format!("listen test --to {} --timeout 20", apps[2].port));
    listener.logged("Listening");
    let id = rig.deliver(&endpoint, "x");
    let forwards = eventually("all three", || {
        Some(rig.delivery(&id)["forwards"].clone()).filter(|it| !it.to_string().contains("pending"))
    });
    assert_eq!(forwards.each("status"), json!(["delivered", "dead", "delivered"]));
    forwards[1]["error"].mentions("within 50 ms");
    assert_eq!([apps[0].count(), apps[2].count()], [1, 1]);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let rig = Rig::with(0, &[]);
    let path = rig.destination(&rig.endpoint(json!({})), &App::always(200), json!({}));
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".into()]).unwrap());
    let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    for (fields, field) in [
        (json!({ "host": "a/b" }), "host"),
        (json!({ "host": "a\r\nx: y" }), "host"),
        (json!({ "timeoutMs": 3_600_001 }), "timeoutMs"),
        (json!({ "retryOn": [500] }), "retryOn"),
        (json!({ "tls": { "ca": "/etc/ca.pem" } }), "tls.ca"),
        (json!({ "tls": { "ca": certificate[..200] } }), "tls.ca"),
        (json!({ "tls": { "ca": certificate.clone() + &key } }), "tls.ca"),
        (json!({ "tls": { "clientCertificate": certificate } }), "tls.clientKey"),
        (json!({ "tls": { "clientCertificate": other.cert.pem(), "clientKey": key } }), "tls.clientKey"),
    ] {
        rig.patch(&path, fields).error(400).has(json!({ "field": field }));
    }
    let pasted = format!("  {}", certificate.replace('\n', "\r\n  "));
    let saved = rig
        .patch(
            &path,
            json!({ "tls": { "clientCertificate": pasted, "clientKey": key.replace('\n', "\\n") } }),
        )
        .expect(200);
    assert_eq!(saved["tls"]["clientKey"], "***");
    assert_eq!(rig.patch(&path, saved.clone()).expect(200), saved);
    assert!(
        !rig.get("/api/audit").text().contains("PRIVATE")
            && !rig.client("endpoints export").success().contains("PRIVATE")
    );
}

#[test]
fn the_status_line_decides_however_the_headers_are_written() {
    let rig = Rig::new();
    for headers in [
        "X-Folded: a\r\n b\r\ncontent-length: 2\r\n".into(),
        "content-length: 2\r\ncontent-length: 2\r\n".into(),
        "Content-Length: 2\r\nContent-Length: 5\r\n".into(),
        "Content-Length : 2\r\nno colon\r\n".into(),
        "X-A: b\r\n".repeat(200),
    ] {
        let endpoint = rig.relay(&App::raw(format!("HTTP/1.1 200 OK\r\n{headers}\r\nok").into()));
        let delivery = rig.finished(&rig.deliver(&endpoint, "x"));
        delivery.has(json!({ "status": "delivered", "attempts": 1 }));
        assert_eq!(delivery["attemptHistory"][0]["responseBody"], "ok", "{headers}");
    }
}

#[test]
fn listen_sends_its_own_host_and_headers_and_only_the_types_it_asks_for() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let listen = |flags: &str| {
        let listener = rig.client(&format!("listen test --to {} {flags}", app.port));
        listener.logged("Listening");
        listener
    };
    drop(listen("--event-type issues"));
    rig.send(&github(&endpoint, SECRET, "1", "left out"));
    let _listening = listen("--event-type * --host shop.test --header X-Dev:1");
    rig.send(&github(&endpoint, SECRET, "2", "taken"));
    let received = &app.received(1)[0];
    assert_eq!(
        [received.text(), received.header("host").unwrap(), received.header("x-dev").unwrap()],
        ["taken", "shop.test", "1"]
    );
}

#[test]
fn a_connection_to_a_proxy_is_used_again_only_if_the_proxy_says_keep_alive() {
    for (headers, is_used_again) in [
        ("", false),
        ("Connection: upgrade\r\n", false),
        ("Connection: keep-alive\r\n", true),
        ("Proxy-Connection: Keep-Alive\r\n", true),
    ] {
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = connections.clone();
        let count = move |stream| {
            counter.fetch_add(1, Ordering::SeqCst);
            stream
        };
        let proxy = App::over(count, move |_| answer_with(200, headers, "ok"));
        let rig = Rig::with(1, &[("FORWARD_PROXY", &proxy.url(""))]);
        let endpoint = rig.endpoint(json!({ "forwardUrl": NOWHERE }));
        for _ in 0..5 {
            rig.finished(&rig.deliver(&endpoint, "x")).has(json!({ "status": "delivered", "attempts": 1 }));
        }
        assert_eq!(connections.load(Ordering::SeqCst) < 5, is_used_again, "{headers}");
    }
}

#[test]
fn a_client_command_says_that_the_connection_was_closed() {
    let (rig, server) = (Rig::with(0, &[]), App::new(|_| None));
    let command = rig.client(&format!("endpoints list --server {}", server.url("")));
    assert!(command.failure().contains("the connection was closed without a response"));
}
