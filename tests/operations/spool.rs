//! Requests that arrive while the database takes no writes.

use std::any::Any;

use crate::harness::*;

const SPOOL: (&str, &str) = ("SPOOL_PATH", "spool/requests");
const KEY: &str = "a made-up key that is long enough to be one";

/// Locks the database once the spool knows the endpoint.
fn lock_database(rig: &Rig, endpoint: &str) -> Box<dyn Any> {
    until("the spool's copy of the endpoint", || spool_holds(&rig.scratch, endpoint));
    rig.scratch.hold_write_lock()
}

fn spool_holds(scratch: &Scratch, text: &str) -> bool {
    let files = std::fs::read_dir(scratch.path("spool")).unwrap();
    let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
    contents.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

#[track_caller]
fn spool(rig: &Rig, request: &Message) {
    assert_eq!(rig.send(request).expect(200), json!({ "status": "spooled" }));
}

fn spooled(rig: &Rig) -> u64 {
    let status = rig.get("/api/status").expect(200);
    status["receivers"].list().iter().map(|it| it["spooled"].as_u64().unwrap()).max().unwrap()
}

fn wait_until_drained(rig: &Rig) {
    until("an empty spool", || rig.get("/metrics").text().contains("hookshelf_spooled_requests 0\n"));
}

#[test]
fn what_is_spooled_outlives_a_kill_and_is_stored_once_in_order_and_first() {
    let (mut rig, app) = (Rig::with(0, &[SPOOL]), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    rig.destination(&endpoint, &app, json!({ "ordered": true }));
    let event = |number: usize| github(&endpoint, SECRET, &number.to_string(), format!("marker-{number}"));
    let (lock, before) = (lock_database(&rig, &endpoint), hookshelf_process::clock::now().0);
    (0..5).for_each(|number| spool(&rig, &event(number)));
    rig.send(&github(&endpoint, "wrong", "x", "forged")).error(401);
    rig.send(&inbound("0123456789abcdef")).error(503);
    rig.get("/readyz").expect(200);
    assert_eq!(spooled(&rig), 6);
    let alerts = rig.get("/api/alerts").expect(200);
    alerts["alerts"][0].has(json!({ "kind": "cannot_store", "count": 6 }));
    alerts.mentions("the spool is in use");

    rig.restart_receiver(Signal::KILL);
    (5..10).for_each(|number| spool(&rig, &event(number)));
    let after = hookshelf_process::clock::now().0;
    drop(lock);
    (10..15).for_each(|number| _ = rig.send(&event(number)).expect(200));
    wait_until_drained(&rig);
    rig.add_forwarder();
    let bodies = Vec::from_iter(app.received(15).iter().map(Message::text));
    assert_eq!(bodies, Vec::from_iter((0..15).map(|number| format!("marker-{number}"))));
    rig.drained(&endpoint).has(json!({ "delivered": 15, "refused": 1, "duplicate": 0 }));
    let first = rig.delivery(&app.seen()[0].id());
    assert!((before..after).contains(&first["firstReceivedAt"].millis()));
    until("a spool with no payload", || !spool_holds(&rig.scratch, "marker-"));
    rig.send(&inbound("0123456789abcdef")).error(404);
}

#[test]
fn requests_that_waited_for_the_database_when_it_came_back_are_stored_once() {
    let rig = Rig::with(0, &[SPOOL]);
    let endpoint = rig.endpoint(json!({}));
    let lock = lock_database(&rig, &endpoint);
    std::thread::scope(|scope| {
        scope.spawn(|| rig.flood(&endpoint, 3000));
        until("some in the spool", || spooled(&rig) > 100);
        drop(lock);
    });
    wait_until_drained(&rig);
    rig.counts(&endpoint).has(json!({ "captured": 3000 }));
}

#[test]
fn a_full_spool_gives_503_and_strangers_cannot_fill_it() {
    let rig = Rig::with(0, &[SPOOL, ("SPOOL_MAX_BYTES", "1000000")]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let send =
        |secret, id: usize| rig.send(&github(&endpoint, secret, &id.to_string(), random_bytes(45_000)));
    let lock = lock_database(&rig, &endpoint);
    (0..30).for_each(|id| _ = send("wrong", id).error(401));
    assert_eq!(spooled(&rig), 2);
    let taken = (0..).take_while(|id| send(SECRET, *id).status() == 200).count();
    assert_eq!(taken, 20);
    send(SECRET, 99).error(503).has(json!({ "code": "spool_full" }));
    rig.get("/readyz").error(503);
    rig.get("/api/alerts").expect(200).mentions("has no more room");
    drop(lock);
    wait_until_drained(&rig);
    rig.counts(&endpoint).has(json!({ "captured": 22, "refused": 2 }));
    rig.get("/readyz").expect(200);
}

#[test]
fn each_is_judged_by_the_settings_of_when_it_is_stored() {
    let (mut rig, app) = (Rig::with(1, &[SPOOL, ("MAX_UNVERIFIED_BYTES", "1000")]), App::always(200));
    let [rotated, deleted] = [(); 2].map(|()| rig.endpoint(verified("github", &app)));
    let (lock, large) = (lock_database(&rig, &deleted), "x".repeat(2 << 20));
    spool(&rig, &github(&rotated, SECRET, "1", &large));
    rig.send(&github(&rotated, "new", "2", "early")).error(401);
    spool(&rig, &github(&deleted, SECRET, "3", "{}"));

    // Another receiver changes the settings while this one is stopped.
    rig.receiver.signal(Signal::TERM);
    rig.receiver.logged("3 requests stay in the spool");
    drop(lock);
    rig.scratch.set("SPOOL_PATH", "");
    rig.restart_receiver(Signal::TERM);
    rig.change(&rotated, json!({ "secret": "new" }));
    rig.delete(&format!("/api/endpoints/{deleted}")).expect(204);
    rig.scratch.set(SPOOL.0, SPOOL.1);
    rig.restart_receiver(Signal::TERM);

    assert_eq!(app.received(1)[0].text(), "early");
    rig.receiver.logged("1 spooled requests were dropped");
    assert!(rig.get("/metrics").text().contains("hookshelf_spool_dropped_total 1\n"));
    rig.change(&rotated, json!({ "previousSecret": SECRET }));
    rig.post(&format!("/api/endpoints/{rotated}/recover"), json!({})).expect(200);
    assert_eq!(app.received(2)[1].text(), large);
}

#[test]
fn one_that_cannot_be_stored_stays_and_holds_up_no_other() {
    let mut rig = Rig::with(0, &[SPOOL]);
    let [broken, sound] = ["broken", "sound"].map(|name| rig.endpoint(json!({ "name": name })));
    let lock = lock_database(&rig, &sound);
    [&broken, &sound].iter().for_each(|endpoint| spool(&rig, &inbound(endpoint)));
    rig.receiver.signal(Signal::KILL);
    rig.receiver.exit();
    drop(lock);
    let rename = |old: &str, new: &str| {
        format!(
            "UPDATE endpoint SET settings = replace(settings, '{old}', '{new}') WHERE public_id = '{broken}'"
        )
    };
    rig.scratch.execute(&rename("\"name\"", "\"unknown\""));
    rig.start_receiver();
    rig.receiver.logged("1 requests stay in the spool");
    until("requests to be stored at once", || {
        rig.send(&inbound(&sound)).header("x-hookshelf-delivery").is_some()
    });
    rig.post("/api/erase", json!({ "q": "x", "dryRun": true }))
        .expect(200)
        .has(json!({ "unsearchedSpools": 1 }));

    rig.scratch.execute(&rename("\"unknown\"", "\"name\""));
    rig.change(&sound, json!({ "name": "changed" }));
    wait_until_drained(&rig);
    rig.counts(&broken).has(json!({ "captured": 1 }));
}

#[test]
fn a_spool_is_for_one_receiver_and_one_database() {
    let mut rig = Rig::with(0, &[SPOOL]);
    let endpoint = rig.endpoint(json!({}));
    let mut other = Scratch::new(&[("SPOOL_PATH", rig.scratch.path(SPOOL.1).to_str().unwrap())]);
    assert!(other.run(&["receiver"]).failure().contains("another process has it open"));

    let lock = lock_database(&rig, &endpoint);
    spool(&rig, &inbound(&endpoint));
    rig.receiver.signal(Signal::KILL);
    rig.receiver.exit();
    drop(lock);
    assert!(other.run(&["receiver"]).failure().contains("holds requests for another database"));
    rig.start_receiver();
    wait_until_drained(&rig);
    rig.counts(&endpoint).has(json!({ "captured": 1 }));

    // An empty one has nothing to lose.
    rig.receiver.signal(Signal::TERM);
    rig.receiver.exit();
    other.run(&["receiver"]).line(LISTENING);
    std::fs::write(other.path("notes"), "Someone's notes, which are long enough to be read.".repeat(9))
        .unwrap();
    other.set("SPOOL_PATH", "notes");
    assert!(other.run(&["receiver"]).failure().contains("the file is not a spool"));
}

#[test]
fn an_erasure_waits_for_other_receivers_spools_and_tells_of_those_it_cannot_reach() {
    let rig = Rig::with(0, &[SPOOL]);
    let endpoint = rig.endpoint(json!({}));
    let lock = lock_database(&rig, &endpoint);
    spool(&rig, &inbound(&endpoint).body("ada@example.com"));
    rig.receiver.signal(Signal::STOP);
    drop(lock);

    let mut scratch = rig.scratch.another_host();
    scratch.set("DB_PATH", rig.scratch.path("data/hookshelf.sqlite").to_str().unwrap());
    let other = Rig::start(scratch, 0);
    let erase = || other.post("/api/erase", json!({ "q": "ada@example.com" })).expect(200);
    erase().has(json!({ "erased": 0, "unsearchedSpools": 1 }));
    rig.receiver.signal(Signal::CONT);
    until("its heartbeat", || other.get("/api/status").expect(200)["receivers"].list().len() == 2);
    erase().has(json!({ "erased": 1, "unsearchedSpools": 0 }));
    until("a spool without it", || !spool_holds(&rig.scratch, "ada@example.com"));
}

#[test]
fn secrets_are_encrypted_in_it_and_an_approval_is_never_made_up() {
    let (mut rig, app) = (Rig::with(0, &[SPOOL]), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    rig.change(&endpoint, json!({ "respondFrom": { "destination": "default" } }));
    until("the secret in the spool", || spool_holds(&rig.scratch, SECRET));
    rig.scratch.set("ENCRYPTION_KEY", KEY);
    rig.restart_receiver(Signal::TERM);
    until("a spool without the secret", || !spool_holds(&rig.scratch, SECRET));

    let _lock = lock_database(&rig, &endpoint);
    rig.restart_receiver(Signal::KILL);
    rig.send(&github(&endpoint, SECRET, "1", "{}")).error(503).has(json!({ "code": "no_app_response" }));
    assert_eq!(spooled(&rig), 1);
}
