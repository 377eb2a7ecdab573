//! `respondFrom`: the sender gets the app's own response.

use crate::harness::*;

fn responding(rig: &Rig, app: &App, within_ms: u32) -> String {
    let respond_from = json!({ "destination": "default", "withinMs": within_ms });
    rig.endpoint(json!({
        "forwardUrl": app.url("/"),
        "respondFrom": respond_from,
        "retry": { "maxAttempts": 2, "baseMs": 1 },
    }))
}

#[track_caller]
fn assert_no_yes(response: &Message) {
    assert!(response.error(503)["code"] == "no_app_response" && !response.id().is_empty());
}

#[test]
fn a_final_response_goes_back_whole_and_inert() {
    let (rig, body) = (Rig::new(), random_bytes(1 << 20));
    let head = "HTTP/1.1 201 X\r\ncontent-type: text/html\r\ncontent-encoding: br\r\nset-cookie: \
                a=b\r\nstripe-version: 1\r\ncontent-length: 1048576\r\n\r\n";
    let app = App::raw([head.as_bytes(), &body].concat());
    let pulled = rig.endpoint(json!({ "name": "pulled" }));
    let listener = rig.client(&format!("listen pulled --to {} --name pc", app.port));
    until("the listener", || rig.read_endpoint(&pulled)["destinations"][0]["online"] == true);
    rig.client("endpoints set pulled --respond-from pc --respond-within-ms 30000").success();
    for endpoint in [responding(&rig, &app, 30_000), pulled] {
        let response = rig.send(&inbound(&endpoint));
        assert!(response.status() == 201 && response.body == body, "{}", listener.log());
        let headers =
            ["content-type", "content-encoding", "set-cookie", "x-content-type-options", "stripe-version"]
                .map(|name| response.all(name).concat());
        assert_eq!(headers, ["text/html", "br", "", "nosniff", "1"]);
        assert!(response.header("content-security-policy").unwrap().starts_with("sandbox"));
        assert_eq!(rig.delivery(&response.id())["status"], "delivered");
    }
    // Nine days, which is longer than repeats are recognised for.
    rig.scratch.execute("UPDATE attachment SET delivery_id = delivery_id - 777600000000 * 1024 / 1000");
    until("the copies to go", || rig.rows("attachment") == 0);
}

#[test]
fn only_a_2xx_or_a_4xx_that_is_not_retried_is_passed_on() {
    let rig = Rig::new();
    let send = |app: App| rig.send(&inbound(&responding(&rig, &app, 30_000)));
    assert_eq!(send(App::new(|_| answer_with(422, "", "no"))).text(), "no");
    let second_time = App::new(|request| {
        if request.all("x-hookshelf-attempt") == ["1"] { answer(500) } else { answer_with(200, "", "yes") }
    });
    assert_eq!(send(second_time).text(), "yes");
    // As Python's `http.server` does when it responds first and works afterwards, this one keeps the connection open.
    assert_eq!(send(App::raw(b"HTTP/1.0 202 X\r\ncontent-length: 0\r\n\r\n".into())).status(), 202);
    let cut_short = App::raw(b"HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\nhalf".into());
    let too_large = App::new(|_| answer_with(200, "", &"x".repeat((1 << 20) + 1)));
    for app in [App::always(500), App::always(302), App::always(429), cut_short, too_large] {
        assert_no_yes(&send(app));
    }
}

#[test]
fn a_slow_app_leaves_the_sender_a_503_and_still_gets_the_event() {
    let (rig, gate) = (Rig::new(), Gate::default());
    let endpoint = responding(&rig, &App::behind(&gate), 100);
    let response = rig.send(&inbound(&endpoint));
    assert_no_yes(&response);
    rig.change(&endpoint, json!({ "response": { "status": 202, "body": "later" } }));
    assert_eq!(rig.send(&inbound(&endpoint)).text(), "later");
    gate.open();
    assert_eq!(rig.drained(&endpoint)["delivered"], 2);
}

#[test]
fn when_a_process_ends_the_sender_gets_503_and_the_event_is_delivered() {
    let (mut rig, gate) =
        (Rig::with(1, &[("FORWARD_TIMEOUT_MS", "1000"), ("LEASE_MS", "1500")]), Gate::default());
    let app = App::behind(&gate);
    let (brief, patient) = (responding(&rig, &app, 500), responding(&rig, &app, 30_000));
    let mut senders = [&brief, &patient].map(|endpoint| {
        let mut connection = Connection::open(rig.port);
        connection.start(&inbound(endpoint));
        connection
    });
    app.received(2);
    rig.forwarders.clear();
    assert_no_yes(&senders[0].answer().unwrap());
    rig.restart_receiver(Signal::TERM);
    assert_no_yes(&senders[1].answer().unwrap());
    gate.open();
    rig.add_forwarder();
    assert_eq!([brief, patient].map(|endpoint| rig.drained(&endpoint)["delivered"].clone()), [1, 1]);
}

#[test]
fn no_one_waits_for_a_response_that_cannot_come() {
    let (rig, app) = (Rig::new(), App::new(|_| answer_with(200, "", "from the app")));
    let endpoint = responding(&rig, &app, 30_000);
    rig.change(&endpoint, json!({ "provider": "github", "secret": SECRET }));
    let default =
        format!("/api/destinations/{}", rig.read_endpoint(&endpoint)["destinations"][0]["id"].text());
    let started = std::time::Instant::now();
    let send = |event: &str| rig.send(&github(&endpoint, SECRET, event, "{}"));
    assert_eq!(send("1").text(), "from the app");
    assert_eq!((send("1").text(), app.count()), ("from the app".into(), 1));
    rig.send(&github(&endpoint, "wrong", "2", "{}")).error(401);
    // An event that is not for the app is acknowledged as usual.
    for (event, fields) in [
        ("3", json!({ "transform": "function handler() { return { cancel: true } }" })),
        ("4", json!({ "transform": null, "filter": { "eventTypes": ["other"] } })),
    ] {
        rig.patch(&default, fields).expect(200);
        send(event).expect(200);
    }
    rig.patch(&default, json!({ "paused": true, "filter": null })).expect(200);
    assert_no_yes(&send("5"));
    rig.post(&format!("/api/endpoints/{endpoint}/destinations"), json!({ "name": "off", "kind": "pull" }))
        .expect(201);
    rig.change(&endpoint, json!({ "respondFrom": { "destination": "off", "withinMs": 30_000 } }));
    assert_no_yes(&send("6"));
    assert!(started.elapsed().as_secs() < 30, "one of them waited to its limit");
}

#[test]
fn the_choice_is_bound_to_the_destination_and_not_to_its_name() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let choose =
        |fields: Value| rig.patch(&format!("/api/endpoints/{endpoint}"), json!({ "respondFrom": fields }));
    choose(json!({ "destination": "app" })).error(400).has(json!({ "field": "respondFrom.destination" }));
    let path = rig.destination(&endpoint, &app, json!({}));
    choose(json!({ "destination": "app", "withinMs": 30_001 })).error(400);
    choose(json!({ "destination": "app" })).expect(200);
    rig.patch(&path, json!({ "name": "renamed" })).expect(200);
    assert_eq!(
        rig.read_endpoint(&endpoint)["respondFrom"],
        json!({ "destination": "renamed", "withinMs": 2500 })
    );
    std::fs::write(rig.scratch.path("all.toml"), rig.client("endpoints export").success()).unwrap();
    assert_eq!(rig.client_json("apply all.toml")["changes"], json!([]));
    rig.delete(&path).expect(204);
    rig.destination(&endpoint, &app, json!({ "name": "renamed" }));
    assert_eq!(rig.read_endpoint(&endpoint)["respondFrom"], Value::Null);
}

#[test]
fn each_of_many_senders_on_two_receivers_gets_its_own_response() {
    let (rig, app) = (Rig::with(2, &[]), App::new(|request| answer_with(200, "", &request.text())));
    let endpoint = responding(&rig, &app, 30_000);
    let elsewhere = rig.scratch.schema.as_ref().map(|_| rig.scratch.another_host());
    let mut other = elsewhere.as_ref().unwrap_or(&rig.scratch).run(&["receiver"]);
    let ports = [rig.port, other.port(LISTENING)];
    std::thread::scope(|scope| {
        for sender in 0..20 {
            let (endpoint, mut connection) = (&endpoint, Connection::open(ports[sender % 2]));
            scope.spawn(move || {
                for text in (0..20).map(|number| format!("{sender} {number}")) {
                    assert_eq!(connection.send(&inbound(endpoint).body(&text)).unwrap().text(), text);
                }
            });
        }
    });
}

#[test]
fn many_large_responses_that_end_together_all_get_back() {
    let (rig, gate) = (Rig::new(), Gate::default());
    let (held, body) = (gate.clone(), "x".repeat(1_000_000));
    let app = App::new(move |_| {
        held.wait();
        answer_with(200, "", &body)
    });
    let endpoint = responding(&rig, &app, 30_000);
    let default = rig.read_endpoint(&endpoint)["destinations"][0]["id"].clone();
    rig.patch(&format!("/api/destinations/{}", default.text()), json!({ "maxConcurrency": 60 })).expect(200);
    let mut senders: Vec<Connection> = (0..60).map(|_| Connection::open(rig.port)).collect();
    senders.iter_mut().for_each(|sender| sender.start(&inbound(&endpoint)));
    app.received(60);
    gate.open();
    assert!(senders.iter_mut().all(|sender| sender.answer().unwrap().body.len() == 1_000_000));
    assert_eq!(app.count(), 60);
}

#[test]
fn the_usual_wait_fits_the_providers_deadline() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    for (provider, within_ms) in [("stripe", 1500), ("slack", 2500), ("github", 9500)] {
        let endpoint = rig.endpoint(verified(provider, &app));
        let changed = rig.change(&endpoint, json!({ "respondFrom": { "destination": "default" } }));
        assert_eq!(changed["respondFrom"]["withinMs"], within_ms);
    }
}
