//! No endpoint, destination or call takes more than its share. The benchmark shows the time and memory.

use std::io::Read;

use crate::harness::*;

#[test]
fn a_hundred_destinations_that_hang_leave_room_on_their_own_host_too() {
    let (rig, gate) =
        (Rig::with(1, &[("FORWARD_TIMEOUT_MS", "600000"), ("LEASE_MS", "700000")]), Gate::default());
    let holding = gate.clone();
    let app = App::new(move |request| {
        if request.target() == "/hangs" {
            holding.wait();
        }
        answer(200)
    });
    let hanging: Vec<String> = (0..100).map(|_| rig.relay_to(&app.url("/hangs"))).collect();
    for endpoint in hanging.iter().cycle().take(300) {
        rig.deliver(endpoint, "a");
    }
    app.received(100);
    let elsewhere = App::always(200);
    for url in [app.url("/healthy"), elsewhere.url("/")] {
        let healthy = rig.relay_to(&url);
        rig.flood(&healthy, 50);
        assert_eq!(rig.drained(&healthy)["delivered"], 50);
    }
    gate.open();
    hanging.iter().for_each(|endpoint| assert_eq!(rig.drained(endpoint)["delivered"], 3));
}

#[test]
fn one_origin_gets_nine_attempts_at_once_unless_its_destination_asks_for_more() {
    for (limit, expected) in [(Value::Null, 9), (json!(20), 20)] {
        let (mut rig, gate) = (Rig::with(0, &[]), Gate::default());
        let (app, endpoint) = (App::behind(&gate), rig.endpoint(json!({})));
        rig.destination(&endpoint, &app, json!({ "maxConcurrency": limit }));
        rig.flood(&endpoint, 40);
        rig.add_forwarder();
        app.received(expected);
        assert_eq!(rig.rows("attempt"), expected as i64);
        gate.open();
    }
}

#[test]
fn unfinished_bodies_at_one_endpoint_leave_memory_for_another() {
    let rig = Rig::with(0, &[]);
    let [flooded, other] = [(); 2].map(|()| rig.endpoint(json!({})));
    let request = inbound(&flooded).body(vec![0; 1 << 20]).bytes(rig.port);
    let mut unfinished: Vec<Connection> = (0..376).map(|_| Connection::open(rig.port)).collect();
    unfinished.iter_mut().for_each(|connection| connection.write(&request[..request.len() - 1]));
    until("the flood is turned away", || {
        rig.get("/metrics").text().lines().any(|line| {
            let count = line.strip_prefix(r#"hookshelf_requests_total{outcome="unavailable"} "#);
            count.is_some_and(|count| count.parse::<u32>().unwrap() > 200)
        })
    });
    (0..20).for_each(|_| drop(rig.send(&inbound(&other).body(vec![0; 1 << 20])).expect(200)));
}

#[test]
fn unfinished_headers_are_bounded_and_a_usual_request_still_gets_in() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    let start = format!("POST /in/{endpoint} HTTP/1.1\r\nX-Long: {}", "a".repeat(120_000));
    let mut unfinished: Vec<Connection> = (0..400).map(|_| Connection::open(rig.port)).collect();
    unfinished.iter_mut().for_each(|connection| connection.write(start.as_bytes()));
    rig.deliver(&endpoint, "usual");
    // Those that found room get a 408 in the end. The rest are closed without a response.
    let kept =
        unfinished.iter_mut().filter_map(|connection| connection.stream.read(&mut [0]).ok()).sum::<usize>();
    assert!((1..=140).contains(&kept), "{kept}");
}

#[test]
fn a_call_that_was_answered_503_has_not_happened() {
    let rig = Rig::with(0, &[]);
    let frozen = rig.scratch.hold_write_lock();
    // Each waits its turn for the lock, so the last are still in the queue when their callers give up.
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| rig.post("/api/endpoints", json!({ "name": "refused" })).error(503));
        }
    });
    drop(frozen);
    rig.endpoint(json!({ "name": "later" }));
    assert_eq!(rig.get("/api/endpoints").expect(200)["endpoints"].each("name"), json!(["later"]));
}

#[test]
fn a_thousand_endpoints_are_applied_paged_and_searched_at_once() {
    let rig = Rig::with(0, &[]);
    let endpoints: Vec<Value> =
        (0..1000).map(|number| json!({ "name": format!("e{number}"), "forwardUrl": NOWHERE })).collect();
    rig.post("/api/apply", json!({ "endpoints": endpoints })).expect(200);
    let all = rig.get("/api/endpoints").expect(200)["endpoints"].each("id");

    let (mut paged, mut query) = (Vec::new(), String::new());
    loop {
        let page = rig.get(&format!("/api/endpoints?limit=250{query}")).expect(200);
        paged.extend_from_slice(page["endpoints"].each("id").list());
        let Some(after) = page["nextAfter"].as_str() else { break };
        query = format!("&after={after}");
    }
    assert_eq!((paged.len(), json!(paged)), (1000, all.clone()));
    rig.get("/api/endpoints?after=0000000000000000").error(400);

    all.list().iter().step_by(20).for_each(|id| drop(rig.deliver(id.text(), "needle")));
    assert_eq!(rig.get("/api/deliveries?q=needle").expect(200)["deliveries"].list().len(), 50);
}

#[test]
fn a_wait_sees_a_recovery_and_ends_with_its_client() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let refused = rig.send(&github(&endpoint, "newer", "1", "needle")).id();
    let wait = |query: &str| {
        let mut connection = Connection::open(rig.port);
        connection.start(&Message::request("GET", &format!("/api/deliveries?wait=300&{query}")));
        connection
    };
    // The recovered copy would match too, and may be seen first.
    let (mut waiting, mut leaving) =
        (wait(&format!("q=needle&refused=false&ids={refused}")), wait("q=never"));
    rig.change(&endpoint, json!({ "secret": "newer" }));
    rig.post(&format!("/api/endpoints/{endpoint}/recover"), json!({})).expect(200);
    waiting.answer().unwrap().expect(200)["deliveries"].each("id").mentions(&refused);

    leaving.stream.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(leaving.stream.read_to_end(&mut Vec::new()).is_ok(), "the wait went on");
}

#[test]
fn a_quiet_endpoints_stream_is_not_reloaded_for_a_busy_one() {
    let (rig, app) = (Rig::new(), App::always(200));
    let [quiet, busy] = [(); 2].map(|()| rig.relay(&app));
    let mut events = rig.events(&format!("?endpoint={quiet}"));
    rig.flood(&busy, 3000);
    rig.drained(&busy);
    rig.delete(&format!("/api/endpoints/{busy}/deliveries")).expect(204);
    let id = rig.deliver(&quiet, "a");
    let (name, data) = events.event();
    assert_eq!((name.as_str(), data["id"].text()), ("delivery", id.as_str()));
}

#[test]
fn more_destinations_than_slots_hang_at_one_app_and_another_app_gets_its_deliveries() {
    let rig = Rig::with(1, &[("FORWARD_TIMEOUT_MS", "600000"), ("LEASE_MS", "700000")]);
    let (hanging, healthy) = (App::behind(&Gate::default()), App::always(200));
    let destinations =
        Value::from_iter((0..32).map(|name| json!({ "name": name.to_string(), "url": hanging.url("/") })));
    let endpoints = Value::from_iter(
        (0..33).map(|name| json!({ "name": name.to_string(), "destinations": destinations })),
    );
    rig.post("/api/apply", json!({ "endpoints": endpoints })).expect(200);
    rig.get("/api/endpoints").expect(200)["endpoints"]
        .list()
        .iter()
        .for_each(|it| drop(rig.deliver(it["id"].text(), "a")));
    hanging.received(128);
    assert_eq!(rig.finished(&rig.deliver(&rig.relay(&healthy), "a"))["status"], "delivered");
    assert_eq!(rig.rows("attempt"), 129);
}

#[test]
fn one_endpoints_looping_scripts_leave_workers_for_another() {
    let (rig, app) = (Rig::new(), App::always(200));
    let [looping, healthy] = [(); 2].map(|()| rig.endpoint(json!({})));
    for name in 0..32 {
        rig.destination(
            &looping,
            &app,
            json!({ "name": name.to_string(), "transform": "function handler() { for (;;); }" }),
        );
    }
    rig.destination(&healthy, &app, json!({ "transform": "const handler = (webhook) => webhook" }));
    rig.deliver(&looping, "a");
    until("the scripts to start", || rig.rows("attempt") == 32);
    assert_eq!(rig.finished(&rig.deliver(&healthy, "a"))["status"], "delivered");
    assert!(rig.rows("forward WHERE status = 'failed'") < 16);
}

#[test]
fn a_destination_with_many_attempts_leaves_one_for_another_at_its_app() {
    let rig = Rig::with(1, &[("FORWARD_TIMEOUT_MS", "600000"), ("LEASE_MS", "700000")]);
    let hanging = App::behind(&Gate::default());
    let [busy, quiet] = [(); 2].map(|()| rig.endpoint(json!({})));
    rig.destination(&busy, &hanging, json!({ "maxConcurrency": 130 }));
    rig.destination(&quiet, &hanging, json!({}));
    rig.flood(&busy, 130);
    hanging.received(130);
    rig.deliver(&quiet, "a");
    hanging.received(131);
}

#[test]
fn large_bodies_for_an_app_that_hangs_hold_up_no_other_script() {
    let rig = Rig::with(1, &[("FORWARD_TIMEOUT_MS", "600000"), ("LEASE_MS", "700000")]);
    let (gate, healthy) = (Gate::default(), App::always(200));
    let (hanging, endpoint) = (App::behind(&gate), rig.endpoint(json!({})));
    let large = "const handler = (webhook) => ({ ...webhook, body: 'x'.repeat(8 << 20) })";
    for name in 0..3 {
        rig.destination(
            &endpoint,
            &hanging,
            json!({ "name": name.to_string(), "transform": large, "maxConcurrency": 5 }),
        );
    }
    rig.flood(&endpoint, 5);
    hanging.received(8);
    rig.destination(
        &endpoint,
        &healthy,
        json!({ "name": "small", "transform": "const handler = (webhook) => webhook" }),
    );
    rig.deliver(&endpoint, "a");
    healthy.received(1);
    assert_eq!(hanging.received(8).len(), 8);
    gate.open();
    rig.drained(&endpoint);
    assert_eq!(hanging.received(18).len(), 18);
}
