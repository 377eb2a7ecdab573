//! Sends statements without waiting for those before them, so that a transaction takes a round trip only where it needs a
//! result. The error of a write shows at the next read or at the commit.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_process::clock;

use super::super::connection::{Connection, PATIENCE, Sent};
use super::super::migrate;
use super::super::prepared::Prepared;
use super::super::values::Encoded;
use crate::sql::{Row, Statement};
use crate::{Result, StoreError};

/// How far this process's clock may be from the server's before a transaction is done again.
const CLOCK_TOLERANCE: Duration = Duration::from_millis(400);

pub(crate) struct Pipeline<'c> {
    pub connection: &'c Connection,
    /// Statements whose results are still to come, oldest first.
    sent: RefCell<VecDeque<(Sent, Purpose)>>,
    /// Results that were read ahead, and that no write or lock has made stale.
    read_ahead: RefCell<Vec<(Query, Vec<tokio_postgres::Row>)>>,
    is_reading_ahead: Cell<bool>,
    round: Cell<u32>,
    /// The first error. The transaction can only be rolled back after it.
    failure: RefCell<Option<StoreError>>,
}

#[derive(Clone)]
struct Query {
    /// Which call of `read_ahead` sent it. It is not part of what the query is.
    round: u32,
    prepared: Arc<Prepared>,
    values: Vec<Encoded>,
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.prepared, &other.prepared) && self.values == other.values
    }
}

enum Purpose {
    /// Only an error matters.
    Effect,
    /// The transaction took this to be the time.
    ClockCheck(Time, Arc<Prepared>),
    ReadAhead(Query),
}

#[derive(PartialEq)]
pub(crate) enum Access {
    Reads,
    LocksOrWrites,
}

impl<'c> Pipeline<'c> {
    pub(crate) fn new(connection: &'c Connection) -> Self {
        let (sent, read_ahead, is_reading_ahead, round, failure) = Default::default();
        Self { connection, sent, read_ahead, is_reading_ahead, round, failure }
    }

    pub(crate) fn prepare(&self, statement: &Statement) -> Result<Arc<Prepared>> {
        self.failure()?;
        match self.connection.prepared(statement) {
            Some(prepared) => Ok(prepared),
            None => {
                self.wait_for_all().and_then(|()| self.noting_failure(self.connection.prepare(statement)))
            }
        }
    }

    /// Sends a statement that changes something, and does not wait for it.
    pub(crate) fn send(&self, prepared: &Prepared, values: Vec<Encoded>) {
        self.forget_rounds_before(u32::MAX);
        self.sent
            .borrow_mut()
            .push_back((self.connection.send(prepared.statement.clone(), values), Purpose::Effect));
    }

    /// The next wait fails unless the server's clock reads about `assumed`, and its format suits this release.
    pub(crate) fn send_clock_check(&self, prepared: Arc<Prepared>, assumed: Time) {
        let sent = self.connection.send(prepared.statement.clone(), Vec::new());
        self.sent.borrow_mut().push_back((sent, Purpose::ClockCheck(assumed, prepared)));
    }

    pub(crate) fn wait_for_clock_check(&self) -> Result<()> {
        let is_unchecked =
            self.sent.borrow().iter().any(|(_, purpose)| matches!(purpose, Purpose::ClockCheck(..)));
        if is_unchecked { self.wait_for_all() } else { Ok(()) }
    }

    pub(crate) fn read_ahead(&self, reads: &dyn Fn() -> Result<()>) {
        let was_reading_ahead = self.is_reading_ahead.replace(true);
        self.round.update(|round| round + u32::from(!was_reading_ahead));
        // An error comes again with the read itself.
        let _ = reads();
        self.is_reading_ahead.set(was_reading_ahead);
    }

    pub(crate) fn is_reading_ahead(&self) -> bool {
        self.is_reading_ahead.get()
    }

    /// Returns a query's rows, using a result that was read ahead if there is one. Inside `read_ahead` it only sends
    /// the query, and returns no rows.
    pub(crate) fn rows(
        &self,
        prepared: &Arc<Prepared>,
        values: Vec<Encoded>,
        access: Access,
    ) -> Result<Vec<tokio_postgres::Row>> {
        let query = Query { round: self.round.get(), prepared: prepared.clone(), values };
        let is_sent =
            self.sent.borrow().iter().any(|(_, it)| matches!(it, Purpose::ReadAhead(sent) if *sent == query));
        if !is_sent && !self.read_ahead.borrow().iter().any(|(known, _)| *known == query) {
            if access == Access::LocksOrWrites {
                // Earlier results may be stale after it. Those from the same call of `read_ahead` are kept, because the
                // caller has already put them in the right order.
                self.forget_rounds_before(query.round + u32::from(!self.is_reading_ahead()));
            }
            let sent = self.connection.send(prepared.statement.clone(), query.values.clone());
            self.sent.borrow_mut().push_back((sent, Purpose::ReadAhead(query.clone())));
        }
        if self.is_reading_ahead() {
            return Ok(Vec::new());
        }
        self.wait_for_all()?;
        let mut known = self.read_ahead.borrow_mut();
        let index = known.iter().position(|(known, _)| *known == query).ok_or(StoreError::Closed)?;
        Ok(known.swap_remove(index).1)
    }

    fn forget_rounds_before(&self, round: u32) {
        self.read_ahead.borrow_mut().retain(|(query, _)| query.round >= round);
        for (_, purpose) in self.sent.borrow_mut().iter_mut() {
            if matches!(purpose, Purpose::ReadAhead(query) if query.round < round) {
                *purpose = Purpose::Effect;
            }
        }
    }

    pub(crate) fn wait_for_all(&self) -> Result<()> {
        self.failure()?;
        let waiting = self.sent.take();
        if waiting.is_empty() {
            return Ok(());
        }
        let results = async {
            for (sent, purpose) in waiting {
                let rows = sent.await?;
                match purpose {
                    Purpose::Effect => {}
                    Purpose::ClockCheck(assumed, prepared) => {
                        let row = rows.first().ok_or(StoreError::Foreign)?;
                        self.check_clock_and_format(&Row::new(row, &prepared.columns), assumed)?
                    }
                    Purpose::ReadAhead(query) => self.read_ahead.borrow_mut().push((query, rows)),
                }
            }
            Ok::<_, StoreError>(())
        };
        self.noting_failure(self.connection.wait(PATIENCE, results))
    }

    fn check_clock_and_format(&self, row: &Row<'_>, assumed: Time) -> Result<()> {
        migrate::check_compatible(row.get("oldest_compatible")?)?;
        if !(assumed - CLOCK_TOLERANCE..clock::now() + CLOCK_TOLERANCE).contains(&row.get("now")?) {
            // The next connection sets the clock.
            self.connection.discard();
            return Err(StoreError::Conflict);
        }
        Ok(())
    }

    pub(crate) fn failure(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    pub(crate) fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| _ = self.failure.borrow_mut().get_or_insert(error.clone()))
    }
}
