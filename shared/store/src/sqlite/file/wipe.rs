//! Removes from the file and its log every byte that no row uses.
//!
//! Deleting a row is not enough, even with `secure_delete`: when SQLite moves rows between pages it leaves copies
//! behind. `VACUUM` would remove those, but stops all writers until it has rewritten the whole file. So this zeroes
//! the unused parts of a few pages at a time. SQLite's own way to do that needs a build flag that `cargo install` cannot
//! set, so the pages are written directly, while no one else can write and the log has nothing newer. A reader sees the
//! same rows before and after. The layout is that of <https://sqlite.org/fileformat.html>.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::checkpoint::{Mode, checkpoint};
use super::waiting::{pause, wait_for_lock};
use super::{Checkpointer, DatabaseFile, Turnstile, holders};
use crate::{Result, StoreError};

const PAGE_BYTES: usize = 4096;
/// A pointer map says what each of the pages after it is used for. The first is page 2.
const MAP_ENTRY_BYTES: usize = 5;
const BETWEEN_MAPS: usize = PAGE_BYTES / MAP_ENTRY_BYTES + 1;
/// A map's codes for the root of a table or an index, and for its other pages.
const TREE_PAGES: [u8; 2] = [1, 5];
const FREED_AT_ONCE: usize = 256;
/// How long a reader, such as a backup, may keep the log from being emptied.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long writers wait at a time, while readers keep the log from being copied.
const MOMENT: Duration = Duration::from_millis(50);

struct Wiper<'w> {
    file: &'w DatabaseFile,
    connection: Connection,
    /// A connection cannot checkpoint while it holds the write lock.
    copier: Connection,
    turnstile: Turnstile,
    checkpointer: Checkpointer,
    is_wanted: &'w dyn Fn() -> bool,
}

pub(crate) fn wipe(file: &DatabaseFile, is_wanted: &dyn Fn() -> bool) -> Result<()> {
    let (turnstile, checkpointer) = (Turnstile::open(file)?, Checkpointer::start(file)?);
    let mut wiper = Wiper {
        file,
        connection: file.connect()?,
        copier: file.connect()?,
        turnstile,
        checkpointer,
        is_wanted,
    };
    wiper.connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA temp_store = DEFAULT")?;
    if wiper.can_go_by_pages()? {
        while wiper.write(|| wiper.give_back_free_pages())? == FREED_AT_ONCE {}
        wiper.zero_unused_bytes()?;
    } else {
        log::warn!("another program changed this file's layout, so senders get 503 while it is rewritten");
        wiper.connection.execute_batch("VACUUM")?;
    }
    wiper.empty_log()
}

impl Wiper<'_> {
    fn can_go_by_pages(&self) -> Result<bool> {
        let sql = "SELECT auto_vacuum = 2 AND page_size = ? FROM pragma_auto_vacuum, pragma_page_size";
        Ok(self.connection.query_row(sql, [PAGE_BYTES as i64], |row| row.get(0))?)
    }

    fn check_wanted(&self) -> Result<()> {
        if (self.is_wanted)() { Ok(()) } else { Err(StoreError::Closed) }
    }

    fn write<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_wanted()?;
        let begin = || Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        let (transaction, started) = (self.turnstile.pass(begin)?, Instant::now());
        let result = work()?;
        transaction.commit()?;
        self.checkpointer.note_write();
        // The other writers get at least half of the time.
        sleep(started.elapsed());
        Ok(result)
    }

    /// Gives how many. Each is overwritten by a page from the end of the file, or cut off.
    fn give_back_free_pages(&self) -> Result<usize> {
        let mut statement =
            self.connection.prepare(&format!("PRAGMA incremental_vacuum({FREED_AT_ONCE})"))?;
        Ok(statement.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?.len())
    }

    /// It starts at the end, because a file that shrinks meanwhile moves its last pages to the front.
    fn zero_unused_bytes(&self) -> Result<()> {
        let pages: u32 = self.connection.query_row("PRAGMA page_count", [], |row| row.get(0))?;
        for map in (2..pages + 1).step_by(BETWEEN_MAPS).rev() {
            self.until_readers_allow(|| self.write(|| self.clean_pages_under(map)))?;
        }
        Ok(self.file.handle()?.sync_data()?)
    }

    /// Needs the write lock. False if a reader kept the main file from being brought up to date.
    fn clean_pages_under(&self, map: u32) -> Result<bool> {
        let since = Instant::now();
        while !checkpoint(&self.copier, Mode::Passive)?.is_complete() {
            if !pause(since, MOMENT) {
                return Ok(false);
            }
        }
        let file = self.file.handle()?;
        let pages: u32 = self.connection.query_row("PRAGMA page_count", [], |row| row.get(0))?;
        let start_of = |number: u32| u64::from(number - 1) * PAGE_BYTES as u64;
        let read = |number: u32| {
            let mut page = vec![0; PAGE_BYTES];
            (number <= pages)
                .then(|| file.read_exact_at(&mut page, start_of(number)).map(|()| page))
                .transpose()
        };
        for (entry, number) in read(map)?.unwrap_or_default().chunks_exact(MAP_ENTRY_BYTES).zip(map + 1..) {
            if TREE_PAGES.contains(&entry[0])
                && let Some(mut page) = read(number)?
            {
                let unused = unused_parts(&page).ok_or(StoreError::Damaged)?;
                if unused.iter().any(|part| page[part.clone()].iter().any(|byte| *byte != 0)) {
                    unused.into_iter().for_each(|part| page[part].fill(0));
                    file.write_all_at(&page, start_of(number))?;
                }
            }
        }
        // Any commit makes the other connections drop their cached pages, which they would otherwise write back.
        let format: i64 = self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        self.connection.pragma_update(None, "user_version", format)?;
        Ok(true)
    }

    fn until_readers_allow(&self, attempt: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !attempt()? {
            self.check_wanted()?;
            if started.elapsed() > PATIENCE {
                return Err(StoreError::Held(holders::readers(self.file)));
            }
            sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn empty_log(&mut self) -> Result<()> {
        // Writers wait while it waits for readers, so each try soon gives up.
        self.connection.busy_handler(Some(wait_for_lock::<50>))?;
        let is_blocked = |mode: Mode| checkpoint(&self.connection, mode).map(|it| it.was_blocked);
        self.connection.execute_batch("PRAGMA synchronous = FULL")?;
        self.until_readers_allow(|| {
            Ok(!(is_blocked(Mode::Passive)? || self.turnstile.pass(|| is_blocked(Mode::Truncate))?))
        })
    }
}

/// The gap between a tree page's list of rows and the rows, and the holes among them. `None` if it is malformed.
fn unused_parts(page: &[u8]) -> Option<Vec<Range<usize>>> {
    let number_at = |at: usize| Some(usize::from(u16::from_be_bytes(*page.get(at..)?.first_chunk()?)));
    let header_bytes = match page.first()? {
        2 | 5 => 12,
        10 | 13 => 8,
        _ => return None,
    };
    let (mut hole, rows, mut end) = (number_at(1)?, number_at(3)?, number_at(5)?);
    let gap = header_bytes + 2 * rows..end;
    let mut parts = vec![gap];
    // A hole starts with the place of the next one, and its own size.
    while hole != 0 {
        let (next, size) = (number_at(hole)?, number_at(hole + 2)?);
        if hole < end || size < 4 {
            return None;
        }
        end = hole + size;
        parts.push(hole + 4..end);
        hole = next;
    }
    parts.iter().all(|part| page.get(part.clone()).is_some()).then_some(parts)
}
