//! Forwarders, receivers, sign-ins, and the database's own state.

use std::ops::Range;

use hookshelf_base::Time;

use crate::backend::Rows;
use crate::sql::{Change, Dialects, Table, Value, values};
use crate::transfer::TABLES;
use crate::{ForwarderStatus, ReceiverStatus, Result};

/// A small text that the whole service shares.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Note {
    /// The alerts that have been announced, and the messages that wait.
    #[strum(serialize = "alerts-2")]
    Alerts,
    /// The certificates from ACME, with their keys. It is encrypted as settings are.
    Certificates,
    /// The id of the key that settings are encrypted with.
    Key,
    /// After an upgrade from SQLite's format 1, the id below which deliveries have no failure groups yet.
    Ungrouped,
    /// Not empty while a wipe is needed: the file may still hold erased data, or settings from before they were
    /// encrypted.
    Wipe,
}

impl dyn Rows + '_ {
    /// By id.
    pub(crate) fn forwarders_seen(&self, Range { start, end }: Range<Time>) -> Result<Vec<ForwarderStatus>> {
        let sql = "SELECT id, last_seen_at, in_flight FROM forwarder WHERE last_seen_at >= :start AND last_seen_at < :end ORDER BY id";
        self.all(Table::Forwarder, sql, values![start, end], |row| {
            Ok(ForwarderStatus {
                id: row.get("id")?,
                last_seen_at: row.get("last_seen_at")?,
                in_flight: row.get("in_flight")?,
            })
        })
    }

    pub(crate) fn forwarder_limits(&self, Range { start, end }: Range<Time>) -> Result<Vec<String>> {
        let sql = "SELECT limits FROM forwarder WHERE last_seen_at >= :start AND last_seen_at < :end";
        self.column(Table::Forwarder, sql, values![start, end])
    }

    pub(crate) fn save_forwarder(&self, it: &ForwarderStatus, limits: &str) -> Result<()> {
        let row = values![id: &it.id, last_seen_at: it.last_seen_at, in_flight: it.in_flight, limits];
        self.change(Table::Forwarder, Change::InsertOrReplace, [row])
    }

    pub(crate) fn receivers_seen(&self, Range { start, end }: Range<Time>) -> Result<Vec<ReceiverStatus>> {
        let sql = "SELECT id, last_seen_at, version, settings FROM receiver
                   WHERE last_seen_at >= :start AND last_seen_at < :end ORDER BY id";
        self.all(Table::Receiver, sql, values![start, end], |row| {
            Ok(ReceiverStatus {
                id: row.get("id")?,
                last_seen_at: row.get("last_seen_at")?,
                version: row.get("version")?,
                spooled: 0,
                settings: row.get("settings")?,
            })
        })
    }

    pub(crate) fn save_receiver(&self, it: &ReceiverStatus) -> Result<()> {
        let row =
            values![id: &it.id, last_seen_at: it.last_seen_at, version: &it.version, settings: &it.settings];
        self.change(Table::Receiver, Change::InsertOrReplace, [row])
    }

    /// Removes a forwarder or a receiver. `keep_only_processes_seen` covers both roles too.
    pub(crate) fn remove_process(&self, id: &str) -> Result<()> {
        self.change(Table::Forwarder, Change::Delete, [values![id]])?;
        self.change(Table::Receiver, Change::Delete, [values![id]])
    }

    pub(crate) fn keep_only_processes_seen(&self, Range { start, end }: Range<Time>) -> Result<()> {
        macro_rules! remove_silent {
            ($table:literal) => {
                Dialects {
                    sqlite: concat!(
                        "DELETE FROM ",
                        $table,
                        " WHERE last_seen_at < :start OR last_seen_at >= :end"
                    ),
                    postgres: concat!(
                        "DELETE FROM ",
                        $table,
                        " WHERE id IN (SELECT id FROM ",
                        $table,
                        " WHERE last_seen_at < :start OR last_seen_at >= :end FOR UPDATE SKIP LOCKED)"
                    ),
                }
            };
        }
        self.execute(Table::Forwarder, remove_silent!("forwarder"), values![start, end])?;
        self.execute(Table::Receiver, remove_silent!("receiver"), values![start, end])
    }

    pub(crate) fn session_end(&self, hash: &[u8]) -> Result<Option<Time>> {
        self.value(Table::Session, "SELECT expires_at FROM session WHERE hash = :hash", values![hash])
    }

    pub(crate) fn insert_session(&self, hash: &[u8], expires_at: Time) -> Result<()> {
        self.change(Table::Session, Change::Insert, [values![hash, expires_at]])
    }

    pub(crate) fn remove_session(&self, hash: &[u8]) -> Result<()> {
        self.change(Table::Session, Change::Delete, [values![hash]])
    }

    pub(crate) fn remove_sessions_ended_by(&self, time: Time) -> Result<()> {
        self.execute(Table::Session, "DELETE FROM session WHERE expires_at <= :time", values![time])
    }

    pub(crate) fn note(&self, note: Note) -> Result<Option<String>> {
        self.value(Table::Note, "SELECT text FROM note WHERE name = :note", values![note])
    }

    /// Compare-and-swap: sets the note to `new` if its text is still `old`, and returns whether it did. A note that
    /// does not exist is always created.
    pub(crate) fn replace_note(&self, note: Note, old: &str, new: &str) -> Result<bool> {
        let sql = "INSERT INTO note (name, text) VALUES (:note, :new)
                   ON CONFLICT (name) DO UPDATE SET text = :new WHERE note.text = :old RETURNING true";
        Ok(!self.returning::<bool>(Table::Note, sql, values![note, old, new])?.is_empty())
    }

    /// SQLite's file without its log, or PostgreSQL's tables and indexes.
    pub(crate) fn database_bytes(&self) -> Result<i64> {
        let sql = Dialects {
            sqlite: "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            postgres: "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(:tables::text[]) name",
        };
        Ok(self.value(Table::None, sql, values![tables: Value::list(TABLES)])?.unwrap_or(0))
    }

    pub(crate) fn write_probe(&self, bytes: u32) -> Result<()> {
        // Random, since SQLite skips the pages that an update leaves as they are.
        let bytes: Vec<u8> = rand::random_iter().take(bytes as usize).collect();
        self.change(Table::Probe, Change::InsertOrReplace, [values![id: 1_i64, bytes]])
    }
}
