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
use std::time::Duration;

use hookshelf_core::model::{DeliveryId, EndpointKey};
use hookshelf_core::rules::rows::DeliveryRow;
use hookshelf_core::rules::select::Subset;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;
use sha2::{Digest, Sha256};

use super::SqliteRows;
use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Named, Row, Table, values};
use crate::tables::{EventKey, EventRole, NewDelivery, Order};

/// Owners go to the table once this many deliveries have arrived, or after this long. That bounds the
/// memory, and what a restart must read.
const MOST_UNINDEXED: usize = if cfg!(test) { 20 } else { 50_000 };
const LONGEST_UNINDEXED: Duration = Duration::from_secs(30);
/// An entry can outlive its delivery, if that was damaged or another receiver deleted it.
const STALE_ENTRIES: usize = 16;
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
pub(crate) struct RecentOwners(Mutex<Recent>);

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

pub(crate) fn key_of(endpoint: EndpointKey, event_id: &str) -> i64 {
    let digest = Sha256::new().chain_update(endpoint.0.to_be_bytes()).chain_update(event_id).finalize();
    i64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}

impl RecentOwners {
    fn lock(&self) -> MutexGuard<'_, Recent> {
        self.0.lock()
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

impl<'c> SqliteRows<'c> {
    pub(super) fn indexed_owners(
        &self,
        events: &[EventKey<'_>],
        count: usize,
    ) -> Result<Vec<Vec<DeliveryId>>> {
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT * FROM (
                       SELECT delivery_id FROM event_index WHERE key = :key AND role = :role ORDER BY delivery_id DESC LIMIT :limit)
                   UNION ALL SELECT delivery_id FROM event_index WHERE key = :key AND role = :unknown";
        let keys: Vec<(i64, EventRole)> =
            events.iter().map(|it| (key_of(it.endpoint, it.id), EventRole::owner(it.hash))).collect();
        let (limit, unknown) = (count.saturating_add(STALE_ENTRIES), EventRole::OWNER_AT_UNKNOWN_URL);
        let sets = keys.iter().map(|&(key, role)| values![key, role, limit, unknown]);
        let in_table: Vec<Vec<DeliveryId>> = self.each(Table::EventIndex, sql, sets, Row::only)?;
        let in_memory = self.recent_owners(keys.iter().map(|&(key, role)| (key, role..=role)))?;

        let mut all = Vec::new();
        for ((event, mut leads), recent) in events.iter().zip(in_table).zip(in_memory) {
            leads.extend(recent);
            leads.sort();
            leads.dedup();
            let owners: &mut Vec<DeliveryId> = all.push_mut(Vec::new());
            while let Some(lead) = leads.pop().filter(|_| owners.len() < count) {
                owners.extend(self.of_event(event, &[lead])?);
            }
        }
        Ok(all)
    }

    pub(super) fn indexed_replays(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        let sql = "SELECT delivery_id FROM event_index WHERE key = :key AND role = :role";
        let keys = events.iter().map(|it| values![key: key_of(it.endpoint, it.id), role: EventRole::REPLAY]);
        self.each(Table::EventIndex, sql, keys, Row::only)
    }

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
        if added.is_empty() {
            return Ok(());
        }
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
                let raise = Change::InsertOrUpdate("value = max(value, excluded.value)");
                self.change(Table::Counter, raise, [values![name: "indexed", value: through]])?;
            }
            to_table.extend(slice);
        }
        drop(recent);
        self.change(Table::EventIndex, Change::InsertOrKeep, to_table.iter().map(Entry::values))
    }

    /// Removes these deliveries from the index. Call it before their rows are deleted, since it reads them.
    pub(super) fn unindex_events(&self, removed: &[DeliveryRow]) -> Result<()> {
        let with_id = removed.iter().filter(|row| row.event.id.is_some());
        let entries = self.stored_entries(with_id.map(|row| row.id))?;
        self.change(Table::EventIndex, Change::Delete, entries.iter().map(Entry::values))?;
        self.index_changes.borrow_mut().removed.extend(entries);
        Ok(())
    }

    /// Locks the in-memory index, after loading into it every owner that the table may lack in this snapshot.
    fn caught_up(&self) -> Result<MutexGuard<'c, Recent>> {
        let mut recent = self.shared.recent_owners.lock();
        // A transaction has caught up before it adds anything, and must not read its own rows in.
        if self.index_changes.borrow().last_added.is_some() {
            return Ok(recent);
        }
        let indexed: DeliveryId = self
            .value(Table::Counter, "SELECT value FROM counter WHERE name = 'indexed'", [])?
            .unwrap_or_default();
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

    /// Builds these deliveries' index entries from their rows.
    fn stored_entries(&self, ids: impl IntoIterator<Item = DeliveryId>) -> Result<Vec<Entry>> {
        let sql = "SELECT endpoint_id, event_id, holds_event, id FROM delivery WHERE id = :id AND event_id IS NOT NULL";
        self.found(Table::Delivery, sql, ids.into_iter().map(|id| values![id]), |row| {
            let key = key_of(row.get("endpoint_id")?, row.get("event_id")?);
            Ok(Entry { key, role: row.get("holds_event")?, delivery: row.get("id")? })
        })
    }
}

impl Entry {
    fn values(&self) -> [Named<'static>; 3] {
        values![key: self.key, role: self.role, delivery_id: self.delivery]
    }
}

fn entry_of(row: &DeliveryRow, role: EventRole) -> Option<Entry> {
    Some(Entry { key: key_of(row.endpoint, row.event.id.as_ref()?), role, delivery: row.id })
}

/// For a new file that was filled from another database.
pub(crate) fn index_all_events(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "INSERT INTO event_index SELECT event_key(endpoint_id, event_id), holds_event, id FROM delivery WHERE event_id IS NOT NULL;
         INSERT OR REPLACE INTO counter SELECT 'indexed', value FROM counter WHERE name = 'delivery'",
    )?)
}
