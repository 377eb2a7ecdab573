//! The tunnel to a local app.

use crate::harness::*;

fn listen(rig: &Rig, app: &App, name: &str) -> Process {
    let listener = rig.client(&format!("listen test --to 127.0.0.1:{}/hook --name {name}", app.port));
    until("it listens", || listener.log().contains("Listening"));
    listener
}

#[test]
fn each_teammate_gets_the_exact_request_and_only_push_decides_the_status() {
    let (rig, production) = (Rig::new(), App::always(200));
    let (one, other) = (App::new(|_| answer_with(200, "", "thanks")), App::always(400));
    let endpoint = rig.relay(&production);
    let listeners = [listen(&rig, &one, "one"), listen(&rig, &other, "other")];
    let request = inbound(&format!("{endpoint}/a%2Fb?q=1"))
        .with("X-A", b"Jos\xE9")
        .with("X-A", "2")
        .body(b"\xff\x00 {");
    let id = rig.send(&request).id();
    for app in [&one, &other] {
        let seen = &app.received(1)[0];
        assert_eq!((seen.target(), &seen.body), ("/hook/a%2Fb?q=1", &request.body));
        assert_eq!(
            seen.headers
                .iter()
                .filter(|(name, _)| name == "x-a")
                .map(|(_, value)| &value[..])
                .collect::<Vec<_>>(),
            [&b"Jos\xE9"[..], b"2"]
        );
    }
    until("each has printed its line", || listeners.iter().all(|listener| listener.output().contains(&id)));
    let delivery = rig.finished(&id);
    delivery.has(json!({ "status": "delivered", "unresolved": false }));
    assert_eq!(delivery["forwards"].each("status"), json!(["delivered", "delivered", "failed"]));
    delivery["attemptHistory"].mentions("thanks");
    rig.post(
        &format!("/api/destinations/{}/claim", delivery["forwards"][0]["destinationId"].text()),
        json!({ "url": NOWHERE }),
    )
    .error(409);
}

#[test]
fn nothing_is_lost_to_a_stop_a_kill_or_a_restart_of_the_server() {
    let gate = Gate::default();
    let mut rig = Rig::with(1, &[("LEASE_MS", "3000"), ("FORWARD_TIMEOUT_MS", "2000")]);
    let (app, endpoint) = (App::behind(&gate), rig.endpoint(json!({})));
    let stopped = listen(&rig, &app, "me");
    stopped.signal(Signal::INT);
    stopped.success();
    let mut ids = ["a", "b", "c"].map(|body| rig.deliver(&endpoint, body)).to_vec();

    let killed = listen(&rig, &app, "me");
    app.received(1);
    drop(killed);
    let _last = listen(&rig, &app, "me");
    app.received(2);
    rig.scratch.set("PORT", &rig.port.to_string());
    rig.receiver.signal(Signal::KILL);
    rig.receiver.exit();
    gate.open();
    rig.receiver = rig.scratch.run(&["receiver"]);
    rig.receiver.line(LISTENING);
    ids.push(rig.deliver(&endpoint, "d"));

    assert_eq!(rig.drained(&endpoint)["delivered"], 4);
    assert!(ids.iter().all(|id| app.seen().iter().any(|request| request.id() == *id)));
    rig.delivery(&ids[0])["attemptHistory"][0]["error"].mentions("lost");
}

#[test]
fn refresh_signs_for_the_local_url() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "twilio", "secret": SECRET }));
    let listener = rig.client(&format!("listen test --to {} --signing refresh", app.url("/sms")));
    until("it listens", || listener.log().contains('@'));
    rig.send(&twilio(&endpoint, &format!("http://127.0.0.1:{}/in/{endpoint}", rig.port))).expect(200);
    let expected = twilio("", &app.url("/sms"));
    assert_eq!(app.received(1)[0].header("x-twilio-signature"), expected.header("x-twilio-signature"));
}

#[test]
fn clearing_spares_what_waits_for_a_listener_until_it_is_forgotten() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.relay(&app);
    rig.post(&format!("/api/endpoints/{endpoint}/destinations"), json!({ "name": "me", "kind": "pull" }))
        .expect(201);
    rig.finished(&rig.deliver(&endpoint, "a"));
    let left_after_clearing = || {
        rig.delete(&format!("/api/endpoints/{endpoint}/deliveries")).expect(204);
        rig.rows("delivery")
    };
    assert_eq!(left_after_clearing(), 1);
    rig.client("listen test --name me --forget").success();
    assert_eq!(left_after_clearing(), 0);
}
