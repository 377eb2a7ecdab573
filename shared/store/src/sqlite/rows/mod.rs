//! A transaction on SQLite, and the row operations that it does in its own way.

mod damage;
mod event_index;
mod feed;
mod listing;
pub(super) mod queue;
mod run;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::time::Duration;

use damage::{Damage, Part};
use event_index::{IndexChanges, RecentOwners};
pub(crate) use event_index::{index_all_events, key_of};
use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey};
use hookshelf_core::rules::alerts::DiskSpace;
use hookshelf_core::rules::schedule::{QueueDepths, QueueFronts};
use hookshelf_core::rules::select::Subset;
use rusqlite::Connection;

use crate::backend::Rows;
use crate::sql::{Change, Statement, Table, ValueSets, Visit, values};
use crate::tables::{
    BacklogChange, CountChanges, DeliveryChanges, EventKey, Notice, Notices, Order, SavedSchedule,
    StoredDestination, Walk,
};
use crate::{DatabaseKind, Result};

/// Free pages are used again, so the file is shrunk only when they are over 16 MiB and a quarter of it.
const FREE_PAGES_KEPT: i64 = 4096;

/// What all of a process's connections know.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub damage: Damage,
    recent_owners: RecentOwners,
}

/// A connection in a transaction, which is rolled back when this is dropped.
pub(crate) struct SqliteRows<'c> {
    connection: &'c Connection,
    shared: &'c Shared,
    index_changes: RefCell<IndexChanges>,
    is_writing: bool,
    has_met_damage: Cell<bool>,
    is_overwriting: Cell<bool>,
}

impl<'c> SqliteRows<'c> {
    pub(crate) fn begin_read(connection: &'c Connection, shared: &'c Shared) -> Result<Self> {
        Self::begin(connection, shared, false)
    }

    pub(crate) fn begin_write(connection: &'c Connection, shared: &'c Shared) -> Result<Self> {
        Self::begin(connection, shared, true)
    }

    fn begin(connection: &'c Connection, shared: &'c Shared, is_writing: bool) -> Result<Self> {
        connection.prepare_cached(if is_writing { "BEGIN IMMEDIATE" } else { "BEGIN" })?.execute([])?;
        Ok(Self {
            connection,
            shared,
            index_changes: RefCell::default(),
            is_writing,
            has_met_damage: Cell::new(false),
            is_overwriting: Cell::new(false),
        })
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.execute(Table::None, "COMMIT", [])?;
        self.shared.recent_owners.note_commit(self.index_changes.take());
        Ok(())
    }
}

impl<'c> Deref for SqliteRows<'c> {
    type Target = dyn Rows + 'c;

    fn deref(&self) -> &Self::Target {
        self
    }
}

impl Drop for SqliteRows<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            let _ = self.execute(Table::None, "ROLLBACK", []);
        }
        if self.is_overwriting.get() {
            let _ = self.connection.execute_batch("PRAGMA secure_delete = FAST");
        }
    }
}

impl Rows for SqliteRows<'_> {
    fn kind(&self) -> DatabaseKind {
        DatabaseKind::Sqlite
    }

    fn run(&self, statement: Statement, sets: &ValueSets<'_>, visit: Visit<'_>) -> Result<Vec<usize>> {
        self.run_for_each_set(statement, sets, visit)
    }

    fn lock_arrivals(&self) -> Result<DeliveryId> {
        self.last_delivery_id()
    }

    fn lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.destinations(ids)
    }

    fn try_lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.destinations(ids)
    }

    fn lock_deliveries(&self, _: &[DeliveryId]) -> Result<()> {
        Ok(())
    }

    fn before_writing(&self, changes: &DeliveryChanges<'_>) -> Result<()> {
        self.index_events(&changes.added)?;
        self.unindex_events(&changes.removed)
    }

    fn add_counts(&self, changes: CountChanges) -> Result<()> {
        self.write_counts(&changes)
    }

    fn change_backlogs(&self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) -> Result<()> {
        changes.iter().try_for_each(|(id, change)| self.write_backlog(*id, *change, now))
    }

    fn save_schedules(&self, schedules: Vec<SavedSchedule>) -> Result<()> {
        self.change(Table::Destination, Change::Update, schedules.iter().map(SavedSchedule::values))
    }

    fn queue_fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>> {
        depths.iter().map(|depths| self.read_fronts(depths)).collect()
    }

    fn move_waits_back(&self, destination: DestinationId, by: Duration) -> Result<()> {
        self.subtract_from_waits(destination, by)
    }

    fn make_retries_due(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
        now: Time,
    ) -> Result<Vec<DeliveryId>> {
        self.hasten_retries(destination, after, limit, now)
    }

    fn owners(&self, events: &[EventKey<'_>], limit: usize) -> Result<Vec<Vec<DeliveryId>>> {
        self.indexed_owners(events, limit)
    }

    fn replays_with_id(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        self.indexed_replays(events)
    }

    fn walk<'a>(
        &'a self,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: Range<DeliveryId>,
        order: Order,
    ) -> Result<Box<dyn Walk + 'a>> {
        Ok(Box::new(listing::MergedWalk::new(self, endpoints, subsets, ids, order)?))
    }

    fn feed_position(&self) -> Result<i64> {
        Ok(self.value(Table::Notice, "SELECT max(id) FROM notice", [])?.unwrap_or(0))
    }

    fn notices_after(&self, position: i64, endpoint: Option<EndpointKey>) -> Result<Option<Vec<Notice>>> {
        self.read_notices(position, endpoint)
    }

    fn publish(&self, notices: &Notices) -> Result<()> {
        self.write_notices(notices)
    }

    fn overwrite_what_is_removed(&self) -> Result<()> {
        self.is_overwriting.set(true);
        Ok(self.connection.execute_batch("PRAGMA secure_delete = ON")?)
    }

    fn large_body(&self, payload: DeliveryId) -> Result<Vec<u8>> {
        let blob = self.open_body(payload.0, true)?;
        let mut body = vec![0; blob.len()];
        blob.read_at_exact(&mut body, 0)?;
        Ok(body)
    }

    fn damaged_rows(&self) -> usize {
        self.shared.damage.count()
    }

    fn is_damaged(&self, delivery: DeliveryId) -> bool {
        self.shared.damage.has(Part::Delivery(delivery))
    }

    fn disk_space(&self) -> Option<DiskSpace> {
        super::disk_space(self.connection)
    }

    fn wants_shrinking(&self) -> Result<bool> {
        let sql = "SELECT freelist_count > max(:kept, page_count / 4) FROM pragma_freelist_count, pragma_page_count";
        // Shrinking moves pages about, which is not for a damaged file.
        Ok(self.damaged_rows() == 0
            && self.value(Table::None, sql, values![kept: FREE_PAGES_KEPT])? == Some(true))
    }

    fn shrink(&self) -> Result<bool> {
        Ok(!self.all(Table::None, "PRAGMA incremental_vacuum(256)", [], |_| Ok(()))?.is_empty())
    }
}
