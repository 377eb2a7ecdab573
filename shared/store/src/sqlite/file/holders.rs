//! Names the other processes that are reading the database.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::DatabaseFile;

/// The bytes of the log's index that readers lock. See <https://sqlite.org/walformat.html#wal_locks>.
const READ_LOCKS: std::ops::RangeInclusive<u64> = 123..=127;

/// For example `litestream (process 412)`. Only Linux tells, and only of processes in the same container.
pub(crate) fn readers(database: &DatabaseFile) -> String {
    let inode = fs::metadata(database.sibling("-shm")).map_or(0, |index| index.ino());
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    let holders: BTreeSet<u32> = locks.lines().filter_map(|lock| reader_in(lock, inode)).collect();
    let named: Vec<String> = holders
        .into_iter()
        .filter(|id| *id != std::process::id())
        .filter_map(|id| {
            Some(format!("{} (process {id})", fs::read_to_string(format!("/proc/{id}/comm")).ok()?.trim()))
        })
        .collect();
    if named.is_empty() {
        "a backup, an export or a tool such as Litestream".into()
    } else {
        named.join(" or ")
    }
}

/// A line is like `3: POSIX ADVISORY READ 412 08:01:5678 124 124`, with the process, the file and the range last.
fn reader_in(lock: &str, inode: u64) -> Option<u32> {
    let [.., process, file, first, last] = lock.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let is_read_lock = first <= *READ_LOCKS.end() && last >= *READ_LOCKS.start();
    process.parse().ok().filter(|_| is_read_lock && file.ends_with(&format!(":{inode}")))
}
