//! A database of each released format opens whole.

use std::collections::BTreeSet;

use hookshelf_process::clock;

use super::{file, recorded};
use crate::harness::*;

const TOKEN: &str = "made-up-admin-token-for-tests";
const SETTINGS: [(&str, &str); 3] = [
    ("PUBLIC_URL", "https://hooks.example.com"),
    ("DEDUPE_TTL_SECONDS", "3000000000"),
    ("ADMIN_TOKEN", TOKEN),
];

/// The folder of a released format.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Format(&'static str);

const FIRST: Format = Format("sqlite-1");
const ON_SQLITE: [Format; 3] = [FIRST, Format("sqlite-2"), Format("sqlite-2-encrypted")];
const ON_POSTGRES: Format = Format("postgresql-1");

/// Those that the database under test can hold.
fn formats() -> Vec<Format> {
    ON_SQLITE.into_iter().chain(postgres_url().map(|_| ON_POSTGRES)).collect()
}

fn serve(scratch: Scratch) -> Rig {
    Rig { token: Some(TOKEN.into()), ..Rig::start(scratch, 0) }
}

impl Format {
    fn database(self) -> Vec<u8> {
        std::fs::read(file(&format!("{}/database", self.0))).unwrap()
    }

    fn recorded(self, name: &str) -> Value {
        recorded(&format!("{}/{name}.json", self.0))
    }

    fn settings(self) -> Vec<(&'static str, &'static str)> {
        let key = self
            .0
            .ends_with("encrypted")
            .then_some(("ENCRYPTION_KEY", "made-up-encryption-key-for-these-tests"));
        SETTINGS.into_iter().chain(key).collect()
    }

    fn in_place(self) -> Scratch {
        if self == ON_POSTGRES {
            let scratch = Scratch::on_postgres(&self.settings());
            scratch.execute(str::from_utf8(&self.database()).unwrap());
            return scratch;
        }
        let scratch = Scratch::on_sqlite(&self.settings());
        std::fs::create_dir(scratch.path("data")).unwrap();
        std::fs::write(scratch.path("data/hookshelf.sqlite"), self.database()).unwrap();
        scratch
    }

    fn restored(self) -> Scratch {
        let scratch = Scratch::new(&self.settings());
        std::fs::write(scratch.path("backup"), self.database()).unwrap();
        scratch.run(&["restore", "backup"]).success();
        assert!(std::fs::read(scratch.path("backup")).unwrap() == self.database());
        scratch
    }

    /// Migrated where it is, or restored if the database under test is of the other kind.
    fn prepared(self) -> Scratch {
        if postgres_url().is_some() && self != ON_POSTGRES { self.restored() } else { self.in_place() }
    }

    fn open(self) -> Rig {
        serve(self.prepared())
    }

    fn endpoint(self, name: &str) -> Value {
        let all = self.recorded("responses")["/api/endpoints"]["endpoints"].clone();
        all.list().iter().find(|endpoint| endpoint["name"] == name).unwrap().clone()
    }

    fn destination(self, endpoint: &str, place: usize) -> String {
        format!("/api/destinations/{}", self.endpoint(endpoint)["destinations"][place]["id"].text())
    }

    fn assert_responses_are_as_recorded(self, rig: &Rig) {
        for (path, released) in self.recorded("responses").as_object().unwrap() {
            assert_still_holds(released, &rig.get(path).expect(200), &format!("{} {path}", self.0));
        }
    }
}

/// Objects may have gained fields, and the changes in the changelog apply. Everything else must be equal.
fn assert_still_holds(released: &Value, present: &Value, place: &str) {
    match released {
        _ if place.ends_with(".warnings") => {}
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
        Value::String(text) if text == "original" => assert_eq!(present, "auto", "{place}"),
        Value::String(text) if text == "always" => assert_eq!(present, "unless-failed", "{place}"),
        Value::String(text) if text.contains("hookshelf_session") => {
            assert_eq!(present, "theme=dark", "{place}")
        }
        value => assert_eq!(value, present, "{place}"),
    }
}

#[test]
fn the_api_shows_what_the_release_showed() {
    for format in formats() {
        let rig = format.open();
        format.assert_responses_are_as_recorded(&rig);
        assert_eq!(rig.rows("session"), 1);
        assert!(rig.get("/metrics").text().contains("hookshelf_attempts_total{result=\"failed\"} 3"));
    }
}

#[test]
fn a_restore_shows_the_same_and_knows_its_events() {
    for format in ON_SQLITE {
        let (rig, shop) = (serve(format.restored()), format.endpoint("shop"));
        format.assert_responses_are_as_recorded(&rig);
        let repeat = github(&format!("{}/orders?version=a", shop["id"].text()), SECRET, "kept", "{}");
        assert_eq!(rig.send(&repeat).expect(200)["status"], "duplicate");
    }
}

#[test]
fn a_migration_that_is_killed_at_any_moment_leaves_it_whole() {
    for (micros, format) in (0..30_000).step_by(1500).zip(formats().into_iter().cycle()) {
        let scratch = format.in_place();
        let killed = scratch.run(&["receiver"]);
        std::thread::sleep(std::time::Duration::from_micros(micros));
        drop(killed);
        format.assert_responses_are_as_recorded(&serve(scratch));
    }
}

#[test]
fn dead_letters_have_their_failure_groups_and_are_not_replayed_by_themselves() {
    for format in formats() {
        let rig = format.open();
        rig.patch(&format.destination("many", 1), json!({ "autoReplay": true })).expect(200);
        let ids =
            |query: &str| rig.get(&format!("/api/deliveries?{query}")).expect(200)["deliveries"].each("id");
        let mut grouped = BTreeSet::new();
        for group in rig.get("/api/failures").expect(200)["failures"].list() {
            let members = ids(&format!("failure={}", group["key"].text()));
            group.has(json!({ "count": members.list().len(), "nextProbeAt": null }));
            grouped.extend(members.list().iter().map(|id| id.text().to_owned()));
        }
        assert!(!grouped.is_empty());
        assert_eq!(json!(grouped.iter().rev().collect::<Vec<_>>()), ids("unresolved=true"));
    }
}

#[test]
fn a_one_off_url_goes_with_its_last_delivery() {
    for format in formats() {
        let rig = format.open();
        assert_eq!(rig.rows("destination WHERE name IS NULL"), 1);
        for endpoint in rig.get("/api/endpoints").expect(200)["endpoints"].list() {
            rig.delete(&format!("/api/endpoints/{}/deliveries", endpoint["id"].text())).expect(204);
        }
        assert_eq!(rig.rows("destination WHERE name IS NULL"), 0);
    }
}

#[test]
fn what_was_waiting_is_sent() {
    for format in formats() {
        let (mut rig, app) = (format.open(), App::always(200));
        for name in ["paused", "down", "retrying", "leased"] {
            rig.patch(&format.destination(name, 0), json!({ "url": app.url("/"), "paused": false }))
                .expect(200);
        }
        rig.add_forwarder();
        let bodies: BTreeSet<String> = app.received(5).iter().map(Message::text).collect();
        assert_eq!(bodies, ["hang", "held", "paused 0", "paused 1", "retry"].map(String::from).into());
        if format != FIRST {
            rig.patch(&format.destination("stripe", 0), json!({ "url": app.url("/"), "paused": false }))
                .expect(200);
            assert!(passes_stripe(&app.received(6)[5]), "{format:?}");
        }
        until("all are settled", || rig.get("/api/status").expect(200)["pending"] == 0);
        assert_eq!(app.count(), if format == FIRST { 5 } else { 6 });
        assert_eq!(rig.get(&format.destination("paused", 1)).expect(200)["pending"], 2);
    }
}

#[test]
fn event_ids_are_remembered() {
    for format in formats() {
        let (rig, shop) = (format.open(), format.endpoint("shop"));
        let status = |rest: &str, event: &str| {
            let request = github(&format!("{}{rest}", shop["id"].text()), SECRET, event, "{}");
            rig.send(&request).expect(200)["status"].clone()
        };
        assert_eq!(status("/orders?version=a", "kept"), "duplicate");
        assert_eq!([status("", "recovered"), status("", "removed")], ["duplicate"; 2]);
        // Its delivery was deleted, and format 1 kept no sub-path or query beside the id.
        assert_eq!(status("/any?query", "removed"), if format == FIRST { "duplicate" } else { "pending" });
        assert_eq!([status("", "new"), status("", "new")], ["pending", "duplicate"]);
        assert_eq!(
            ["kept", "new"].map(|id| rig.list(shop["id"].text(), &format!("eventId={id}")).list().len() >= 2),
            [true; 2]
        );
        rig.scratch.assert_file_is_sound();
    }
}

#[test]
fn tokens_and_the_audit_log_last_and_sign_ins_end() {
    for format in formats().into_iter().filter(|format| *format != FIRST) {
        let (scratch, credentials) = (format.prepared(), format.recorded("credentials"));
        // However old these files are by now, the sign-in and the entries have not expired.
        let now = clock::now().0;
        scratch.execute(&format!(
            "UPDATE session SET expires_at = {now} + 600000;
             UPDATE audit SET id = id - (SELECT max(id) FROM audit) + {}",
            (now - 600_000) << 10
        ));
        let (entries, rig) = (scratch.number("SELECT count(*) FROM audit"), serve(scratch));
        assert_eq!(rig.get("/api/audit?limit=200").expect(200)["entries"].list().len() as i64, entries);
        let session = Message::request("GET", "/api/session");
        rig.send(&session.clone().bearer(credentials["viewer"].text()))
            .expect(200)
            .has(json!({ "role": "viewer" }));
        rig.send(&session.with("Cookie", credentials["cookie"].text())).error(401);
    }
}
