use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;

use rusqlite::{Connection, StatementStatus};

use super::file::DatabaseFile;
use super::rows::queue::{LEASED, RETRIES_BY_ARRIVAL, RETRIES_BY_TIME, UNTRIED};
use super::rows::{Shared, SqliteRows};
use crate::tests::fixture::*;

fn connect(store: &Fixture) -> Connection {
    DatabaseFile::open(&store.folder.path().join("db")).unwrap().connect().unwrap()
}

#[test]
fn many_may_create_the_database_at_once() {
    for _ in 0..10 {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a/b/db");
        let start = Barrier::new(6);
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    start.wait();
                    Database::open(&path).unwrap();
                });
            }
        });
        let connection = Connection::open(&path).unwrap();
        let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0)).unwrap();
        assert_eq!([pragma("user_version"), pragma("auto_vacuum")], [3, 2]);
    }
}

#[test]
fn another_programs_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (text, foreign) = (folder.path().join("text"), folder.path().join("foreign"));
    std::fs::write(&text, "notes ".repeat(100)).unwrap();
    rusqlite::Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE t (c)").unwrap();
    for path in [text, foreign] {
        let before = std::fs::read(&path).unwrap();
        assert_eq!(Database::open(&path).unwrap_err(), StoreError::Foreign);
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_copied_database_becomes_private_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    Database::open(&path).unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o644)).unwrap();
    Database::open(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(target_os = "linux")]
#[test]
fn a_watcher_is_told_of_one_write_after_another_even_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("db"), folder.path().join("link"));
    let mut writer = Writer::open(&Database::open(&path).unwrap(), Durability::Unsynced).unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let mut watcher = Watcher::open(&Database::open(&link).unwrap()).unwrap();
    assert_eq!([watcher.changed(), watcher.changed()], [Ok(true), Ok(false)]);
    let (ring, rings) = std::sync::mpsc::channel();
    watcher.ring_on_writes(Default::default(), move || ring.send(()).is_ok()).unwrap();
    // Each shot brings at most two rings, so four show that the watch is renewed.
    let rung = (0..1000).filter(|&in_flight| {
        writer.write(|txn| txn.forwarder_seen("a", in_flight, &Default::default())).unwrap();
        rings.recv_timeout(std::time::Duration::from_millis(30)).is_ok()
    });
    assert_eq!(rung.take(4).count(), 4);
    assert_eq!(watcher.changed(), Ok(true));
}

#[test]
fn each_query_of_a_claim_reads_the_front_of_one_index() {
    let store = Fixture::on_sqlite();
    let connection = connect(&store);
    let plan = |sql: &str| -> Vec<String> {
        let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
        explain.raw_query().mapped(|row| row.get(3)).map(Result::unwrap).collect()
    };
    for queue in [UNTRIED, LEASED, RETRIES_BY_TIME, RETRIES_BY_ARRIVAL] {
        assert!(
            matches!(&plan(queue)[..], [step] if step.starts_with("SEARCH forward USING COVERING INDEX")),
            "{:?}",
            plan(queue)
        );
    }
    let turns = plan(crate::tables::DUE_DESTINATIONS.sqlite);
    assert!(
        turns.len() == 2 && turns[0].starts_with("SEARCH destination USING INDEX destination_turn"),
        "{turns:?}"
    );
}

#[test]
fn a_claim_reads_no_more_of_the_queues_than_it_leases() {
    let steps = |destinations: usize, backlog: usize| {
        let mut store = Fixture::on_sqlite();
        let endpoint = store.endpoint(EndpointSettings::default());
        for number in 0..destinations {
            store.destination(&endpoint, &number.to_string(), DestinationSettings::new(url("http://app")));
        }
        let arrival = PreparedArrival::new(store.arrival(&store.reread(&endpoint), None));
        store.write(|txn| txn.record_all(&vec![&arrival; backlog], &SETTINGS));
        let (connection, shared) = (connect(&store), Shared::default());
        let sql = SqliteRows::begin_write(&connection, &shared).unwrap();
        let claims = Txn::new(&sql, &crate::keys::Keyring::EMPTY, store.now)
            .claim(&Slots::new(destinations + 1), LEASE)
            .unwrap();
        assert_eq!(claims.len(), destinations);
        connection.prepare_cached(UNTRIED).unwrap().get_status(StatementStatus::VmStep)
    };
    assert_eq!(steps(8, 5000), steps(8, 50));
    assert_eq!(steps(256, 50), 32 * steps(8, 50));
}

#[test]
fn event_ids_are_found_by_other_processes_and_after_failed_transactions_wherever_they_are_indexed() {
    let mut store = Fixture::on_sqlite();
    let (endpoint, _) = store.relay(Default::default());
    let path = store.folder.path().join("db");
    let another_process = || Writer::open(&Database::open(&path).unwrap(), Durability::Unsynced).unwrap();
    let (mut other, mut owners) = (another_process(), Vec::new());
    for number in 0..300 {
        match number % 50 {
            0 => other = another_process(),
            7 | 11 | 40 => std::mem::swap(&mut store.writer, &mut other),
            _ => {}
        }
        let undone = store.arrival(&endpoint, Some("undone"));
        let failed =
            store.writer.write(|txn| record(txn, &undone, &SETTINGS).and(Err::<(), _>(StoreError::Full)));
        assert_eq!(failed, Err(StoreError::Full));
        owners.push(store.receive(&endpoint, Some(&number.to_string())));

        let earlier = number * 7919 % owners.len();
        let repeat = store.receive(&endpoint, Some(&earlier.to_string()));
        assert_eq!(store.summary(repeat).duplicate_of, Some(owners[earlier]));
        let filter = Filter {
            event_id: Some(number.to_string()),
            status: Some(Status::Pending),
            ..Default::default()
        };
        let listed = other.read(|reader| reader.list(&filter, 10)).unwrap().deliveries;
        assert_eq!(Vec::from_iter(listed.iter().map(|summary| summary.id)), [owners[number]]);
    }
    assert!((550..600).contains(&store.rows("event_index")), "{}", store.rows("event_index"));
    let new = store.receive(&endpoint, Some("undone"));
    assert_eq!(store.summary(new).status, Status::Pending);
}
