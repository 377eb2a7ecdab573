//! `backup` and `restore`, into and out of whichever database the tests run on.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

fn restore_from(rig: &Rig, name: &str, target: Scratch) -> Scratch {
    target.run(&["restore", rig.scratch.path(name).to_str().unwrap()]).success();
    target
}

#[test]
fn a_backup_taken_under_load_opens_whole() {
    let scratch = Scratch::new(&[]);
    assert!(scratch.run(&["backup", "copy"]).failure().contains("no database"));
    assert!(!scratch.path("data").exists() && !scratch.path("copy").exists());
    let (rig, app) = (Rig::of(scratch, &["receiver"]), App::always(200));
    let endpoint = rig.relay(&app);
    rig.flood(&endpoint, 100);
    std::thread::scope(|scope| {
        scope.spawn(|| flood(rig.port, &endpoint, 1000));
        rig.scratch.run(&["backup", "copy"]).success();
    });
    assert!(rig.scratch.run(&["backup", "copy"]).failure().contains("exists"));
    let copy = rig.scratch.path("copy");
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let restored = Rig::start(Scratch::on_sqlite(&[("DB_PATH", copy.to_str().unwrap())]), 1);
    let delivered = restored.drained(&endpoint)["delivered"].clone();
    assert!(delivered == app.count() && app.count() >= 100);
}

#[test]
fn a_server_moves_from_sqlite_and_back_with_all_that_it_holds() {
    let settings = [("PUBLIC_URL", "https://hooks.example.com")];
    let (mut rig, app) = (
        Rig::start(Scratch::on_sqlite(&settings), 1),
        App::new(|_| answer_with(400, "", &"no\0".repeat(900))),
    );
    let endpoint = rig.endpoint(
        json!({ "provider": "stripe", "secret": SECRET, "forwardUrl": app.url("/"), "dedupe": "always" }),
    );
    let send = |rig: &Rig, id: &str| {
        rig.send(&stripe(&endpoint, SECRET, 0, &json!({ "id": id, "type": "a\0b" }).to_string()))
    };
    let [failed, deleted] =
        ["evt\0kept", "evt_deleted"].map(|id| rig.finished(&send(&rig, id).id())["id"].text().to_owned());
    rig.delete(&format!("/api/deliveries/{deleted}")).expect(204);
    let gone = rig.endpoint(json!({}));
    let last_destination = rig.destination(&gone, &app, json!({}));
    rig.delete(&format!("/api/endpoints/{gone}")).expect(204);
    rig.forwarders.clear();
    let waiting = send(&rig, "evt_waiting").id();
    let shown = |rig: &Rig| [rig.delivery(&failed), rig.delivery(&waiting), rig.read_endpoint(&endpoint)];
    let before = shown(&rig);

    for target in [Scratch::new(&settings), Scratch::on_sqlite(&settings)] {
        rig.scratch.run(&["backup", "copy"]).success();
        rig = Rig::start(restore_from(&rig, "copy", target), 0);
        assert_eq!(shown(&rig), before);
        for id in ["evt\0kept", "evt_deleted"] {
            let repeat = send(&rig, id).expect(200);
            assert_eq!(repeat["status"], "duplicate");
            rig.delete(&format!("/api/deliveries/{}", repeat["id"].text())).expect(204);
        }
    }
    assert_ne!(rig.destination(&rig.endpoint(json!({})), &app, json!({})), last_destination);
    rig.add_forwarder();
    assert_eq!(app.received(3)[2].id(), waiting);
}

#[test]
fn only_an_empty_database_takes_a_restore_and_only_of_a_hookshelf_file() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.scratch.run(&["backup", "copy"]).success();
    rig.deliver(&endpoint, "newer than the backup");
    std::fs::write(rig.scratch.path("notes"), "notes ".repeat(100)).unwrap();
    for (file, words) in
        [("copy", "not empty"), ("notes", "not a hookshelf database"), ("missing", "no file")]
    {
        assert!(rig.scratch.run(&["restore", file]).failure().contains(words), "{file}");
    }
    assert_eq!(rig.counts(&endpoint)["captured"], 1);

    // One with no endpoint counts as empty, and the backup replaces whatever else it has.
    let used = Rig::with(0, &[]);
    used.post("/api/erase", json!({ "search": "absent" })).expect(200);
    assert_eq!(used.rows("audit"), 1);
    let Rig { receiver, scratch, .. } = used;
    drop(receiver);
    let restored = Rig::start(restore_from(&rig, "copy", scratch), 0);
    restored.read_endpoint(&endpoint);
    assert_eq!(restored.rows("audit"), 1);
}

#[test]
fn a_restore_that_is_killed_leaves_nothing_and_can_be_run_again() {
    let rig = Rig::start(Scratch::on_sqlite(&[]), 0);
    let endpoint = rig.endpoint(json!({}));
    rig.flood(&endpoint, 3000);
    rig.scratch.run(&["backup", "copy"]).success();
    for millis in [20, 80, 200] {
        let target = Scratch::new(&[]);
        let killed = target.run(&["restore", rig.scratch.path("copy").to_str().unwrap()]);
        std::thread::sleep(std::time::Duration::from_millis(millis));
        drop(killed);
        // If the first was quick enough to finish, this one is refused.
        target.run(&["restore", rig.scratch.path("copy").to_str().unwrap()]).exit();
        let restored = Rig::start(target, 0);
        assert_eq!(
            (restored.counts(&endpoint)["captured"].as_i64(), restored.rows("payload")),
            (Some(3000), 3000)
        );
    }
}
