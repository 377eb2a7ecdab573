//! Forwarders, receivers, sign-ins, and the tables' size.

use std::ops::Range;

use super::Sql;
use crate::model::Time;
use crate::rules::alerts::DiskSpace;
use crate::store::backend::{Note, ServiceRows};
use crate::store::transfer::TABLES;
use crate::store::{ForwarderStatus, ReceiverStatus, Result};

impl ServiceRows for Sql<'_> {
    fn forwarders_seen(&self, within: Range<Time>) -> Result<Vec<ForwarderStatus>> {
        let sql = "SELECT id, last_seen_at, in_flight FROM forwarder
                   WHERE last_seen_at >= $1 AND last_seen_at < $2 ORDER BY id";
        self.all(sql, &[&within.start, &within.end], |row| {
            Ok(ForwarderStatus { id: row.get()?, last_seen_at: row.get()?, in_flight: row.number()? })
        })
    }

    fn save_forwarder(
        &self,
        ForwarderStatus { id, last_seen_at, in_flight }: &ForwarderStatus,
    ) -> Result<()> {
        let sql = "INSERT INTO forwarder VALUES ($1, $2, $3)
                   ON CONFLICT (id) DO UPDATE SET last_seen_at = $2, in_flight = $3";
        self.execute(sql, &[id, last_seen_at, &i64::from(*in_flight)])
    }

    fn receivers_seen(&self, within: Range<Time>) -> Result<Vec<ReceiverStatus>> {
        let sql = "SELECT id, last_seen_at, version, settings FROM receiver
                   WHERE last_seen_at >= $1 AND last_seen_at < $2 ORDER BY id";
        self.all(sql, &[&within.start, &within.end], |row| {
            Ok(ReceiverStatus {
                id: row.get()?,
                last_seen_at: row.get()?,
                version: row.get()?,
                settings: row.get()?,
            })
        })
    }

    fn save_receiver(
        &self,
        ReceiverStatus { id, last_seen_at, version, settings }: &ReceiverStatus,
    ) -> Result<()> {
        let sql =
            "INSERT INTO receiver VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET last_seen_at = $2";
        self.execute(sql, &[id, last_seen_at, version, settings])
    }

    fn remove_process(&self, id: &str) -> Result<()> {
        self.execute(
            "WITH gone AS (DELETE FROM forwarder WHERE id = $1) DELETE FROM receiver WHERE id = $1",
            &[&id],
        )
    }

    fn keep_only_processes_seen(&self, within: Range<Time>) -> Result<()> {
        let sql = "WITH gone AS (DELETE FROM forwarder WHERE id IN (
                       SELECT id FROM forwarder WHERE last_seen_at < $1 OR last_seen_at >= $2 FOR UPDATE SKIP LOCKED))
                   DELETE FROM receiver WHERE id IN (
                       SELECT id FROM receiver WHERE last_seen_at < $1 OR last_seen_at >= $2 FOR UPDATE SKIP LOCKED)";
        self.execute(sql, &[&within.start, &within.end])
    }

    fn session_end(&self, hash: &[u8]) -> Result<Option<Time>> {
        self.value("SELECT expires_at FROM session WHERE hash = $1", &[&hash])
    }

    fn insert_session(&self, hash: &[u8], expires_at: Time) -> Result<()> {
        self.execute("INSERT INTO session VALUES ($1, $2)", &[&hash, &expires_at])
    }

    fn remove_session(&self, hash: &[u8]) -> Result<()> {
        self.execute("DELETE FROM session WHERE hash = $1", &[&hash])
    }

    fn remove_sessions_ended_by(&self, time: Time) -> Result<()> {
        self.execute("DELETE FROM session WHERE expires_at <= $1", &[&time])
    }

    fn note(&self, note: Note) -> Result<Option<String>> {
        self.value("SELECT text FROM note WHERE name = $1", &[&<&str>::from(note)])
    }

    fn replace_note(&self, note: Note, old: &str, new: &str) -> Result<bool> {
        let sql = "INSERT INTO note VALUES ($1, $3)
                   ON CONFLICT (name) DO UPDATE SET text = $3 WHERE note.text = $2 RETURNING 1";
        Ok(!self.returning(sql, &[&<&str>::from(note), &old, &new], |_| Ok(()))?.is_empty())
    }

    fn database_bytes(&self) -> Result<i64> {
        let sql = "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest($1::text[]) name";
        Ok(self.value(sql, &[&&TABLES[..]])?.unwrap_or(0))
    }

    fn disk_space(&self) -> Result<Option<DiskSpace>> {
        Ok(None)
    }

    fn damaged_rows(&self) -> usize {
        0
    }

    fn write_probe(&self, bytes: u32) -> Result<()> {
        let sql = "INSERT INTO probe VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET bytes = $1";
        self.execute(sql, &[&vec![0u8; bytes as usize]])
    }

    /// Autovacuum makes the room of deleted rows usable again.
    fn wants_shrinking(&self) -> Result<bool> {
        Ok(false)
    }

    fn shrink(&self) -> Result<bool> {
        Ok(false)
    }
}
