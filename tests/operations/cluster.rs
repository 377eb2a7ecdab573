//! Several receivers and forwarders on one PostgreSQL behave as one hookshelf.

use std::collections::HashSet;
use std::thread::scope;

use crate::harness::*;

/// Two receivers, each with a forwarder. The second is dropped first, since the first owns the schema.
struct Cluster {
    other: Rig,
    one: Rig,
}

impl Cluster {
    fn new(settings: &[(&str, &str)]) -> Self {
        let one = Rig::start(Scratch::on_postgres(settings), 1);
        Self { other: Rig::start(one.scratch.another_host(), 1), one }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn events_that_reach_both_receivers_at_once_are_forwarded_once_and_in_order() {
    let (Cluster { one, other }, app) = (&Cluster::new(&[]), App::always(200));
    let endpoint = one.endpoint(json!({ "provider": "github", "secret": SECRET }));
    other.destination(&endpoint, &app, json!({ "ordered": true }));
    scope(|scope| {
        for port in [one.port, other.port] {
            let (mut connection, endpoint) = (Connection::open(port), &endpoint);
            scope.spawn(move || {
                for event in (0..100).map(|number: u32| number.to_string()) {
                    connection.send(&github(endpoint, SECRET, &event, &event)).unwrap().expect(200);
                }
            });
        }
    });
    other.drained(&endpoint).has(json!({ "delivered": 100, "duplicate": 100 }));
    assert_eq!(
        Vec::from_iter(app.seen().iter().map(Message::text)),
        Vec::from_iter((0..100).map(|it| it.to_string()))
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn streams_waits_listeners_and_settings_work_across_receivers() {
    let (Cluster { one, other }, app, laptop) = (&Cluster::new(&[]), App::always(200), App::always(200));
    let endpoint = one.endpoint(verified("github", &app));
    let listener = other.client(&format!("listen test --to {}", laptop.url("/")));
    until("it listens", || listener.log().contains("Listening"));
    let (mut events, waiting) = (other.events(""), other.client("wait test"));
    let id = one.send(&github(&endpoint, SECRET, "1", "{}")).id();
    until("the stream shows it delivered", || events.event().1["status"] == "delivered");
    assert!(waiting.success().contains(&id));
    assert_eq!(laptop.received(1)[0].id(), id);

    other.change(&endpoint, json!({ "secret": "newer" }));
    one.send(&github(&endpoint, SECRET, "2", "{}")).error(401);
    other.delete(&format!("/api/endpoints/{endpoint}")).expect(204);
    one.send(&github(&endpoint, "newer", "3", "{}")).error(404);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn retention_at_both_receivers_keeps_the_counts_true_under_fan_out() {
    let (Cluster { one, other }, app) = (&Cluster::new(&[("RETENTION_SECONDS", "1")]), App::always(200));
    let endpoint = one.endpoint(json!({}));
    (0..4).for_each(|number| drop(one.destination(&endpoint, &app, json!({ "name": number.to_string() }))));
    let (port, flooded) = (other.port, &endpoint);
    scope(|scope| {
        scope.spawn(move || flood(port, flooded, 400));
        one.flood(&endpoint, 400);
    });
    until("all are gone", || one.rows("delivery") + one.rows("payload") + one.rows("attempt") == 0);
    one.counts(&endpoint).has(json!({ "pending": 0, "delivered": 0 }));
    assert_eq!(one.read_endpoint(&endpoint)["destinations"].each("pending"), json!([0, 0, 0, 0]));
    assert_eq!(
        (app.count(), HashSet::<String>::from_iter(app.seen().iter().map(Message::id)).len()),
        (3200, 800)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_status_lists_the_receivers_and_one_with_other_settings_is_warned_of() {
    let mut cluster = Cluster::new(&[]);
    let Cluster { one, other } = &mut cluster;
    let status = one.get("/api/status").expect(200);
    assert_eq!(status["database"], "postgresql");
    assert_eq!(
        status["receivers"].each("version"),
        json!([env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_VERSION")])
    );
    other.scratch.set("RETENTION_SECONDS", "60");
    other.restart_receiver(Signal::TERM);
    assert_eq!(one.get("/api/status").expect(200)["receivers"].list().len(), 2);
    until("the warning", || other.receiver.log().contains("has another HOOKSHELF_RETENTION_SECONDS;"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_request_that_the_database_rejects_fails_alone_and_is_not_quoted() {
    let rig = Rig::start(Scratch::on_postgres(&[("LOG_LEVEL", "trace")]), 0);
    let endpoint = rig.endpoint(json!({}));
    rig.scratch.execute("ALTER TABLE payload ADD CHECK (method <> 'POISON')");
    let lock = rig.scratch.hold_write_lock();
    let mut connections: Vec<Connection> = (0..9).map(|_| Connection::open(rig.port)).collect();
    for (place, connection) in connections.iter_mut().enumerate() {
        connection
            .start(&Message::request(if place == 4 { "POISON" } else { "POST" }, &format!("/in/{endpoint}")));
    }
    drop(lock);
    let responses: Vec<Message> =
        connections.iter_mut().map(|connection| connection.answer().unwrap()).collect();
    assert_eq!(
        Vec::from_iter(responses.iter().map(Message::status)),
        [200, 200, 200, 200, 503, 200, 200, 200, 200]
    );
    until("the log has the cause", || rig.receiver.log().contains("SQLSTATE 23514"));
    let told = rig.receiver.log() + &responses[4].text();
    assert!(!told.contains("POISON") && !told.contains("made-up-password"), "{told}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_format_stops_only_the_releases_that_it_names_as_too_old() {
    let mut rig = Rig::start(Scratch::on_postgres(&[]), 1);
    let app = App::always(200);
    rig.scratch
        .execute("ALTER TABLE delivery ADD later bigint; UPDATE hookshelf_format SET version = version + 1");
    rig.restart_receiver(Signal::TERM);
    assert_eq!(rig.finished(&rig.deliver(&rig.relay(&app), "a"))["status"], "delivered");
    assert!(rig.scratch.run(&["backup", "copy"]).failure().contains("from a newer hookshelf"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_schema_with_another_programs_tables_is_left_alone() {
    let scratch = Scratch::on_postgres(&[]);
    scratch.execute("CREATE TABLE session (id integer)");
    assert!(scratch.run(&["receiver"]).failure().contains("a database or a schema of its own"));
    assert_eq!(scratch.number("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()"), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn attempts_that_hang_hold_up_nothing_that_was_leased_behind_them() {
    // The attempts that hang must not time out and be retried, however slow the machine is.
    let settings = [("FORWARD_TIMEOUT_MS", "200000"), ("LEASE_MS", "300000")];
    let (mut rig, gate) = (Rig::start(Scratch::on_postgres(&settings), 0), Gate::default());
    let waiting = gate.clone();
    let app = App::new(move |request| {
        if ["100", "200", "300"].contains(&&*request.text()) {
            waiting.wait();
        }
        answer(200)
    });
    let endpoint = rig.relay(&app);
    rig.flood(&endpoint, 1000);
    rig.add_forwarder();
    until("all the others are delivered", || rig.counts(&endpoint)["delivered"] == 997);
    gate.open();
    rig.drained(&endpoint).has(json!({ "delivered": 1000 }));
    assert_eq!((app.count(), rig.rows("attempt")), (1000, 1000));
}
