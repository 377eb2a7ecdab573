//! A transaction on PostgreSQL, and the row operations that it does in its own way.

mod feed;
mod fronts;
mod listing;
mod pipeline;
mod queue;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey};
use hookshelf_core::rules::schedule::{QueueDepths, QueueFronts};
use hookshelf_core::rules::select::Subset;
use pipeline::{Access, Pipeline};

use super::Postgres;
use super::connection::{Connection, PATIENCE};
use super::prepared::SET_NUMBER;
use super::server::CLOCK_AND_FORMAT;
use super::values::Encoded;
use crate::backend::Rows;
use crate::sql::{Change, Form, Row, Statement, Table, Value, ValueSets, Visit, values};
use crate::tables::{
    BacklogChange, CountChanges, DeliveryChanges, EventKey, EventRole, Notice, Notices, Order, SavedSchedule,
    StoredDestination, Walk,
};
use crate::{DatabaseKind, Result};

/// Bytes a second.
const SLOWEST_UPLOAD: usize = 8 << 20;
/// `+ 1` chooses the index.
const WITH_ROLE: &str = "SELECT id FROM delivery
    WHERE event_id = :event AND endpoint_id + 1 = :endpoint::bigint + 1 AND holds_event = :role ORDER BY id + 0 DESC LIMIT :limit";

/// A connection in a transaction.
pub(crate) struct PostgresRows<'c> {
    database: &'c Postgres,
    pipeline: Pipeline<'c>,
    is_ended: Cell<bool>,
    /// Where the feed stood before the snapshot began.
    feed_position: i64,
    /// Every transaction updates these same few rows, so they are written last, along with the commit. Their
    /// locks are then held across no round trip.
    destinations: RefCell<queue::DestinationChanges>,
    counts: RefCell<CountChanges>,
    notices: RefCell<Notices>,
    has_added_deliveries: Cell<bool>,
}

impl<'c> PostgresRows<'c> {
    pub(crate) fn begin_read(database: &'c Postgres, connection: &'c Connection) -> Result<Self> {
        let sql = Self::new(database, connection);
        sql.execute(Table::None, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", [])?;
        // It holds no lock that a writer needs, so it may pause for work on large bodies.
        sql.execute(Table::None, "SET LOCAL idle_in_transaction_session_timeout = '60s'", [])?;
        Ok(sql)
    }

    pub(crate) fn begin_write(database: &'c Postgres, connection: &'c Connection, now: Time) -> Result<Self> {
        let sql = Self::new(database, connection);
        sql.execute(Table::None, "BEGIN", [])?;
        let check =
            sql.pipeline.prepare(&Statement { table: Table::None, form: Form::Read(CLOCK_AND_FORMAT) })?;
        sql.pipeline.send_clock_check(check, now);
        Ok(sql)
    }

    fn new(database: &'c Postgres, connection: &'c Connection) -> Self {
        Self {
            database,
            pipeline: Pipeline::new(connection),
            is_ended: Cell::new(false),
            feed_position: database.feed.position(),
            destinations: RefCell::default(),
            counts: RefCell::default(),
            notices: RefCell::default(),
            has_added_deliveries: Cell::new(false),
        }
    }

    pub(crate) fn commit(self) -> Result<()> {
        // The clock and format check runs in this process, so the server would commit even if it failed.
        let sent = self.pipeline.wait_for_clock_check().and_then(|()| self.send_commit());
        let result = sent.and_then(|()| self.pipeline.wait_for_all());
        if result.is_err() {
            return self.roll_back().and(result);
        }
        self.is_ended.set(true);
        Ok(())
    }

    /// Gives the error that made the transaction fail, if one did.
    pub(crate) fn roll_back(self) -> Result<()> {
        let result = self.pipeline.wait_for_all();
        if !self.pipeline.connection.is_spent() {
            self.is_ended.set(self.pipeline.connection.run(PATIENCE, "ROLLBACK").is_ok());
        }
        result
    }

    fn send_commit(&self) -> Result<()> {
        self.write_destinations()?;
        self.write_counts(&self.counts.take())?;
        let has_notified = self.send_notices()?;
        // Preparing waits for all that was sent, and nothing that can fail may come between the last two statements.
        self.pipeline.prepare(&Statement { table: Table::None, form: Form::Write(feed::NOTIFY) })?;
        self.execute(Table::None, "COMMIT", [])?;
        // Notifying takes a lock for the whole server until the commit is synced, so a bare wake-up goes after it.
        if self.has_added_deliveries.get() && !has_notified { self.notify(&[String::new()]) } else { Ok(()) }
    }

    /// A statement must see the changes to its table that were put off.
    fn write_what_was_put_off(&self, table: Table) -> Result<()> {
        let has_counts = match (table, &*self.counts.borrow()) {
            (Table::Tally, counts) => !counts.tallies.is_empty(),
            (Table::Total, counts) => !counts.totals.is_empty(),
            (Table::Stat, counts) => !counts.stats.is_empty(),
            (Table::Failure, counts) => !counts.groups.is_empty(),
            _ => false,
        };
        // Destinations' rows come first in the order of locks.
        if has_counts || table == Table::Destination {
            self.write_destinations()?;
        }
        if has_counts { self.write_counts(&self.counts.take()) } else { Ok(()) }
    }

    /// The server counts the time of an upload as idle.
    fn allow_for_upload(&self, values: &[Encoded]) -> Result<()> {
        let seconds = values.iter().map(Encoded::len).sum::<usize>() / SLOWEST_UPLOAD;
        let sql = "SELECT set_config('idle_in_transaction_session_timeout', :timeout, true)";
        if seconds > 0 {
            self.execute(Table::None, sql, values![timeout: format!("{}s", 2 + seconds)])
        } else {
            Ok(())
        }
    }
}

impl<'c> Deref for PostgresRows<'c> {
    type Target = dyn Rows + 'c;

    fn deref(&self) -> &Self::Target {
        self
    }
}

impl Drop for PostgresRows<'_> {
    fn drop(&mut self) {
        // Closing the connection rolls the transaction back.
        if !self.is_ended.get() {
            self.pipeline.connection.discard();
        }
    }
}

impl Rows for PostgresRows<'_> {
    fn kind(&self) -> DatabaseKind {
        DatabaseKind::Postgresql
    }

    fn run(&self, statement: Statement, sets: &ValueSets<'_>, visit: Visit<'_>) -> Result<Vec<usize>> {
        self.write_what_was_put_off(statement.table)?;
        let prepared = self.pipeline.prepare(&statement)?;
        let values = self.pipeline.noting_failure(prepared.encode(sets))?;
        self.allow_for_upload(&values)?;
        let access = match statement.form {
            Form::Read(_) | Form::ReadEach(_) => Access::Reads,
            Form::Returning(_) | Form::Change(Change::InsertNew { .. }, _) => Access::LocksOrWrites,
            Form::Write(_) | Form::Change(..) => {
                self.pipeline.send(&prepared, values);
                return Ok(Vec::new());
            }
        };
        for found in self.pipeline.rows(&prepared, values, access)? {
            self.pipeline.connection.note_carried(found.raw_size_bytes());
            let row = Row::new(&found, &prepared.columns);
            let number: usize = if let Form::ReadEach(_) = statement.form { row.get(SET_NUMBER)? } else { 1 };
            visit(number - 1, &row)?;
        }
        Ok(Vec::new())
    }

    fn read_ahead(&self, reads: &dyn Fn() -> Result<()>) {
        self.pipeline.read_ahead(reads);
    }

    fn lock_arrivals(&self) -> Result<DeliveryId> {
        let sql = "SELECT value FROM counter WHERE name = 'delivery' FOR NO KEY UPDATE";
        Ok(self.returning(Table::Counter, sql, [])?.pop().unwrap_or_default())
    }

    fn lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.lock_and_read(
            ids,
            "SELECT lock FROM unnest(:locks::integer[]) lock, pg_advisory_xact_lock(:schema, lock)",
        )
    }

    fn try_lock_destinations(&self, ids: &[DestinationId]) -> Result<Vec<StoredDestination>> {
        self.lock_and_read(
            ids,
            "SELECT lock FROM unnest(:locks::integer[]) lock WHERE pg_try_advisory_xact_lock(:schema, lock)",
        )
    }

    fn lock_deliveries(&self, ids: &[DeliveryId]) -> Result<()> {
        let sql = "SELECT count(*) FROM (SELECT FROM delivery WHERE id = ANY(:ids) ORDER BY id FOR NO KEY UPDATE) locked";
        if !ids.is_empty() {
            self.returning::<i64>(Table::Delivery, sql, values![ids: Value::list(ids.iter().copied())])?;
        }
        Ok(())
    }

    fn before_writing(&self, changes: &DeliveryChanges<'_>) -> Result<()> {
        self.has_added_deliveries.update(|has_added| has_added || !changes.added.is_empty());
        self.lower_floors(&changes.changed_forwards);
        Ok(())
    }

    fn add_counts(&self, changes: CountChanges) -> Result<()> {
        self.counts.borrow_mut().add(changes);
        Ok(())
    }

    fn change_backlogs(&self, changes: &BTreeMap<DestinationId, BacklogChange>, now: Time) -> Result<()> {
        self.destinations.borrow_mut().add_backlogs(changes, now);
        Ok(())
    }

    fn save_schedules(&self, schedules: Vec<SavedSchedule>) -> Result<()> {
        self.destinations.borrow_mut().schedules.extend(schedules.into_iter().map(|saved| (saved.id, saved)));
        Ok(())
    }

    fn queue_fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>> {
        self.read_fronts(depths)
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
        let keys = events
            .iter()
            .map(|it| values![event: it.id, endpoint: it.endpoint, role: EventRole::owner(it.hash), limit]);
        self.each(Table::Delivery, WITH_ROLE, keys, Row::only)
    }

    fn replays_with_id(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        let keys = events.iter().map(
            |it| values![event: it.id, endpoint: it.endpoint, role: EventRole::REPLAY, limit: usize::MAX],
        );
        self.each(Table::Delivery, WITH_ROLE, keys, Row::only)
    }

    fn walk<'a>(
        &'a self,
        endpoints: Option<&[EndpointKey]>,
        subsets: &[Subset<'a>],
        ids: Range<DeliveryId>,
        order: Order,
    ) -> Result<Box<dyn Walk + 'a>> {
        let (endpoints, subsets) = (endpoints.map(Vec::from), subsets.into());
        Ok(Box::new(listing::IndexWalk { sql: self, endpoints, subsets, unread: ids, order }))
    }

    fn feed_position(&self) -> Result<i64> {
        Ok(self.feed_position)
    }

    fn notices_after(&self, position: i64, endpoint: Option<EndpointKey>) -> Result<Option<Vec<Notice>>> {
        self.heard_notices(position, endpoint)
    }

    fn publish(&self, notices: &Notices) -> Result<()> {
        let mut unsent = self.notices.borrow_mut();
        notices.iter().for_each(|(about, deliveries)| unsent.entry(*about).or_default().extend(deliveries));
        Ok(())
    }
}
