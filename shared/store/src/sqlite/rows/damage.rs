//! Keeps a damaged page from stopping more than the rows that lie in it.
//!
//! A row that cannot be read or written is noted, and from then on this process treats it as absent.
//! SQLite refuses all writes in a transaction that has met damage, so that one is undone, and the
//! next gets through.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey};
use parking_lot::Mutex;

use super::SqliteRows;
use crate::sql::{Change, Form, Statement, Table, Value, ValueSets};
use crate::{Result, StoreError};

/// More than this are not logged one by one.
const MOST_LOGGED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Delivery(DeliveryId),
    Request(DeliveryId),
    Forwards(DeliveryId),
    Attempts(DeliveryId),
    /// An index of a destination's pending forwards.
    Queue(DestinationId),
    /// An index of an endpoint's deliveries, or the table of all.
    List(Option<EndpointKey>),
}

impl Part {
    /// Gives the part that a set of values stands for, where the first of them is a delivery's own id.
    pub(super) fn touched_by(
        statement: &Statement,
        sets: &ValueSets<'_>,
    ) -> impl Fn(&[Value<'_>]) -> Option<Self> {
        let part: Option<fn(DeliveryId) -> Self> = match (statement.table, &statement.form) {
            (_, Form::Read(_) | Form::Write(_) | Form::Returning(_)) => None,
            _ if !matches!(sets.names().first(), Some(&("id" | "delivery_id"))) => None,
            (Table::Attempt | Table::Response | Table::Attachment, _) => Some(Self::Attempts),
            // A new delivery must never be left out, since its sender is told that it is stored.
            (_, Form::Change(Change::Insert, _)) => None,
            (Table::Delivery, _) => Some(Self::Delivery),
            (Table::Payload, _) => Some(Self::Request),
            (Table::Forward, _) => Some(Self::Forwards),
            _ => None,
        };
        move |values| match values.first() {
            Some(Value::Integer(id)) => Some(part?(DeliveryId(*id))),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Damage {
    parts: Mutex<HashSet<Part>>,
    /// Spares taking the lock while nothing is damaged.
    count: AtomicUsize,
}

impl Damage {
    pub(crate) fn count(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    pub(crate) fn has(&self, part: Part) -> bool {
        self.count() > 0 && self.parts.lock().contains(&part)
    }

    fn note(&self, part: Part) {
        let is_new = self.parts.lock().insert(part);
        if is_new && self.count.fetch_add(1, Ordering::Relaxed) < MOST_LOGGED {
            let what = match part {
                Part::Delivery(id) => format!("delivery {id}"),
                Part::Request(id) => format!("the request of delivery {id}"),
                Part::Forwards(id) => format!("the forwards of delivery {id}"),
                Part::Attempts(id) => format!("the attempts of delivery {id}"),
                Part::Queue(id) => format!("the queue of destination {id}"),
                Part::List(_) => "a part of a list of deliveries".into(),
            };
            log::error!("leaving out {what}: {}", StoreError::Damaged);
        }
    }
}

impl SqliteRows<'_> {
    /// Gives the default, such as `None` or an empty list, in place of what is damaged.
    pub(super) fn read_part<T: Default>(&self, part: Part, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.shared.damage.has(part) {
            return Ok(T::default());
        }
        match read() {
            Err(StoreError::Damaged) => {
                self.note_damage(part);
                Ok(T::default())
            }
            result => result,
        }
    }

    /// Leaves what is known to be damaged as it is.
    pub(super) fn write_part<T: Default>(&self, part: Part, write: impl FnOnce() -> Result<T>) -> Result<()> {
        // After damage every write fails, which says nothing about its own part.
        self.check_no_new_damage()?;
        self.read_part(part, write)?;
        self.check_no_new_damage()
    }

    pub(super) fn note_damage(&self, part: Part) {
        self.shared.damage.note(part);
        self.has_met_damage.set(true);
    }

    pub(crate) fn check_no_new_damage(&self) -> Result<()> {
        if self.has_met_damage.get() { Err(StoreError::Damaged) } else { Ok(()) }
    }
}
