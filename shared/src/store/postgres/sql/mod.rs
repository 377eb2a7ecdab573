//! The row operations in PostgreSQL's dialect. An operation on a set is one statement.
//!
//! Writes are sent without waiting, so the error of one shows at the next read or at the commit.
//!
//! Expressions such as `id + 0` and `state || ''` do not change the value. They choose the index: the planner can use
//! an index only for the exact expression that it was built on.

/// The rows that `$rest` finds for each id in `$1`, which it knows as `wanted.id`.
macro_rules! for_each_id {
    ($($rest:literal),+) => {
        concat!(
            "SELECT place, found.* FROM unnest($1::bigint[]) WITH ORDINALITY wanted (id, place), LATERAL (",
            $($rest),+,
            " OFFSET 0) found"
        )
    };
}

mod attachments;
mod attempts;
mod config;
mod counts;
mod deliveries;
mod events;
mod failures;
mod feed;
mod fronts;
mod listing;
mod queue;
mod service;
mod stats;
mod team;
pub mod values;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use tokio_postgres::types::FromSqlOwned;
use tokio_postgres::{Row, Statement};
use values::{Columns, Encoded, Values};

use super::connection::{Connection, PATIENCE, Sent};
use super::server::CLOCK_AND_FORMAT;
use super::{Postgres, migrate};
use crate::model::Time;
use crate::store::backend::{CountChanges, Notices, Rows};
use crate::store::{DatabaseKind, Result, StoreError};

/// How far this process's clock may be from the server's before a transaction is done again.
const CLOCK_TOLERANCE: Duration = Duration::from_millis(400);

/// A connection in a transaction.
pub struct Sql<'c> {
    database: &'c Postgres,
    connection: &'c Connection,
    /// Statements whose results are still to come, oldest first.
    sent: RefCell<VecDeque<(Sent, Purpose)>>,
    /// Results that were read ahead, and that no write or lock has made stale.
    read_ahead: RefCell<Vec<(Query, Vec<Row>)>>,
    is_reading_ahead: Cell<bool>,
    round: Cell<u32>,
    /// The first error. The transaction can only be rolled back after it.
    failure: RefCell<Option<StoreError>>,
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

#[derive(Clone)]
struct Query {
    /// Which call of `read_ahead` sent it. It is not part of what the query is.
    round: u32,
    sql: &'static str,
    values: Vec<Encoded>,
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        self.sql == other.sql && self.values == other.values
    }
}

enum Purpose {
    /// Only an error matters.
    Effect,
    /// The transaction took this to be the time.
    ClockCheck(Time),
    ReadAhead(Query),
}

#[derive(PartialEq)]
enum Access {
    Reads,
    LocksOrWrites,
}

impl Rows for Sql<'_> {
    fn kind(&self) -> DatabaseKind {
        DatabaseKind::Postgresql
    }

    fn read_ahead(&self, reads: &dyn Fn() -> Result<()>) {
        let was_reading_ahead = self.is_reading_ahead.replace(true);
        self.round.update(|round| round + u32::from(!was_reading_ahead));
        // An error comes again with the read itself.
        let _ = reads();
        self.is_reading_ahead.set(was_reading_ahead);
    }

    #[cfg(test)]
    fn count_rows(&self, table: &str) -> Result<i64> {
        self.wait_for_all()?;
        Ok(self.connection.run(PATIENCE, &format!("SELECT count(*) FROM {table}"))?[0].parse().unwrap())
    }
}

impl<'c> Sql<'c> {
    pub fn begin_read(database: &'c Postgres, connection: &'c Connection) -> Result<Self> {
        let sql = Self::new(database, connection);
        // It holds no lock that a writer needs, so it may pause for work on large bodies.
        sql.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
        sql.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'", &[])?;
        Ok(sql)
    }

    pub fn begin_write(database: &'c Postgres, connection: &'c Connection, now: Time) -> Result<Self> {
        let sql = Self::new(database, connection);
        sql.execute("BEGIN", &[])?;
        sql.send(CLOCK_AND_FORMAT, &[], Purpose::ClockCheck(now))?;
        Ok(sql)
    }

    fn new(database: &'c Postgres, connection: &'c Connection) -> Self {
        Self {
            database,
            connection,
            sent: RefCell::default(),
            read_ahead: RefCell::default(),
            is_reading_ahead: Cell::new(false),
            round: Cell::new(0),
            failure: RefCell::default(),
            is_ended: Cell::new(false),
            feed_position: database.feed.position(),
            destinations: RefCell::default(),
            counts: RefCell::default(),
            notices: RefCell::default(),
            has_added_deliveries: Cell::new(false),
        }
    }

    pub fn commit(self) -> Result<()> {
        // The clock and format check runs in this process, so the server would commit even if it failed. Wait for its
        // result before sending `COMMIT`.
        let is_unchecked =
            self.sent.borrow().iter().any(|(_, purpose)| matches!(purpose, Purpose::ClockCheck(_)));
        let sent = if is_unchecked { self.wait_for_all() } else { Ok(()) }.and_then(|()| self.send_commit());
        let result = sent.and_then(|()| self.wait_for_all());
        if result.is_err() {
            return self.roll_back().and(result);
        }
        self.is_ended.set(true);
        Ok(())
    }

    /// Gives the error that made the transaction fail, if one did.
    pub fn roll_back(self) -> Result<()> {
        let _ = self.wait_for_all();
        if !self.connection.is_spent() {
            self.is_ended.set(self.connection.run(PATIENCE, "ROLLBACK").is_ok());
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    fn send_commit(&self) -> Result<()> {
        self.write_destinations()?;
        self.write_counts()?;
        let has_notified = self.send_notices()?;
        // Preparing waits for all that was sent, and nothing that can fail may come between these two.
        self.statement(feed::NOTIFY)?;
        self.execute("COMMIT", &[])?;
        // Notifying takes a lock for the whole server until the commit is synced, so a bare wake-up goes after it.
        if self.has_added_deliveries.get() && !has_notified { self.notify(&[String::new()]) } else { Ok(()) }
    }

    fn statement(&self, sql: &'static str) -> Result<Statement> {
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        match self.connection.prepared(sql) {
            Some(statement) => Ok(statement),
            None => self.wait_for_all().and_then(|()| self.noting_failure(self.connection.prepare(sql))),
        }
    }

    fn send(&self, sql: &'static str, values: Values<'_>, purpose: Purpose) -> Result<()> {
        let statement = self.statement(sql)?;
        let values = self.noting_failure(Encoded::all(values, statement.params()))?;
        self.sent.borrow_mut().push_back((self.connection.send(statement, values), purpose));
        Ok(())
    }

    /// Sends a statement that changes something, and does not wait for it.
    fn execute(&self, sql: &'static str, values: Values<'_>) -> Result<()> {
        self.forget_rounds_before(u32::MAX);
        self.send(sql, values, Purpose::Effect)
    }

    /// The same for a set, which may be empty.
    fn execute_for<I>(&self, set: &[I], sql: &'static str, values: Values<'_>) -> Result<()> {
        if set.is_empty() { Ok(()) } else { self.execute(sql, values) }
    }

    /// Returns a query's rows, using a result that was read ahead if there is one. Inside `read_ahead` it only sends
    /// the query, and returns no rows.
    fn rows(&self, sql: &'static str, values: Values<'_>, access: Access) -> Result<Vec<Row>> {
        let statement = self.statement(sql)?;
        let query = Query { round: self.round.get(), sql, values: Encoded::all(values, statement.params())? };
        let is_sent =
            self.sent.borrow().iter().any(|(_, it)| matches!(it, Purpose::ReadAhead(sent) if *sent == query));
        if !is_sent && !self.read_ahead.borrow().iter().any(|(known, _)| *known == query) {
            if access == Access::LocksOrWrites {
                // This statement locks or writes, so earlier results may be stale. Those from the same call of
                // `read_ahead` are kept, because the caller has already put them in the right order.
                self.forget_rounds_before(query.round + u32::from(!self.is_reading_ahead.get()));
            }
            let sent = self.connection.send(statement, query.values.clone());
            self.sent.borrow_mut().push_back((sent, Purpose::ReadAhead(query.clone())));
        }
        if self.is_reading_ahead.get() {
            return Ok(Vec::new());
        }
        self.wait_for_all()?;
        let mut known = self.read_ahead.borrow_mut();
        let place = known.iter().position(|(known, _)| *known == query).ok_or(StoreError::Closed)?;
        Ok(known.swap_remove(place).1)
    }

    fn all<T>(
        &self,
        sql: &'static str,
        values: Values<'_>,
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(sql, values, Access::Reads)?.iter().map(|row| read(&mut Columns::of(row))).collect()
    }

    /// The first column of the first row; `None` if there is no row or it is NULL.
    fn value<T: FromSqlOwned>(&self, sql: &'static str, values: Values<'_>) -> Result<Option<T>> {
        Ok(self.all(sql, values, |row| row.get::<Option<T>>())?.pop().flatten())
    }

    /// The rows of a statement that locks or writes. What was read before it may no longer hold.
    fn returning<T>(
        &self,
        sql: &'static str,
        values: Values<'_>,
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(sql, values, Access::LocksOrWrites)?.iter().map(|row| read(&mut Columns::of(row))).collect()
    }

    /// For each of `count` items, its rows. The query's first column is the item's place, counted from 1.
    fn each<T>(
        &self,
        count: usize,
        sql: &'static str,
        values: Values<'_>,
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut all: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
        if count > 0 {
            for (place, found) in self.all(sql, values, |row| Ok((row.number::<usize>()?, read(row)?)))? {
                all[place - 1].push(found);
            }
        }
        Ok(all)
    }

    /// The same where an item has one row at most.
    fn one_each<T>(
        &self,
        count: usize,
        sql: &'static str,
        values: Values<'_>,
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        Ok(self.each(count, sql, values, read)?.into_iter().map(|mut rows| rows.pop()).collect())
    }

    fn forget_rounds_before(&self, round: u32) {
        self.read_ahead.borrow_mut().retain(|(query, _)| query.round >= round);
        for (_, purpose) in self.sent.borrow_mut().iter_mut() {
            if matches!(purpose, Purpose::ReadAhead(query) if query.round < round) {
                *purpose = Purpose::Effect;
            }
        }
    }

    fn wait_for_all(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        let waiting = self.sent.take();
        if waiting.is_empty() {
            return Ok(());
        }
        let results = async {
            for (sent, purpose) in waiting {
                let rows = sent.await?;
                match purpose {
                    Purpose::Effect => {}
                    Purpose::ClockCheck(assumed) => self.check_clock_and_format(&rows, assumed)?,
                    Purpose::ReadAhead(query) => self.read_ahead.borrow_mut().push((query, rows)),
                }
            }
            Ok::<_, StoreError>(())
        };
        self.noting_failure(self.connection.wait(PATIENCE, results))
    }

    fn check_clock_and_format(&self, rows: &[Row], assumed: Time) -> Result<()> {
        let mut row = Columns::of(rows.first().ok_or(StoreError::Foreign)?);
        let (time, oldest_compatible): (Time, i64) = (row.get()?, row.get()?);
        migrate::check_compatible(oldest_compatible)?;
        if !(assumed - CLOCK_TOLERANCE..Time::now() + CLOCK_TOLERANCE).contains(&time) {
            // The next connection sets the clock.
            self.connection.discard();
            return Err(StoreError::Conflict);
        }
        Ok(())
    }

    fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| _ = self.failure.borrow_mut().get_or_insert(error.clone()))
    }
}

impl Drop for Sql<'_> {
    fn drop(&mut self) {
        // Closing the connection rolls the transaction back.
        if !self.is_ended.get() {
            self.connection.discard();
        }
    }
}
