//! Starting, stopping and supervising.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, kill_process};

use crate::harness::*;

fn children(parent: &Process) -> Vec<Pid> {
    let listed = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.id())).or_else(|_| {
        Command::new("pgrep")
            .args(["-P", &parent.id().to_string()])
            .output()
            .map(|it| String::from_utf8(it.stdout).unwrap())
    });
    listed.unwrap().split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

fn files(scratch: &Scratch, folder: &str) -> Vec<std::fs::DirEntry> {
    std::fs::read_dir(scratch.path(folder)).unwrap().flatten().collect()
}

#[test]
fn roles_start_at_once_on_a_missing_database_that_only_its_owner_can_read() {
    let scratch = Scratch::new(&[]);
    let mut forwarders = [(); 4].map(|()| scratch.run(&["forwarder"]));
    let (rig, app) = (Rig::of(scratch, &["receiver"]), App::always(200));
    forwarders.iter_mut().for_each(|forwarder| drop(forwarder.line("forwarder ready")));
    assert_eq!(rig.finished(&rig.deliver(&rig.relay(&app), "x"))["status"], "delivered");
    if rig.scratch.schema.is_some() {
        return assert!(files(&rig.scratch, ".").is_empty());
    }
    for file in files(&rig.scratch, "data") {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[test]
fn a_signal_ends_event_streams_and_lets_work_in_flight_finish() {
    for signal in [Signal::TERM, Signal::INT] {
        let (mut rig, gate) = (Rig::new(), Gate::default());
        let app = App::behind(&gate);
        let endpoint = rig.relay(&app);
        let mut events = rig.events("");
        let in_attempt = rig.deliver(&endpoint, "x");
        app.received(1);
        let mut upload = Connection::open(rig.port);
        upload
            .send(&inbound(&endpoint).with("Content-Length", "2").with("Expect", "100-continue"))
            .unwrap()
            .expect(100);

        rig.receiver.signal(signal);
        rig.forwarders[0].signal(signal);
        while events.frame().is_some() {}
        until("the port to close", || Connection::try_open(rig.port).is_none());
        assert!(rig.receiver.is_running() && rig.forwarders[0].is_running());
        upload.write(b"ab");
        let uploaded = upload.answer().unwrap().id();
        assert!(rig.receiver.exit().success());
        gate.open();
        assert!(rig.forwarders[0].exit().success());

        let rig = Rig::of(rig.scratch, &["receiver"]);
        rig.delivery(&in_attempt).has(json!({ "status": "delivered", "attempts": 1 }));
        rig.delivery(&uploaded).has(json!({ "status": "pending", "attempts": 0, "bodyText": "ab" }));
    }
}

#[test]
fn up_restarts_what_dies_and_leaves_one_whole_file() {
    let (mut rig, app) = (Rig::of(Scratch::new(&[]), &["up", "--forwarders", "2"]), App::always(200));
    assert_eq!(rig.receiver.line("dashboard: "), format!("http://127.0.0.1:{}/", rig.port));
    let endpoint = rig.relay(&app);
    let first = children(&rig.receiver);
    assert_eq!(first.len(), 3);
    first.iter().for_each(|child| kill_process(*child, Signal::KILL).unwrap());
    until("new children", || {
        children(&rig.receiver).iter().filter(|child| !first.contains(child)).count() == 3
    });
    until("the receiver", || {
        Connection::try_open(rig.port).and_then(|mut it| it.send(&inbound(&endpoint))).is_some()
    });
    app.received(1);

    rig.receiver.signal(Signal::TERM);
    assert!(rig.receiver.exit().success());
    assert!(!rig.scratch.path("data/hookshelf.sqlite-wal").exists());
}

#[test]
fn up_keeps_its_receiver_when_a_forwarder_cannot_come_back() {
    let mut scratch = Scratch::new(&[]);
    let (built, link) = (scratch.program.clone(), scratch.path("hookshelf"));
    std::fs::hard_link(&built, &link).unwrap();
    scratch.program = link.clone();
    let (mut rig, app) = (Rig::of(scratch, &["up"]), App::always(200));
    rig.receiver.line("dashboard: ");
    std::fs::remove_file(&link).unwrap();
    kill_process(children(&rig.receiver)[1], Signal::KILL).unwrap();
    until("a failed start", || rig.receiver.log().contains("cannot start the forwarder"));
    rig.deliver(&rig.relay(&app), "x");
    std::fs::hard_link(&built, &link).unwrap();
    app.received(1);
    rig.receiver.signal(Signal::TERM);
    assert!(rig.receiver.exit().success());
}

#[test]
fn up_restarts_a_receiver_that_is_killed_before_it_is_ready() {
    let mut scratch = Scratch::new(&[]);
    let (link, real, crashing) = (scratch.path("hookshelf"), scratch.path("real"), scratch.path("crashing"));
    // The script puts the real program back itself. If the test did, the shell could open that as its script.
    std::fs::write(&crashing, "#!/bin/sh\n/bin/mv \"${0%/*}/real\" \"$0\"\nkill -9 $$\n").unwrap();
    std::fs::set_permissions(&crashing, std::fs::Permissions::from_mode(0o700)).unwrap();
    [&link, &real].into_iter().for_each(|name| std::fs::hard_link(&scratch.program, name).unwrap());
    scratch.program = link.clone();
    let mut rig = Rig::of(scratch, &["up"]);
    rig.receiver.line("dashboard: ");
    std::fs::rename(&crashing, &link).unwrap();
    kill_process(children(&rig.receiver)[0], Signal::KILL).unwrap();
    until("a crash at the start", || rig.receiver.log().matches("the receiver ended").count() >= 2);
    until("the receiver", || Connection::try_open(rig.port).is_some());
    rig.get("/healthz").expect(200);
}

#[test]
fn a_throwaway_database_and_the_children_go_however_up_ends() {
    for signal in [Signal::INT, Signal::KILL] {
        let (mut rig, app) = (Rig::of(Scratch::on_sqlite(&[("DB_PATH", ":memory:")]), &[]), App::always(200));
        assert_eq!(rig.finished(&rig.deliver(&rig.relay(&app), "x"))["status"], "delivered");
        rig.receiver.signal(signal);
        assert_eq!(rig.receiver.exit().success(), signal == Signal::INT);
        assert!(files(&rig.scratch, ".").is_empty());
    }
}

#[test]
fn what_cannot_start_says_why() {
    let taken = App::always(200).port.to_string();
    for (role, setting, words) in [
        ("up", ("PORT", taken.as_str()), "HOOKSHELF_PORT"),
        ("receiver", ("INGEST_PORT", &taken), "HOOKSHELF_INGEST_PORT"),
        ("up", ("BATCH_SIZE", "many"), "HOOKSHELF_BATCH_SIZE must be a whole number"),
        (
            "receiver",
            ("LEASE_MS", "10000"),
            "HOOKSHELF_LEASE_MS must be more than HOOKSHELF_FORWARD_TIMEOUT_MS",
        ),
        ("forwarder", ("DB_PATH", ":memory:"), "no receiver shares"),
        ("forwarder", ("DB_PATH", "."), "it is a folder"),
        (
            "up",
            ("DATABASE_URL", "sqlite:hookshelf.db"),
            "HOOKSHELF_DATABASE_URL must be a URL such as postgres://",
        ),
        ("forwarder", ("DATABASE_URL", "postgres://me@127.0.0.1:1/db?sslmode=maybe"), "sslmode must be"),
    ] {
        let message = Scratch::on_sqlite(&[setting, ("LOG_LEVEL", "silent")]).run(&[role]).failure();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn an_unknown_setting_is_a_warning() {
    let rig = Rig::with(0, &[("PROT", "1")]);
    until("the warning", || rig.receiver.log().contains("HOOKSHELF_PROT is not a setting"));
}

#[test]
fn what_kubernetes_sets_for_a_service_is_ignored_with_one_warning() {
    let address = "tcp://127.0.0.1:1";
    let links = [
        ("INGEST_PORT", address),
        ("INGEST_PORT_3001_TCP", address),
        ("INGEST_PORT_3001_TCP_PORT", "1"),
        ("INGEST_SERVICE_HOST", "a"),
    ];
    let rig = Rig::with(0, &links);
    until("the warning", || {
        rig.receiver.log().contains("ignoring 4 HOOKSHELF_* variables that Kubernetes set")
    });
    assert_eq!(rig.receiver.log().matches("WARN").count(), 1);
}

#[test]
fn roles_start_while_their_server_is_down_and_senders_get_503() {
    let url = ("DATABASE_URL", "postgres://me:s3cret@127.0.0.1:1/db");
    let mut rig = Rig::start(Scratch::on_sqlite(&[url, ("DB_PATH", "unused")]), 1);
    assert_eq!(rig.send(&inbound("0123456789abcdef")).error(503)["code"], "database_unreachable");
    assert_eq!([rig.get("/healthz").status(), rig.get("/readyz").status()], [200, 503]);
    for process in [&mut rig.receiver, &mut rig.forwarders[0]] {
        until("the cause", || process.log().contains("127.0.0.1:1: error connecting"));
        process.signal(Signal::TERM);
        assert!(process.exit().success());
        assert!(process.log().contains("HOOKSHELF_DB_PATH is not used") && !process.log().contains("s3cret"));
    }
}

#[test]
fn a_newer_database_ends_every_role() {
    let Rig { receiver, mut forwarders, scratch, .. } = Rig::new();
    scratch.execute(match scratch.schema {
        Some(_) => "UPDATE hookshelf_format SET version = 999, oldest_compatible = 999",
        None => "PRAGMA user_version = 999",
    });
    for process in [receiver, forwarders.remove(0), scratch.run(&["up"]), scratch.run(&["forwarder"])] {
        assert!(process.failure().contains("from a newer hookshelf"));
    }
}

#[test]
fn health_tells_whether_the_receiver_answers() {
    let mut rig = Rig::with(0, &[]);
    rig.scratch.set("PORT", &rig.port.to_string());
    rig.scratch.run(&["health"]).success();
    rig.scratch.set("PORT", "1");
    assert!(rig.scratch.run(&["health"]).failure().contains("no receiver responds"));
}
