//! A database of format 1 opens whole.

use std::collections::BTreeSet;

use super::{format_1, recorded};
use crate::harness::*;

const SETTINGS: [(&str, &str); 2] =
    [("PUBLIC_URL", "https://hooks.example.com"), ("DEDUPE_TTL_SECONDS", "3000000000")];

fn in_place() -> Scratch {
    let scratch = Scratch::on_sqlite(&SETTINGS);
    std::fs::create_dir(scratch.path("data")).unwrap();
    std::fs::copy(format_1("database"), scratch.path("data/hookshelf.sqlite")).unwrap();
    scratch
}

fn restored() -> Scratch {
    let scratch = Scratch::new(&SETTINGS);
    std::fs::copy(format_1("database"), scratch.path("backup")).unwrap();
    scratch.run(&["restore", "backup"]).success();
    assert!(std::fs::read(scratch.path("backup")).unwrap() == std::fs::read(format_1("database")).unwrap());
    scratch
}

/// Migrated where it is, or on PostgreSQL restored.
fn open() -> Rig {
    Rig::start(if postgres_url().is_some() { restored() } else { in_place() }, 0)
}

fn endpoint(name: &str) -> Value {
    let all = recorded("responses.json")["/api/endpoints"]["endpoints"].clone();
    all.list().iter().find(|endpoint| endpoint["name"] == name).unwrap().clone()
}

/// Objects may have gained fields; everything else must be equal.
fn assert_still_holds(released: &Value, present: &Value, place: &str) {
    match released {
        Value::Object(fields) => {
            for (name, value) in fields {
                let present = present.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                assert_still_holds(value, present, &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(items.len(), present.list().len(), "{place}");
            for (at, item) in items.iter().enumerate() {
                assert_still_holds(item, &present[at], &format!("{place}[{at}]"));
            }
        }
        value => assert_eq!(value, present, "{place}"),
    }
}

fn assert_responses_are_as_recorded(rig: &Rig) {
    for (path, released) in recorded("responses.json").as_object().unwrap() {
        assert_still_holds(released, &rig.get(path).expect(200), path);
    }
}

#[test]
fn the_api_shows_what_the_release_showed() {
    let rig = open();
    assert_responses_are_as_recorded(&rig);
    assert_eq!(rig.rows("session"), 1);
    assert!(rig.get("/metrics").text().contains("hookshelf_attempts_total{result=\"failed\"} 3"));
}

#[test]
fn a_restore_of_it_shows_the_same_and_knows_its_events() {
    let rig = Rig::start(restored(), 0);
    assert_responses_are_as_recorded(&rig);
    let repeat = github(&format!("{}/orders?version=a", endpoint("shop")["id"].text()), SECRET, "kept", "{}");
    assert_eq!(rig.send(&repeat).expect(200)["status"], "duplicate");
}

#[test]
fn a_migration_that_is_killed_at_any_moment_leaves_it_whole() {
    for micros in (0..30_000).step_by(2500) {
        let scratch = in_place();
        let killed = scratch.run(&["receiver"]);
        std::thread::sleep(std::time::Duration::from_micros(micros));
        drop(killed);
        assert_responses_are_as_recorded(&Rig::of(scratch, &["receiver"]));
    }
}

#[test]
fn its_unresolved_deliveries_get_their_failure_groups() {
    let rig = open();
    let ids = |query: &str| rig.get(&format!("/api/deliveries?{query}")).expect(200)["deliveries"].each("id");
    let mut grouped = std::collections::BTreeSet::new();
    for group in rig.get("/api/failures").expect(200)["failures"].list() {
        let members = ids(&format!("failure={}", group["key"].text()));
        assert_eq!(group["count"], members.list().len());
        grouped.extend(members.list().iter().map(|id| id.text().to_owned()));
    }
    assert!(!grouped.is_empty());
    assert_eq!(json!(grouped.iter().rev().collect::<Vec<_>>()), ids("unresolved=true"));
}

#[test]
fn a_one_off_url_goes_with_its_last_delivery() {
    let rig = open();
    assert_eq!(rig.rows("destination WHERE name IS NULL"), 1);
    for endpoint in rig.get("/api/endpoints").expect(200)["endpoints"].list() {
        rig.delete(&format!("/api/endpoints/{}/deliveries", endpoint["id"].text())).expect(204);
    }
    assert_eq!(rig.rows("destination WHERE name IS NULL"), 0);
}

#[test]
fn what_was_waiting_is_sent() {
    let (mut rig, app) = (open(), App::always(200));
    for name in ["paused", "down", "retrying", "leased"] {
        let path = format!("/api/destinations/{}", endpoint(name)["destinations"][0]["id"].text());
        rig.patch(&path, json!({ "url": app.url("/"), "paused": false })).expect(200);
    }
    rig.add_forwarder();
    let bodies: BTreeSet<String> = app.received(5).iter().map(Message::text).collect();
    assert_eq!(bodies, ["hang", "held", "paused 0", "paused 1", "retry"].map(String::from).into());
    until("all are settled", || rig.get("/api/status").expect(200)["pending"] == 0);
    assert_eq!(app.count(), 5);

    let laptop = format!("/api/destinations/{}", endpoint("paused")["destinations"][1]["id"].text());
    assert_eq!(rig.get(&laptop).expect(200)["pending"], 2);
}

#[test]
fn event_ids_are_remembered() {
    let (rig, shop) = (open(), endpoint("shop"));
    let status = |rest: &str, event: &str| {
        let request = github(&format!("{}{rest}", shop["id"].text()), SECRET, event, "{}");
        rig.send(&request).expect(200)["status"].clone()
    };
    assert_eq!(status("/orders?version=a", "kept"), "duplicate");
    assert_eq!(status("", "recovered"), "duplicate");
    // Its delivery was deleted, and format 1 kept no sub-path or query beside the id.
    assert_eq!([status("", "removed"), status("/any?query", "removed")], ["duplicate"; 2]);
    assert_eq!([status("", "new"), status("", "new")], ["pending", "duplicate"]);
    assert_eq!(
        ["kept", "new"].map(|id| rig.list(shop["id"].text(), &format!("eventId={id}")).list().len() >= 2),
        [true; 2]
    );
    rig.scratch.assert_file_is_sound();
}
