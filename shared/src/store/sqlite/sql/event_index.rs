//! Finds deliveries by their event id.
//!
//! Event ids are random, so an ordinary index would cost each arrival a page of its own, which is more
//! than all the rest that it writes. The newest owners are therefore indexed only in memory, and go to
//! the table `event_index` later, in order and many to a page. Nothing is lost with the memory: the
//! counter `indexed` says up to which delivery the table is complete, and the rest is read again from
//! the deliveries themselves.
//!
//! An entry is only a lead. Whoever follows it checks the delivery's row.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::Connection;
use sha2::{Digest, Sha256};

use super::damage::Part;
use super::{Sql, first_column};
use crate::model::{DeliveryId, EndpointKey};
use crate::rules::rows::DeliveryRow;
use crate::rules::select::Subset;
use crate::store::Result;
use crate::store::backend::{DeliveryRows, EventRole, ListingRows, NewDelivery, Order};

/// Owners go to the table once this many deliveries have arrived, or after this long. That bounds the
/// memory, and what a restart must read.
const MOST_UNINDEXED: usize = if cfg!(test) { 20 } else { 50_000 };
const LONGEST_UNINDEXED: Duration = Duration::from_secs(30);
/// While owners are being moved to the table, each arrival writes this many of them.
const MOVED_PER_ARRIVAL: usize = if cfg!(test) { 2 } else { 16 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: i64,
    role: EventRole,
    delivery: DeliveryId,
}

/// One process's owners that may not be in the table yet. It has only what was committed.
#[derive(Debug, Default)]
pub struct RecentOwners(Mutex<Recent>);

#[derive(Debug, Default)]
struct Recent {
    entries: BTreeSet<Entry>,
    /// `entries` holds the owners among the deliveries after `floor`, up to and including `ceiling`.
    floor: DeliveryId,
    ceiling: DeliveryId,
    /// How many deliveries have come since the last move began.
    arrivals: usize,
    moving: Option<Move>,
}

/// The owners up to `through` are on their way to the table.
#[derive(Clone, Copy, Debug)]
struct Move {
    through: DeliveryId,
    after: Bound<Entry>,
}

/// What a transaction has done, which counts for others only once it has committed.
#[derive(Default)]
pub(super) struct IndexChanges {
    added: BTreeSet<Entry>,
    removed: Vec<Entry>,
    arrivals: usize,
    last_added: Option<DeliveryId>,
    /// How far it has taken a move, if it has worked on one.
    moving: Option<Move>,
    has_finished_move: bool,
}

pub(super) fn key_of(endpoint: EndpointKey, event_id: &str) -> i64 {
    let digest = Sha256::new().chain_update(endpoint.0.to_be_bytes()).chain_update(event_id).finalize();
    i64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}

impl RecentOwners {
    fn lock(&self) -> MutexGuard<'_, Recent> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_commit(&self, changes: IndexChanges) {
        let mut recent = self.lock();
        recent.entries.extend(changes.added);
        changes.removed.iter().for_each(|entry| _ = recent.entries.remove(entry));
        recent.ceiling = recent.ceiling.max(changes.last_added.unwrap_or_default());
        recent.arrivals += changes.arrivals;
        let Some(moving) = changes.moving else { return };
        if recent.moving.replace(moving).is_none() {
            recent.arrivals = 0;
        }
        if changes.has_finished_move {
            recent.entries.retain(|entry| entry.delivery > moving.through);
            (recent.floor, recent.moving) = (moving.through, None);
        }
    }
}

impl<'c> Sql<'c> {
    /// For each key, the deliveries with one of these roles that are not sure to be in the table.
    pub(super) fn recent_owners(
        &self,
        wanted: impl IntoIterator<Item = (i64, RangeInclusive<EventRole>)>,
    ) -> Result<Vec<Vec<DeliveryId>>> {
        let (recent, own) = (self.caught_up()?, self.index_changes.borrow());
        let find = |(key, roles): (i64, RangeInclusive<EventRole>)| {
            let entries = Entry { key, role: *roles.start(), delivery: DeliveryId(0) }..=Entry {
                key,
                role: *roles.end(),
                delivery: DeliveryId(i64::MAX),
            };
            recent
                .entries
                .range(entries.clone())
                .chain(own.added.range(entries))
                .map(|it| it.delivery)
                .collect()
        };
        Ok(wanted.into_iter().map(find).collect())
    }

    /// Indexes the event ids of new deliveries, and moves a slice of older owners to the table if a move is due. Call
    /// it before the deliveries are inserted.
    pub(super) fn index_events(&self, added: &[NewDelivery<'_>]) -> Result<()> {
        let recent = self.caught_up()?;
        let mut own = self.index_changes.borrow_mut();
        let (owners, mut to_table): (Vec<Entry>, Vec<Entry>) = (added.iter())
            .filter_map(|new| entry_of(&new.row, new.event_role()))
            .partition(|entry| entry.role.is_owner());
        own.added.extend(owners);
        own.arrivals += added.len();
        own.last_added = added.last().map(|last| last.row.id);

        let age = own.last_added.unwrap_or_default().time().since(recent.floor.time());
        let is_due = recent.arrivals >= MOST_UNINDEXED || age > LONGEST_UNINDEXED;
        let new_move = is_due.then_some(Move { through: recent.ceiling, after: Bound::Unbounded });
        if let Some(Move { through, after }) = own.moving.or(recent.moving).or(new_move) {
            let waiting = recent.entries.range((after, Bound::Unbounded)).filter(|it| it.delivery <= through);
            let slice: Vec<Entry> = waiting.take(added.len() * MOVED_PER_ARRIVAL).copied().collect();
            own.moving =
                Some(Move { through, after: slice.last().map_or(after, |last| Bound::Excluded(*last)) });
            own.has_finished_move = slice.len() < added.len() * MOVED_PER_ARRIVAL;
            if own.has_finished_move {
                let sql = "INSERT INTO counter VALUES ('indexed', ?1) ON CONFLICT DO UPDATE SET value = max(value, ?1)";
                self.run(sql, [through])?;
            }
            to_table.extend(slice);
        }
        drop(recent);
        let sql = "INSERT OR IGNORE INTO event_index VALUES (?, ?, ?)";
        self.each(sql, to_table, |insert, entry| insert.run((entry.key, entry.role, entry.delivery)))
            .map(drop)
    }

    /// Removes these deliveries from the index. Call it before their rows are deleted, since it reads them.
    pub(super) fn unindex_events(&self, removed: &[DeliveryRow]) -> Result<()> {
        let with_id = removed.iter().filter(|row| row.event.id.is_some());
        let sql = "DELETE FROM event_index WHERE key = ? AND role = ? AND delivery_id = ?";
        for entry in self.stored_entries(with_id.map(|row| row.id))? {
            self.run(sql, (entry.key, entry.role, entry.delivery))?;
            self.index_changes.borrow_mut().removed.push(entry);
        }
        Ok(())
    }

    /// The newest `limit` in the table.
    pub(super) fn indexed(&self, key: i64, role: EventRole, limit: usize) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT delivery_id FROM event_index WHERE key = ? AND role = ? ORDER BY delivery_id DESC";
        self.prepare(sql)?.first(limit, (key, role), first_column)
    }

    /// Locks the in-memory index, after loading into it every owner that the table may lack in this snapshot.
    fn caught_up(&self) -> Result<MutexGuard<'c, Recent>> {
        let mut recent = self.shared.recent_owners.lock();
        // A transaction has caught up before it adds anything, and must not read its own rows in.
        if self.index_changes.borrow().last_added.is_some() {
            return Ok(recent);
        }
        let indexed: DeliveryId =
            self.value("SELECT value FROM counter WHERE name = 'indexed'", [])?.unwrap_or_default();
        if recent.ceiling < indexed {
            *recent = Recent { floor: indexed, ceiling: indexed, ..Recent::default() };
        }
        let last = self.last_delivery_id()?;
        // The first span is empty unless this snapshot is older than the last move.
        for (after, through) in [(indexed, recent.floor), (recent.ceiling, last)] {
            if after < through {
                let ids = self
                    .walk(None, &[Subset::All], after.next()..through.next(), Order::OldestFirst)?
                    .take(usize::MAX)?;
                recent.arrivals += ids.len();
                recent
                    .entries
                    .extend(self.stored_entries(ids)?.into_iter().filter(|entry| entry.role.is_owner()));
            }
        }
        // A snapshot that ends below `floor` could not load every owner up to `floor`, so it must not lower it.
        if recent.floor <= last {
            recent.floor = recent.floor.min(indexed);
        }
        recent.ceiling = recent.ceiling.max(last);
        Ok(recent)
    }

    /// Builds these deliveries' index entries from their rows. Deliveries from format 1 have none, since they are in
    /// that format's own index.
    fn stored_entries(&self, ids: impl IntoIterator<Item = DeliveryId>) -> Result<Vec<Entry>> {
        let sql = "SELECT endpoint_id, event_id, holds_event FROM delivery
                   WHERE id = ? AND event_id IS NOT NULL AND holds_event NOT BETWEEN 0 AND 1";
        let found = self.each(sql, ids, |select, delivery| {
            self.read_part(Part::Delivery(delivery), || {
                select.one([delivery], |row| {
                    Ok(Entry {
                        key: key_of(row.get(0)?, row.get_ref(1)?.as_str()?),
                        role: row.get(2)?,
                        delivery,
                    })
                })
            })
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}

fn entry_of(row: &DeliveryRow, role: EventRole) -> Option<Entry> {
    Some(Entry { key: key_of(row.endpoint, row.event.id.as_ref()?), role, delivery: row.id })
}

/// For a new file that was filled from another database.
pub fn index_all_events(connection: &Connection) -> Result<()> {
    let mut insert = connection.prepare("INSERT INTO event_index VALUES (?, ?, ?)")?;
    let mut select = connection
        .prepare("SELECT endpoint_id, event_id, holds_event, id FROM delivery WHERE event_id IS NOT NULL")?;
    for row in select.query_map([], |row| row.try_into())? {
        let (endpoint, event_id, role, delivery): (EndpointKey, String, EventRole, DeliveryId) = row?;
        insert.execute((key_of(endpoint, &event_id), role, delivery))?;
    }
    Ok(connection.execute_batch(
        "INSERT OR REPLACE INTO counter SELECT 'indexed', value FROM counter WHERE name = 'delivery'",
    )?)
}
