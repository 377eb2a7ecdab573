//! What a sender is told, and what is stored, in each case.

use std::net::Shutdown;

use crate::harness::*;

#[test]
fn an_endpoint_without_a_destination_captures_any_method() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    for method in ["GET", "PUT", "DELETE", "OPTIONS", "PURGE"] {
        let reply =
            rig.send(&Message::request(method, &format!("/in/{}/a?b=1", endpoint.to_uppercase())).body("x"));
        assert_eq!(reply.expect(200), json!({ "id": reply.id(), "status": "captured" }));
        rig.delivery(&reply.id()).has(json!({
            "endpointId": endpoint, "method": method, "path": "/a", "query": "b=1", "size": 1, "bodyText": "x",
            "reason": "no_destination", "verification": "skipped", "remoteAddress": "127.0.0.1",
        }));
    }
}

#[test]
fn an_unknown_endpoint_stores_nothing() {
    let rig = Rig::with(0, &[]);
    for rest in ["", "nope", "0000000000000000"] {
        let reply = rig.send(&inbound(rest).body("x"));
        reply.error(404);
        assert_eq!(reply.header("x-hookshelf-delivery"), None);
    }
    assert_eq!(rig.rows("payload"), 0);
}

#[test]
fn a_forgery_is_kept_but_learns_nothing_and_takes_no_event_id() {
    let (rig, app) = (Rig::with(1, &[("LOG_LEVEL", "trace")]), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    let forged = rig.send(&github(&endpoint, "guess", "X", "{}"));
    assert_eq!(forged.error(401)["code"], "signature_mismatch");
    let unsigned = rig.send(&inbound(&endpoint).body("{}"));
    assert_eq!(unsigned.error(401)["code"], "missing_signature");
    let stored = rig.delivery(&forged.id());
    stored.has(
        json!({ "status": "captured", "reason": "verification_failed", "eventId": null, "bodyText": "{}" }),
    );

    let genuine = rig.send(&github(&endpoint, SECRET, "X", "{}")).id();
    rig.finished(&genuine).has(json!({ "status": "delivered", "eventId": "X", "eventType": "push" }));
    assert_eq!(app.count(), 1);
    let all = [forged.text(), stored.to_string(), rig.receiver.log(), rig.forwarders[0].log()].concat();
    assert!(!all.contains(&hex_hmac(SECRET, &[b"{}"])) && !all.contains(SECRET));
}

#[test]
fn repeats_sent_at_once_are_forwarded_once() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    let mut connections: Vec<_> = (0..20).map(|_| Connection::open(rig.port)).collect();
    connections.iter_mut().for_each(|connection| connection.start(&github(&endpoint, SECRET, "X", "{}")));
    connections.iter_mut().for_each(|connection| drop(connection.answer().unwrap().expect(200)));
    rig.drained(&endpoint).has(json!({ "delivered": 1, "duplicate": 19 }));
    assert_eq!(rig.list(&endpoint, "limit=1")[0]["duplicateOf"], app.seen()[0].id());

    let other = rig.endpoint(verified("github", &app));
    assert_eq!(rig.send(&github(&other, SECRET, "X", "{}")).expect(200)["status"], "pending");
}

#[test]
fn dedupe_can_let_repeats_through() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(verified("github", &app));
    let repeat = || rig.finished(&rig.send(&github(&endpoint, SECRET, "X", "{}")).id())["status"].clone();
    assert_eq!([repeat(), repeat()], ["failed", "failed"]);
    rig.change(&endpoint, json!({ "dedupe": "always" }));
    assert_eq!(repeat(), "duplicate");
    app.answer_from_now_on(200);
    rig.change(&endpoint, json!({ "dedupe": null }));
    assert_eq!([repeat(), repeat()], ["delivered", "duplicate"]);
    rig.change(&endpoint, json!({ "dedupe": "off" }));
    assert_eq!(repeat(), "delivered");
}

#[test]
fn an_event_id_is_forgotten_after_its_time() {
    let rig = Rig::with(0, &[("DEDUPE_TTL_SECONDS", "1")]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let repeat = || rig.delivery(&rig.send(&github(&endpoint, SECRET, "X", "{}")).id());
    let first = repeat();
    let again =
        eventually("a repeat to count as new", || Some(repeat()).filter(|it| it["status"] != "duplicate"));
    assert!(again["receivedAt"].millis() - first["receivedAt"].millis() >= 1000);
}

#[test]
fn a_body_one_byte_over_the_limit_leaves_a_record_without_it() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.relay(&app);
    rig.deliver(&endpoint, "x".repeat(1 << 20));
    assert_eq!(app.received(1)[0].body.len(), 1 << 20);

    let over = "x".repeat((1 << 20) + 1);
    let chunked = format!("{:x}\r\n{over}\r\n0\r\n\r\n", over.len());
    for request in [
        inbound(&endpoint).body(&over),
        inbound(&endpoint).body(over.repeat(25)),
        inbound(&endpoint).with("Transfer-Encoding", "chunked").body(chunked),
    ] {
        let reply = rig.send(&request.with("X-Note", "kept"));
        assert_eq!(reply.error(413)["code"], "body_too_large");
        let stored = rig.delivery(&reply.id());
        stored.has(json!({ "status": "captured", "reason": "body_too_large", "bodyBase64": "" }));
        stored["headers"].mentions("kept");
        rig.replay(&reply.id(), json!({})).error(409);
    }

    rig.change(&endpoint, json!({ "maxBodyBytes": 2 << 20 }));
    rig.send(&inbound(&endpoint).body(&over)).expect(200);
    rig.change(&endpoint, json!({ "maxBodyBytes": 2 }));
    rig.send(&inbound(&endpoint).body("abc")).error(413);
}

#[test]
fn a_loop_ends_after_eight_hops() {
    let rig = Rig::new();
    let endpoint = rig.endpoint(json!({}));
    rig.change(&endpoint, json!({ "forwardUrl": format!("http://127.0.0.1:{}/in/{endpoint}", rig.port) }));
    rig.deliver(&endpoint, "x");
    rig.drained(&endpoint).has(json!({ "delivered": 9, "failed": 1, "captured": 1 }));
    let newest = rig.list(&endpoint, "limit=2");
    assert_eq!(newest[0]["reason"], "loop");
    assert_eq!(rig.delivery(newest[1]["id"].text())["attemptHistory"].each("statusCode"), json!([508]));
}

#[test]
fn a_body_that_is_cut_off_or_stalls_is_not_stored() {
    let rig = Rig::with(0, &[]);
    let partial = inbound(&rig.endpoint(json!({}))).with("Content-Length", "10").body("12345");
    let [mut cut, mut stalled] = [(); 2].map(|()| Connection::open(rig.port));
    stalled.start(&partial);
    cut.start(&partial);
    cut.stream.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(cut.answer().unwrap().error(400)["code"], "body_incomplete");
    assert_eq!(stalled.answer().unwrap().error(408)["code"], "body_timeout");
    assert_eq!(rig.rows("delivery"), 0);
}

#[test]
fn a_held_write_lock_gives_503_and_reads_go_on() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    let frozen = rig.scratch.hold_write_lock();
    let mut connections: Vec<_> = (0..8).map(|_| Connection::open(rig.port)).collect();
    connections.iter_mut().for_each(|connection| connection.start(&inbound(&endpoint)));
    for reply in connections.iter_mut().map(|connection| connection.answer().unwrap()) {
        assert_eq!(reply.error(503)["code"], "database_busy");
        assert!(reply.header("retry-after").is_some());
    }
    assert_eq!(rig.counts(&endpoint)["captured"], 0);
    drop(frozen);
    rig.send(&inbound(&endpoint)).expect(200);
}

#[test]
fn bodies_in_memory_are_bounded() {
    let rig = Rig::with(0, &[("MAX_BODY_BYTES", "67108864")]);
    let endpoint = rig.endpoint(json!({}));
    let unfinished = inbound(&endpoint).with("Content-Length", "67108864").body(vec![0; (64 << 20) - 1]);
    let mut holders: Vec<_> = (0..5).map(|_| Connection::open(rig.port)).collect();
    holders.iter_mut().for_each(|holder| holder.start(&unfinished));
    // Four fill the budget, and the one that is refused is the only one with a response.
    let refusal = eventually("a refusal", || {
        holders.iter_mut().find_map(|holder| {
            holder.stream.get_ref().set_nonblocking(true).unwrap();
            holder.stream.get_ref().peek(&mut [0]).ok()?;
            holder.stream.get_ref().set_nonblocking(false).unwrap();
            holder.answer()
        })
    });
    assert_eq!(refusal.error(503)["code"], "overloaded");
    drop(holders);
    let small = inbound(&endpoint).body("12345");
    until("room again", || rig.send(&small).status() == 200);
}

#[test]
fn what_was_acknowledged_survives_a_kill() {
    let mut rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.flood(&endpoint, 200);
    rig.restart_receiver(Signal::KILL);
    assert_eq!(rig.counts(&endpoint)["captured"], 200);
}
