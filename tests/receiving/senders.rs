//! Who may send, secrets that come later, and schemes of the user's own, through real ingest.

use hookshelf_process::clock;

use crate::harness::*;

fn recover(rig: &Rig, endpoint: &str) -> Value {
    rig.post(&format!("/api/endpoints/{endpoint}/recover"), json!({})).expect(200)
}

/// All that the API shows of a delivery.
fn shown(rig: &Rig, id: &str) -> String {
    ["", "/details", "/curl", "/body"]
        .map(|part| rig.get(&format!("/api/deliveries/{id}{part}")).text())
        .concat()
}

#[test]
fn events_that_came_before_the_secret_are_recovered() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint =
        rig.endpoint(json!({ "provider": "stripe", "awaitingSecret": true, "forwardUrl": app.url("/") }));
    for key in [SECRET, ""] {
        rig.send(&stripe(&endpoint, key, 0, r#"{"id":"1"}"#)).expect(401);
    }
    rig.change(&endpoint, json!({ "secret": SECRET }))
        .has(json!({ "awaitingSecret": false, "warnings": [] }));
    recover(&rig, &endpoint).has(json!({ "released": 1, "stillFailing": 1 }));
    app.received(1);
    let path = format!("/api/endpoints/{endpoint}");
    rig.patch(&path, json!({ "awaitingSecret": true })).error(400).has(json!({ "field": "awaitingSecret" }));
}

#[test]
fn of_many_handshakes_at_once_one_sets_the_secret_and_apply_keeps_it() {
    let rig = Rig::new();
    let file = json!({
        "endpoints": [{ "id": "0123456789abcdef", "name": "a", "provider": "asana", "awaitingSecret": true }],
    });
    rig.post("/api/apply", file.clone()).expect(200);
    let (endpoint, port) = ("0123456789abcdef", rig.port);
    let offer = move |number: usize| {
        Connection::open(port)
            .send(&inbound(endpoint).with("X-Hook-Secret", format!("offered-{number}")))
            .unwrap()
    };
    let replies =
        [0, 1, 2, 3].map(|number| std::thread::spawn(move || offer(number))).map(|it| it.join().unwrap());
    let taken: Vec<String> = replies.iter().filter_map(|reply| reply.header("x-hook-secret")).collect();
    assert_eq!((taken.len(), replies.iter().filter(|reply| reply.status() == 403).count()), (1, 3));
    assert!(replies.iter().all(|reply| !shown(&rig, &reply.id()).contains("offered-")));

    rig.post("/api/apply", file).expect(200).has(json!({ "changes": [] }));
    assert_eq!(offer(9).status(), 403);
    rig.send(&inbound(endpoint).with("X-Hook-Signature", hex_hmac(&taken[0], &[b"{}"])).body("{}"))
        .expect(200);
    let audit = rig.get("/api/audit").text();
    assert!(audit.matches("endpoint.learn_secret").count() == 1 && !audit.contains("offered-"));
    rig.post(&format!("/api/endpoints/{endpoint}/reveal-secret"), json!({})).error(409);
}

#[test]
fn notions_token_is_shown_once_and_no_replay_teaches_it() {
    let rig = Rig::new();
    let [endpoint, other] =
        [(); 2].map(|()| rig.endpoint(json!({ "provider": "notion", "awaitingSecret": true })));
    let reply = rig.send(&inbound(&endpoint).body(r#"{"verification_token":"secret_made_up"}"#));
    assert!(reply.status() == 200 && !shown(&rig, &reply.id()).contains("made_up"));
    assert_eq!(rig.client(&format!("endpoints reveal-secret {endpoint}")).success().trim(), "secret_made_up");
    rig.post(&format!("/api/endpoints/{endpoint}/reveal-secret"), json!({})).error(409);

    let stored = rig.get(&format!("/api/deliveries/{}/body", reply.id())).text();
    assert_eq!(rig.send(&inbound(&other).body(stored)).status(), 403);
    let unmasked = rig.deliver(&rig.endpoint(json!({})), r#"{"verification_token":"secret_made_up"}"#);
    let replay =
        rig.replay(&unmasked, json!({ "forwardUrl": format!("http://127.0.0.1:{}/in/{other}", rig.port) }));
    rig.finished(replay.expect(201)["id"].text()).has(json!({ "status": "failed" }));
    rig.read_endpoint(&other).has(json!({ "awaitingSecret": true, "hasSecret": false }));
}

#[test]
fn a_token_in_the_query_reaches_the_app_and_no_reader() {
    let (rig, app) = (Rig::new(), App::always(200));
    let scheme = json!({ "queryParameter": "key", "eventTypePointer": "/type" });
    let endpoint = rig.endpoint(
        json!({ "provider": "token", "secret": "made-up", "scheme": scheme, "forwardUrl": app.url("/") }),
    );
    let id = rig.deliver(&format!("{endpoint}?a=1&key=made-up"), r#"{"type":"t"}"#);
    rig.finished(&id).has(json!({ "eventType": "t", "query": "a=1&key=***" }));
    assert_eq!(app.received(1)[0].target(), "/?a=1&key=made-up");
    let refused = rig.send(&inbound(&format!("{endpoint}?key=made-up-too"))).id();
    assert!(![id, refused].iter().any(|id| shown(&rig, id).contains("made-up")));
    assert_eq!(rig.list(&endpoint, "search=made-up"), json!([]));
}

#[test]
fn basic_asks_for_credentials_and_hides_them() {
    let rig = Rig::new();
    let endpoint = rig.endpoint(json!({ "provider": "basic", "secret": "user:pass" }));
    assert!(rig.send(&inbound(&endpoint)).header("www-authenticate").unwrap().starts_with("Basic realm="));
    let reply = rig.send(&inbound(&endpoint).with("Authorization", "basic dXNlcjpwYXNz"));
    assert!(reply.status() == 200 && !shown(&rig, &reply.id()).contains("dXNlcjpwYXNz"));
}

#[test]
fn a_secret_in_the_scheme_is_masked_and_kept() {
    let rig = Rig::with(0, &[]);
    let endpoint =
        rig.endpoint(json!({ "provider": "strava", "secret": "s", "scheme": { "verifyToken": "made-up" } }));
    let read = rig.read_endpoint(&endpoint);
    rig.change(&endpoint, read).has(json!({ "scheme": { "verifyToken": "***" } }));
    let handshake = format!("/in/{endpoint}?hub.mode=subscribe&hub.challenge=c&hub.verify_token=made-up");
    assert_eq!(rig.get(&handshake).expect(200), json!({ "hub.challenge": "c" }));
    assert!(
        !rig.get("/api/audit").text().contains("made-up")
            && !rig.client("endpoints export").success().contains("***")
    );
}

#[test]
fn only_a_trusted_proxy_can_name_the_sender() {
    let allowed = json!({ "allowedAddresses": ["192.0.2.0/24", " 2001:db8::1 "] });
    let from =
        |rig: &Rig, endpoint: &str, list: &str| rig.send(&inbound(endpoint).with("X-Forwarded-For", list));
    let direct = Rig::with(0, &[]);
    from(&direct, &direct.endpoint(allowed.clone()), "192.0.2.1")
        .error(403)
        .has(json!({ "code": "address_denied" }));

    let (rig, app) = (Rig::with(1, &[("TRUSTED_PROXIES", "loopback, 10.0.0.0/8")]), App::always(200));
    let endpoint = rig.endpoint(allowed);
    for (list, address) in
        [("198.51.100.1, 192.0.2.1:4000, 10.1.1.1", "192.0.2.1"), ("[2001:db8::1]", "2001:db8::1")]
    {
        rig.delivery(&from(&rig, &endpoint, list).id())
            .has(json!({ "remoteAddress": address, "reason": "no_destination" }));
    }
    let denied = from(&rig, &endpoint, "192.0.2.1, 198.51.100.1");
    rig.delivery(&denied.id()).has(json!({ "status": "captured", "reason": "address_denied" }));
    recover(&rig, &endpoint).has(json!({ "stillFailing": 1 }));
    rig.change(&endpoint, json!({ "allowedAddresses": ["198.51.100.1"], "forwardUrl": app.url("/") }));
    recover(&rig, &endpoint).has(json!({ "released": 1 }));
    app.received(1);
    from(&rig, &endpoint, "192.0.2.1").error(403);
    rig.change(&endpoint, json!({ "allowedAddresses": [] }));
    recover(&rig, &endpoint).has(json!({ "released": 1 }));
    rig.post("/api/endpoints", json!({ "name": "a", "allowedAddresses": ["192.0.2.0/33"] }))
        .error(400)
        .mentions("192.0.2.0/33");
}

#[test]
fn a_page_of_an_allowed_origin_gets_its_preflight_and_the_response() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint =
        rig.endpoint(json!({ "allowedOrigins": ["https://App.example:443/"], "forwardUrl": app.url("/") }));
    let preflight = |origin: &str| {
        let request = Message::request("OPTIONS", &format!("/in/{endpoint}")).with("Origin", origin);
        rig.send(
            &request
                .with("Access-Control-Request-Method", "POST")
                .with("Access-Control-Request-Headers", "x-a"),
        )
    };
    let (allowed, other) = (preflight("https://app.example"), preflight("https://other.example"));
    assert_eq!(
        (allowed.status(), allowed.header("access-control-allow-headers").unwrap()),
        (204, "x-a".into())
    );
    assert_eq!((other.status(), other.header("access-control-allow-origin")), (403, None));
    let posted = rig.send(&inbound(&endpoint).with("Origin", "https://app.example"));
    assert_eq!(
        [allowed, posted].map(|it| it.header("access-control-allow-origin").unwrap()),
        ["https://app.example"; 2]
    );
    rig.drained(&endpoint).has(json!({ "delivered": 1, "captured": 2 }));

    // Without the header, a page could not read why it was refused.
    rig.change(&endpoint, json!({ "maxBodyBytes": 1, "provider": "github", "secret": SECRET }));
    for (body, status) in [("x", 401), ("too long", 413)] {
        let refused = rig.send(&inbound(&endpoint).with("Origin", "https://app.example").body(body));
        let origin = refused.header("access-control-allow-origin");
        assert_eq!((refused.status(), origin), (status, Some("https://app.example".into())));
    }
}

#[test]
fn a_fixed_response_has_its_headers_but_none_that_reach_the_dashboard() {
    let rig = Rig::with(0, &[]);
    let with =
        |name: &str| json!({ "name": "a", "response": { "status": 303, "headers": { name: "/thanks" } } });
    let reply = rig.send(&inbound(&rig.endpoint(with("Location"))));
    assert_eq!((reply.status(), reply.header("location").unwrap()), (303, "/thanks".into()));
    for name in ["Set-Cookie", "content-security-policy", "X-Accel-Redirect", "Content-Length", "a b"] {
        rig.post("/api/endpoints", with(name)).error(400).has(json!({ "field": "response.headers" }));
    }
}

#[test]
fn one_command_saves_the_scheme_that_was_worked_out_and_recovers() {
    let (rig, app) = (Rig::new(), App::always(200));
    let scheme = json!({ "header": "X-Guess", "eventIdHeader": "X-Id" });
    let endpoint = rig.endpoint(
        json!({ "provider": "hmac", "secret": SECRET, "scheme": scheme, "forwardUrl": app.url("/") }),
    );
    let send = |id: &str| {
        let now = clock::now().0;
        let signature = hex_hmac(SECRET, &[format!("{now}|{id}|{{}}").as_bytes()]);
        rig.send(
            &inbound(&endpoint)
                .with("X-Id", id)
                .with("Acme-Proof", format!("at={now}; mac={signature}"))
                .body("{}"),
        )
    };
    let refused = [send("a"), send("b"), send("a")];
    assert!(rig.client(&format!("explain {}", refused[0].id())).success().contains("scheme_found"));
    rig.client_json(&format!("explain {} --save", refused[0].id()))
        .has(json!({ "released": 2, "duplicates": 1 }));
    let saved = rig.client(&format!("explain {} --save", send("c").id()));
    saved.logged("Saved the settings of test.");
    let report = saved.success();
    assert!(report.contains("Recovered") && !report.contains("scheme_found"), "{report}");
    app.received(3);
}

#[test]
fn mailguns_id_is_a_repeat_only_with_the_same_type_and_time() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("mailgun", &app));
    let now = clock::now().seconds().to_string();
    let proof = |token: &str| json!({ "timestamp": now, "token": token, "signature": hex_hmac(SECRET, &[now.as_bytes(), token.as_bytes()]) });
    let statuses = [("opened", 1.5), ("clicked", 1.5), ("opened", 90_000.5), ("opened", 1.5)].map(|(kind, time)| {
        let body = json!({ "signature": proof(&format!("{kind}{time}")), "event-data": { "id": "same", "event": kind, "timestamp": time } });
        let delivery = rig.finished(&rig.deliver(&endpoint, body.to_string()));
        assert_eq!(delivery["eventId"], "same");
        delivery["status"].clone()
    });
    assert_eq!(statuses, ["delivered", "delivered", "delivered", "duplicate"]);
    // The body is not signed, so a signature that has been used is no good with another.
    let forged =
        json!({ "signature": proof("opened1.5"), "event-data": { "id": "other", "event": "failed" } });
    rig.send(&inbound(&endpoint).body(forged.to_string())).error(401);
    assert_eq!(app.received(3)[0].target(), "/hook");
}

#[test]
fn a_mistyped_url_is_stored_if_its_id_is_plain_and_else_counted() {
    let (rig, app) = (Rig::with(1, &[("LOG_LEVEL", "debug")]), App::always(200));
    let endpoint = rig.relay_to(&app.url("/"));
    for target in [format!("//in/{endpoint}"), format!("/in/{endpoint}&key=K")] {
        rig.finished(&rig.send(&Message::request("POST", &target)).id());
    }
    assert_eq!(app.received(2).iter().map(Message::target).collect::<Vec<_>>(), ["/", "/?key=K"]);
    for head in
        [format!("POST /in/{endpoint}?json={{\"t\":1}} HTTP/1.1"), format!("POST /in/{endpoint} HTTP/1.0")]
    {
        let mut connection = Connection::open(rig.port);
        connection.write(format!("{head}\r\nHost: h\r\n\r\n").as_bytes());
        assert_eq!(connection.answer().unwrap().status(), 400);
    }
    until("both are counted", || rig.get("/metrics").text().contains(r#"outcome="invalid"} 2"#));
    rig.receiver.logged("not valid HTTP");
}
