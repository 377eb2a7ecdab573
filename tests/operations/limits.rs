//! Egress rules, the disk's limits, and what can be watched.

use std::fs::File;
use std::io::Read;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use crate::harness::*;

#[test]
fn a_denied_address_is_never_dialled_however_it_is_written() {
    let (mut rig, app) = (Rig::with(1, &[("FORWARD_DENY", "loopback")]), App::always(200));
    let original = rig.deliver(&rig.relay(&app), "a");
    rig.finished(&original).has(json!({ "status": "failed", "attempts": 1 }));
    for host in ["localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"] {
        let copy =
            rig.replay(&original, json!({ "forwardUrl": format!("http://{host}:{}", app.port) })).expect(201);
        rig.finished(copy["id"].text())["attemptHistory"].mentions("HOOKSHELF_FORWARD_ALLOW");
    }
    assert_eq!(app.count(), 0);
    rig.forwarders.clear();
    rig.scratch.set("FORWARD_ALLOW", "127.0.0.1");
    rig.add_forwarder();
    rig.replay(&original, json!({})).expect(201);
    app.received(1);
}

#[test]
fn retention_takes_only_what_is_finished_and_event_ids_expire_by_their_own_time() {
    let (mut rig, app) = (
        Rig::with(1, &[("RETENTION_SECONDS", "1")]),
        App::new(|request| answer(request.text().parse().unwrap())),
    );
    let endpoint = rig.endpoint(verified("github", &app));
    rig.change(&endpoint, json!({ "holdWhenDown": true }));
    let send = |rig: &Rig, status: &str| rig.send(&github(&endpoint, SECRET, status, status));
    let [pending, failed, _] = ["503", "400", "200"].map(|status| send(&rig, status).id());
    until("the delivered one goes", || rig.list(&endpoint, "").each("id") == json!([failed, pending]));
    assert_eq!(send(&rig, "200").expect(200)["status"], "duplicate");

    rig.scratch.set("DEDUPE_TTL_SECONDS", "1");
    rig.restart_receiver(Signal::TERM);
    until("its event id goes", || rig.rows("remembered_event") == 0 && rig.rows("payload") == 2);
}

#[test]
fn freed_space_is_used_again_and_then_given_back() {
    let rig = Rig::on_sqlite(0);
    let (endpoint, body) = (rig.endpoint(json!({})), random_bytes(1 << 20));
    let size = || rig.get("/api/status").expect(200)["databaseBytes"].as_u64().unwrap() >> 20;
    let fill_and_clear = |count: usize| {
        (0..count).for_each(|_| drop(rig.deliver(&endpoint, &body)));
        let full = size();
        rig.delete(&format!("/api/endpoints/{endpoint}/deliveries")).expect(204);
        full
    };
    assert_eq!([8, 8, 8, 30].map(fill_and_clear), [8, 8, 8, 30]);
    until("the file shrinks", || size() <= 16);
}

#[test]
fn past_the_cap_unverified_requests_are_only_counted() {
    let rig = Rig::with(0, &[("MAX_UNVERIFIED_BYTES", "5000")]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let send = |secret: &str, event: &str| rig.send(&github(&endpoint, secret, event, "x".repeat(1500)));
    let replies = [(); 4].map(|()| send("forged", "1"));
    assert_eq!(
        replies.clone().map(|reply| (reply.status(), reply.header("x-hookshelf-delivery").is_some())),
        [(401, true), (401, true), (401, false), (401, false)]
    );
    let first = send(SECRET, "1").id();
    assert_eq!(send(SECRET, "1").expect(200), json!({ "id": first, "status": "duplicate" }));
    rig.counts(&endpoint).has(json!({ "captured": 3, "duplicate": 0, "dropped": 3 }));
    rig.delete(&format!("/api/deliveries/{}", replies[0].id())).expect(204);
    rig.delivery(&send("forged", "2").id());
}

#[test]
fn the_status_and_the_metrics_show_forwarders_and_their_work() {
    let gate = Gate::default();
    let (mut rig, app) = (Rig::with(0, &[("LOG_FORMAT", "json")]), App::behind(&gate));
    let endpoint = rig.endpoint(json!({ "name": "a\"b\\", "forwardUrl": app.url("/") }));
    rig.deliver(&endpoint, "a");
    let status = |rig: &Rig| rig.get("/api/status").expect(200);
    status(&rig).has(json!({ "forwarders": [], "pending": 1 }));
    assert!(status(&rig)["oldestDueAt"].is_string());
    rig.add_forwarder();
    until("it is in flight", || status(&rig)["forwarders"].each("inFlight") == json!([1]));
    gate.open();
    rig.drained(&endpoint);
    let alias = rig.read_endpoint(&endpoint)["alias"].text().to_owned();
    let metrics = rig.get("/metrics").text();
    for line in [
        "hookshelf_forwarders 1",
        r#"hookshelf_attempts_total{result="delivered"} 1"#,
        r#"hookshelf_requests_total{outcome="accepted"} 1"#,
        r#"hookshelf_delivery_latency_seconds_bucket{le="+Inf"} 1"#,
        &format!(r#"hookshelf_deliveries{{endpoint="{alias}",name="a\"b\\",status="delivered"}} 1"#),
    ] {
        assert!(metrics.lines().any(|shown| shown == line), "{line}\n{metrics}");
    }

    rig.add_forwarder();
    rig.forwarders[0].signal(Signal::TERM);
    rig.forwarders[0].exit();
    assert_eq!(status(&rig)["forwarders"].list().len(), 1);
    let log: Vec<Value> =
        rig.forwarders[0].log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    log[0].has(json!({ "level": "info", "role": "forwarder" }));
    rig.forwarders.clear();
    until("the killed one is missed", || status(&rig)["forwarders"] == json!([]));
}

#[test]
fn readiness_follows_the_write_lock() {
    let rig = Rig::with(0, &[]);
    let frozen = rig.scratch.hold_write_lock();
    rig.get("/readyz").error(503);
    rig.get("/healthz").expect(200);
    drop(frozen);
    rig.get("/readyz").expect(200);
}

#[test]
fn the_log_starts_over_and_its_database_stays_locked() {
    let rig = Rig::on_sqlite(0);
    let (endpoint, log) = (rig.endpoint(json!({})), rig.scratch.path("data/hookshelf.sqlite-wal"));
    let restarts = || {
        let mut header = [0; 16];
        File::open(&log).unwrap().read_exact(&mut header).unwrap();
        u32::from_be_bytes(header[12..].try_into().unwrap())
    };
    let body = random_bytes(1 << 20);
    until("a second restart", || {
        rig.deliver(&endpoint, &body);
        restarts() >= 2
    });
    // Without the receiver's lock, an SQLite tool could think itself the last user and remove the log.
    let database = File::options().write(true).open(rig.scratch.path("data/hookshelf.sqlite")).unwrap();
    assert_eq!(fcntl_lock(database, FlockOperation::NonBlockingLockExclusive), Err(Errno::AGAIN));
}
