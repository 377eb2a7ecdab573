//! The spool: a SQLite file of one receiver's own, which takes requests while the database cannot.
//!
//! What always holds:
//!
//! 1. A request is synced here before its sender gets a response.
//! 2. Requests are numbered as they are added, and go to the database in that order.
//! 3. The transaction that stores a batch also saves a [`SpoolMark`] for its last request, and only then is the batch
//!    removed here. After a crash on either side the mark says what is stored, so nothing is lost or stored twice.
//! 4. A request whose commit had an unknown result is in the spool too. Its ticket is in the delivery, if there is one.
//! 5. One that cannot be stored is set aside before the mark passes it, and is later added again.
//! 6. Only one process has the file open.

mod endpoints;
mod file;

use std::path::Path;
use std::sync::Arc;

use hookshelf_base::{Headers, Time};
use hookshelf_core::model::{DeliveryId, Payload, Target};
use rusqlite::{Connection, OptionalExtension, Row, named_params};

pub use self::endpoints::{KnownEndpoint, KnownEndpoints};
use crate::compression::StoredBody;
use crate::keys::Keyring;
use crate::sqlite::OpenFiles;
use crate::{Database, Result, StoreError};

const BATCH_REQUESTS: usize = 512;
const BATCH_BYTES: usize = 8 << 20;
/// About what a row takes beside its texts.
const ROW_BYTES: usize = 64;
/// Requests that were refused may take one part in this many.
const REFUSED_SHARE: u64 = 10;

/// What a request's sender was told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
pub enum Reception {
    Acknowledged = 0,
    Refused = 1,
    /// Its body was not kept.
    TooLarge = 2,
}

/// A request with its body compressed.
#[derive(Debug)]
pub struct SpooledRequest {
    /// Random, and so its own.
    pub ticket: i64,
    pub received_at: Time,
    pub reception: Reception,
    /// The id that it had in a transaction that may have committed.
    pub maybe_stored_as: Option<DeliveryId>,
    without_body: Payload,
    body: StoredBody,
}

/// Names one request in one spool. The number alone would not do, since a disk can be copied or restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpoolMark {
    pub number: i64,
    pub ticket: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpoolUsage {
    /// Those that are set aside are among them.
    pub requests: usize,
    pub set_aside: usize,
    bytes: u64,
    refused_bytes: u64,
}

pub struct SpoolFile {
    pub id: String,
    pub usage: SpoolUsage,
    connection: Connection,
    files: OpenFiles,
    keys: Arc<Keyring>,
    max_bytes: u64,
    /// Of the newest request. One that is set aside has its number negated.
    last_number: i64,
    /// Rows up to here count as removed, even if a full disk has kept them from being deleted.
    stored_number: i64,
    /// Whether the file may hold bytes of what is no longer in it.
    needs_wipe: bool,
    is_damaged: bool,
}

impl SpooledRequest {
    pub fn new(mut payload: Payload, ticket: i64, received_at: Time, reception: Reception) -> Self {
        let body = StoredBody::compress(std::mem::take(&mut payload.body));
        Self { ticket, received_at, reception, maybe_stored_as: None, without_body: payload, body }
    }

    pub fn target(&self) -> &Target {
        &self.without_body.target
    }

    pub fn payload(&self) -> Result<Payload> {
        Ok(Payload { body: self.body.clone().decompress()?, ..self.without_body.clone() })
    }

    pub fn stored_bytes(&self) -> usize {
        ROW_BYTES + self.target().0.len() + self.without_body.headers.byte_len() + self.body.bytes.len()
    }

    fn from_row(row: &Row<'_>) -> Result<(SpoolMark, Self)> {
        let request = Self {
            ticket: row.get("ticket")?,
            received_at: Time(row.get("received_at")?),
            reception: Reception::from_repr(row.get::<_, u8>("reception")?.into())
                .ok_or(StoreError::Damaged)?,
            maybe_stored_as: row.get::<_, Option<i64>>("maybe_stored_as")?.map(DeliveryId),
            without_body: Payload {
                method: row.get("method")?,
                target: Target(row.get("target")?),
                remote_address: row.get("remote_address")?,
                headers: Headers(row.get("headers")?),
                body: Default::default(),
            },
            body: StoredBody {
                bytes: row.get::<_, Vec<u8>>("body")?.into(),
                size: row.get::<_, u32>("size")? as usize,
            },
        };
        Ok((SpoolMark { number: row.get("number")?, ticket: request.ticket }, request))
    }
}

impl SpoolUsage {
    /// Those that can be stored as soon as the database takes them.
    pub fn queued(&self) -> usize {
        self.requests - self.set_aside
    }

    /// Of the rows with these numbers.
    fn of(connection: &Connection, after: i64, through: i64) -> Result<Self> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE number < 0), total(bytes), total(bytes * (reception > 0))
                   FROM request WHERE number > ?1 AND number <= ?2";
        let (requests, set_aside, bytes, refused): (u32, u32, f64, f64) =
            connection.prepare_cached(sql)?.query_row([after, through], |row| row.try_into())?;
        Ok(Self {
            requests: requests as usize,
            set_aside: set_aside as usize,
            bytes: bytes as u64,
            refused_bytes: refused as u64,
        })
    }

    /// False, with nothing changed, if there is no room for it.
    fn add(&mut self, request: &SpooledRequest, max_bytes: u64) -> bool {
        let bytes = request.stored_bytes() as u64;
        let refused = if request.reception == Reception::Acknowledged { 0 } else { bytes };
        let fits = self.bytes + bytes <= max_bytes
            && (refused == 0 || self.refused_bytes + refused <= max_bytes / REFUSED_SHARE);
        if fits {
            self.requests += 1;
            self.bytes += bytes;
            self.refused_bytes += refused;
        }
        fits
    }
}

impl SpoolFile {
    /// Creates it if need be. `database` gives the keys for the endpoints' settings.
    pub fn open(path: &Path, max_bytes: u64, database: &Database) -> Result<Self> {
        let connection = file::open(path)?;
        Ok(Self {
            id: connection.query_row("SELECT id FROM spool", [], |row| row.get(0))?,
            usage: SpoolUsage::of(&connection, i64::MIN, i64::MAX)?,
            last_number: connection.query_row(
                "SELECT coalesce(max(abs(number)), 0) FROM request",
                [],
                |row| row.get(0),
            )?,
            files: OpenFiles::of(&connection)?,
            connection,
            keys: database.keys.clone(),
            max_bytes,
            stored_number: 0,
            needs_wipe: true,
            is_damaged: false,
        })
    }

    /// Says for each whether there was room for it. Those that had room are on the disk.
    pub fn add(&mut self, requests: &[&SpooledRequest]) -> Result<Vec<bool>> {
        if self.is_damaged {
            return Err(StoreError::Damaged);
        }
        let mut usage = self.usage;
        let fits: Vec<bool> = requests.iter().map(|request| usage.add(request, self.max_bytes)).collect();
        file::check_free_space(&self.connection, usage.bytes - self.usage.bytes)?;
        self.needs_wipe = true;
        let transaction = self.connection.transaction()?;
        let mut insert = transaction.prepare_cached(
            "INSERT INTO request VALUES (:number, :ticket, :received_at, :reception, :bytes, :maybe_stored_as,
                                         :method, :target, :remote_address, :size, :headers, :body)",
        )?;
        for (request, _) in requests.iter().zip(&fits).filter(|(_, fits)| **fits) {
            self.last_number += 1;
            insert.execute(named_params! {
                ":number": self.last_number,
                ":ticket": request.ticket,
                ":received_at": request.received_at.0,
                ":reception": request.reception as u8,
                ":bytes": request.stored_bytes() as i64,
                ":maybe_stored_as": request.maybe_stored_as.map(|id| id.0),
                ":method": request.without_body.method,
                ":target": request.target().0,
                ":remote_address": request.without_body.remote_address,
                ":size": request.body.size as i64,
                ":headers": request.without_body.headers.0,
                ":body": &request.body.bytes[..],
            })?;
        }
        drop(insert);
        transaction.commit()?;
        self.usage = usage;
        self.files.check(&self.connection).map(|()| fits)
    }

    /// The next batch of those that are not stored yet and come after this number.
    ///
    /// Once it has come to damage, all that is left counts as set aside, and nothing more is added.
    pub fn batch_after(&mut self, number: i64) -> Result<Vec<(SpoolMark, SpooledRequest)>> {
        let mut batch = Vec::new();
        match self.read_into(&mut batch, number.max(self.stored_number)) {
            Err(StoreError::Damaged) if batch.is_empty() && number <= self.stored_number => {
                log::error!(
                    "the spool is damaged, and {} requests in it cannot be read. Move it away",
                    self.usage.requests
                );
                (self.is_damaged, self.usage.set_aside) = (true, self.usage.requests);
            }
            Ok(()) | Err(StoreError::Damaged) => {}
            Err(error) => return Err(error),
        }
        Ok(batch)
    }

    fn read_into(&self, batch: &mut Vec<(SpoolMark, SpooledRequest)>, after: i64) -> Result<()> {
        let mut select =
            self.connection.prepare_cached("SELECT * FROM request WHERE number > ?1 ORDER BY number")?;
        let (mut rows, mut bytes) = (select.query([after])?, 0);
        while batch.len() < BATCH_REQUESTS
            && bytes < BATCH_BYTES
            && let Some(row) = rows.next()?
        {
            bytes += batch.push_mut(SpooledRequest::from_row(row)?).1.body.size;
        }
        Ok(())
    }

    /// Removes the marked request and those before it. It does nothing if that request is not here.
    pub fn remove_through(&mut self, SpoolMark { number, ticket }: SpoolMark) -> Result<()> {
        let mut select = self.connection.prepare_cached("SELECT ticket FROM request WHERE number = ?1")?;
        if number > self.stored_number
            && select.query_row([number], |row| row.get(0)).optional()? == Some(ticket)
        {
            let gone = SpoolUsage::of(&self.connection, self.stored_number, number)?;
            self.usage.requests -= gone.requests;
            self.usage.bytes -= gone.bytes;
            self.usage.refused_bytes -= gone.refused_bytes;
            self.stored_number = number;
            // A full disk must not stop the draining. The wipe tries again.
            let _ = self.delete_stored();
        }
        Ok(())
    }

    fn delete_stored(&self) -> Result<usize> {
        Ok(self
            .connection
            .execute("DELETE FROM request WHERE number BETWEEN 1 AND ?1", [self.stored_number])?)
    }

    /// Keeps these out of the batches until [`Self::requeue`].
    pub fn set_aside(&mut self, marks: &[SpoolMark]) -> Result<()> {
        let (transaction, mut count) = (self.connection.transaction()?, 0);
        for mark in marks {
            count += transaction
                .execute("UPDATE request SET number = -number WHERE number = ?1", [mark.number])?;
        }
        transaction.commit()?;
        self.usage.set_aside += count;
        Ok(())
    }

    /// Puts those that were set aside at the end, in their order.
    pub fn requeue(&mut self) -> Result<()> {
        let sql = "SELECT -max(number) FROM request WHERE number < 0";
        if !self.is_damaged
            && let Some(first) = self.connection.query_row(sql, [], |row| row.get::<_, Option<i64>>(0))?
        {
            let shift = self.last_number + 1 - first;
            self.connection.execute("UPDATE request SET number = ?1 - number WHERE number < 0", [shift])?;
            self.last_number += shift;
            self.usage.set_aside = 0;
        }
        Ok(())
    }

    /// Once it is empty, leaves nothing of its requests or of former settings in the file and its log.
    pub fn wipe(&mut self) -> Result<()> {
        if self.needs_wipe && self.usage.requests == 0 {
            self.delete_stored()?;
            self.connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
            self.needs_wipe = false;
        }
        Ok(())
    }
}
