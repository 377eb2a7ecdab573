use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;

use super::fixture::*;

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
        let writer = Writer::open(&Database::open(&path).unwrap(), Durability::Synced).unwrap();
        let pragma = |name| writer.read(|reader| reader.value::<i64>(&format!("PRAGMA {name}"), [])).unwrap();
        assert_eq!(
            [pragma("user_version"), pragma("auto_vacuum"), pragma("synchronous")],
            [1, 2, 2].map(Some)
        );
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

#[test]
fn a_failed_transaction_leaves_nothing() {
    let mut store = Fixture::new();
    let (endpoint, _) = store.relay(Default::default());
    let arrival = store.arrival(&endpoint, Some("e"));
    let failed =
        store.writer.write(|txn| txn.record(&arrival, &SETTINGS).and(Err::<(), _>(StoreError::Full)));
    assert_eq!(failed, Err(StoreError::Full));
    let id = store.record(&arrival);
    assert_eq!(store.summary(id).status, Status::Pending);
    assert_eq!(store.counts(&endpoint), Counts { pending: 1, ..Default::default() });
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
        writer.write(|txn| txn.forwarder_seen("a", in_flight)).unwrap();
        rings.recv_timeout(std::time::Duration::from_millis(30)).is_ok()
    });
    assert_eq!(rung.take(4).count(), 4);
    assert_eq!(watcher.changed(), Ok(true));
}
