//! A database that is removed, replaced, damaged, or holds settings that this release cannot read.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::harness::*;

const FILE: &str = "data/hookshelf.sqlite";
const FROM_A_NEWER_RELEASE: &str = r#"'{"unknown":true,' || substr(settings, 2)"#;
const PAGE: u64 = 4096;

#[test]
fn nothing_is_acknowledged_once_the_file_or_its_log_is_removed() {
    for name in [FILE, "data/hookshelf.sqlite-wal"] {
        let rig = Rig::on_sqlite(1);
        let endpoint = rig.endpoint(json!({}));
        fs::remove_file(rig.scratch.path(name)).unwrap();
        assert_eq!(rig.send(&inbound(&endpoint)).error(503)["code"], "database_replaced");
        rig.get("/readyz").error(503);
        until("the advice", || rig.receiver.log().contains("Stop every hookshelf process"));
    }
}

#[test]
fn a_backup_that_is_moved_over_the_file_opens_whole_at_the_next_start() {
    let mut rig = Rig::on_sqlite(1);
    let endpoint = rig.endpoint(json!({}));
    rig.flood(&endpoint, 50);
    rig.scratch.run(&["backup", "copy"]).success();
    rig.flood(&endpoint, 500);
    fs::rename(rig.scratch.path("copy"), rig.scratch.path(FILE)).unwrap();
    rig.send(&inbound(&endpoint)).error(503);
    rig.forwarders.clear();
    rig.restart_receiver(Signal::TERM);
    rig.deliver(&endpoint, "after");
    assert_eq!(rig.counts(&endpoint)["captured"], 51);
    rig.scratch.assert_file_is_sound();
}

#[test]
fn settings_that_cannot_be_read_set_only_their_endpoint_aside() {
    for (table, settings) in
        [("endpoint", "'{oops'"), ("endpoint", FROM_A_NEWER_RELEASE), ("destination", FROM_A_NEWER_RELEASE)]
    {
        let (mut rig, app) = (Rig::with(0, &[]), App::always(200));
        let [broken, healthy] = [(); 2].map(|()| rig.relay(&app));
        let waiting = rig.deliver(&broken, "waits");
        rig.scratch.execute(&format!("UPDATE {table} SET settings = {settings} WHERE id = 1"));
        rig.restart_receiver(Signal::TERM);
        rig.add_forwarder();

        assert_eq!(rig.finished(&rig.deliver(&healthy, "goes"))["status"], "delivered");
        assert_eq!(rig.send(&inbound(&broken)).error(503)["code"], "set_aside");
        rig.delivery(&waiting).has(json!({ "status": "pending", "attempts": 0 }));
        let listed = rig.get("/api/endpoints").expect(200)["endpoints"].each("warnings");
        assert_eq!(listed.list().iter().filter(|it| it.to_string().contains("set aside")).count(), 1);
        assert!(rig.get("/metrics").text().contains("hookshelf_endpoints_set_aside 1"));
        let path = format!("/api/endpoints/{broken}");
        assert_eq!(rig.patch(&path, json!({ "forwardUrl": NOWHERE })).error(409)["code"], "set_aside");
        rig.delete(&path).expect(204);
        until("its rows go", || rig.rows("delivery") == 1);
        assert_eq!(app.count(), 1);
    }
}

/// Overwrites a page from the middle of a table, while no process runs.
fn damage_a_page_of(table: &str, rig: &mut Rig) {
    rig.receiver.signal(Signal::TERM);
    rig.receiver.exit();
    let file = fs::File::options().read(true).write(true).open(rig.scratch.path(FILE)).unwrap();
    let root: u32 = (rig.scratch.sqlite())
        .query_row("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table], |row| row.get(0))
        .unwrap();
    // An inner page has the offsets of its cells from byte 12 on, and each cell starts with a child's number.
    let mut page = [0; PAGE as usize];
    file.read_exact_at(&mut page, u64::from(root - 1) * PAGE).unwrap();
    assert!(matches!(page[0], 2 | 5), "{table} has one page only");
    let second_cell = usize::from(u16::from_be_bytes([page[14], page[15]]));
    let child = u32::from_be_bytes(page[second_cell..][..4].try_into().unwrap());
    file.write_all_at(&[0xff; PAGE as usize], u64::from(child - 1) * PAGE).unwrap();
    rig.receiver = rig.scratch.run(&["receiver"]);
    rig.port = rig.receiver.port(LISTENING);
}

#[test]
fn a_damaged_page_stops_only_the_deliveries_in_it() {
    for table in ["payload", "delivery", "forward"] {
        let (mut rig, app) = (Rig::on_sqlite(0), App::always(200));
        let [harmed, healthy] = [(); 2].map(|()| rig.relay(&app));
        rig.flood(&harmed, 600);
        damage_a_page_of(table, &mut rig);
        rig.add_forwarder();

        assert_eq!(rig.finished(&rig.deliver(&healthy, "a"))["status"], "delivered", "{table}");
        assert_eq!(rig.finished(&rig.deliver(&harmed, "behind all"))["status"], "delivered", "{table}");
        assert!((450..602).contains(&app.count()), "{table}: {}", app.count());
        let mut listed = rig.get("/api/deliveries?limit=500").expect(200);
        while let Some(before) = listed["nextBefore"].as_str() {
            listed = rig.get(&format!("/api/deliveries?limit=500&before={before}")).expect(200);
        }
        assert!(rig.get("/api/status").expect(200)["damagedRows"].as_u64() > Some(0), "{table}");
        assert!(rig.forwarders[0].log().contains("A damaged database"), "{table}");

        rig.delete(&format!("/api/endpoints/{harmed}")).expect(204);
        until("it is purged", || rig.rows("endpoint WHERE state = 'purged'") == 1);
        assert_eq!(rig.finished(&rig.deliver(&healthy, "b"))["status"], "delivered", "{table}");
    }
}
