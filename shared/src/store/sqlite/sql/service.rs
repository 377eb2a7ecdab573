//! Forwarders, receivers, sign-ins, and the file's size.

use std::ops::Range;

use super::Sql;
use crate::model::Time;
use crate::rules::alerts::DiskSpace;
use crate::store::backend::{Note, ServiceRows};
use crate::store::{ForwarderStatus, ReceiverStatus, Result};

/// Free pages are used again, so the file is shrunk only when they are over 16 MiB and a quarter of it.
const FREE_PAGES_KEPT: i64 = 4096;

impl ServiceRows for Sql<'_> {
    fn forwarders_seen(&self, within: Range<Time>) -> Result<Vec<ForwarderStatus>> {
        let sql = "SELECT id, last_seen_at, in_flight FROM forwarder
                   WHERE last_seen_at >= ? AND last_seen_at < ? ORDER BY id";
        self.all(sql, [within.start, within.end], |row| {
            let (id, last_seen_at, in_flight) = row.try_into()?;
            Ok(ForwarderStatus { id, last_seen_at, in_flight })
        })
    }

    fn save_forwarder(
        &self,
        ForwarderStatus { id, last_seen_at, in_flight }: &ForwarderStatus,
    ) -> Result<()> {
        self.run("INSERT OR REPLACE INTO forwarder VALUES (?, ?, ?)", (id, last_seen_at, in_flight)).map(drop)
    }

    fn receivers_seen(&self, within: Range<Time>) -> Result<Vec<ReceiverStatus>> {
        let sql = "SELECT id, last_seen_at, version, settings FROM receiver
                   WHERE last_seen_at >= ? AND last_seen_at < ? ORDER BY id";
        self.all(sql, [within.start, within.end], |row| {
            let (id, last_seen_at, version, settings) = row.try_into()?;
            Ok(ReceiverStatus { id, version, last_seen_at, settings })
        })
    }

    fn save_receiver(
        &self,
        ReceiverStatus { id, version, last_seen_at, settings }: &ReceiverStatus,
    ) -> Result<()> {
        self.run("INSERT OR REPLACE INTO receiver VALUES (?, ?, ?, ?)", (id, last_seen_at, version, settings))
            .map(drop)
    }

    fn remove_process(&self, id: &str) -> Result<()> {
        self.run("DELETE FROM forwarder WHERE id = ?", [id])?;
        self.run("DELETE FROM receiver WHERE id = ?", [id]).map(drop)
    }

    fn keep_only_processes_seen(&self, Range { start, end }: Range<Time>) -> Result<()> {
        self.run("DELETE FROM forwarder WHERE last_seen_at < ? OR last_seen_at >= ?", [start, end])?;
        self.run("DELETE FROM receiver WHERE last_seen_at < ? OR last_seen_at >= ?", [start, end]).map(drop)
    }

    fn session_end(&self, hash: &[u8]) -> Result<Option<Time>> {
        self.value("SELECT expires_at FROM session WHERE hash = ?", [hash])
    }

    fn insert_session(&self, hash: &[u8], expires_at: Time) -> Result<()> {
        self.run("INSERT INTO session VALUES (?, ?)", (hash, expires_at)).map(drop)
    }

    fn remove_session(&self, hash: &[u8]) -> Result<()> {
        self.run("DELETE FROM session WHERE hash = ?", [hash]).map(drop)
    }

    fn remove_sessions_ended_by(&self, time: Time) -> Result<()> {
        self.run("DELETE FROM session WHERE expires_at <= ?", [time]).map(drop)
    }

    fn note(&self, note: Note) -> Result<Option<String>> {
        self.value("SELECT text FROM note WHERE name = ?", [<&str>::from(note)])
    }

    fn replace_note(&self, note: Note, old: &str, new: &str) -> Result<bool> {
        let sql = "INSERT INTO note VALUES (?1, ?3) ON CONFLICT DO UPDATE SET text = ?3 WHERE text = ?2";
        Ok(self.run(sql, [note.into(), old, new])? > 0)
    }

    fn database_bytes(&self) -> Result<i64> {
        Ok(self
            .value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [])?
            .unwrap_or(0))
    }

    fn disk_space(&self) -> Result<Option<DiskSpace>> {
        // A file that is gone is reported by the writer.
        let disk = self.connection.path().and_then(|path| rustix::fs::statvfs(path).ok());
        Ok(disk.map(|it| DiskSpace {
            free: it.f_bavail.saturating_mul(it.f_frsize),
            total: it.f_blocks.saturating_mul(it.f_frsize),
        }))
    }

    fn damaged_rows(&self) -> usize {
        self.shared.damage.count()
    }

    fn write_probe(&self, bytes: u32) -> Result<()> {
        self.run("INSERT OR REPLACE INTO probe VALUES (1, randomblob(?))", [bytes]).map(drop)
    }

    fn wants_shrinking(&self) -> Result<bool> {
        let sql =
            "SELECT freelist_count > max(?, page_count / 4) FROM pragma_freelist_count, pragma_page_count";
        // Shrinking moves pages about, which is not for a damaged file.
        Ok(self.shared.damage.count() == 0 && self.value(sql, [FREE_PAGES_KEPT])? == Some(true))
    }

    fn shrink(&self) -> Result<bool> {
        Ok(!self.all("PRAGMA incremental_vacuum(256)", [], |_| Ok(()))?.is_empty())
    }
}
