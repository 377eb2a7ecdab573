//! Runs a statement. That costs no round trip here, so a set of rows is a loop over one prepared statement.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use rusqlite::MAIN_DB;
use rusqlite::blob::{Blob, ZeroBlob};
use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};

use super::SqliteRows;
use super::damage::Part;
use crate::sql::{Columns, Form, Row, Statement, Stored, Table, Value, ValueSets, Visit};
use crate::tables::LARGEST_COPIED_BODY;
use crate::{Result, StoreError};

/// What SQLite is slow to tell about a statement.
struct Description {
    text: String,
    parameters: Vec<String>,
    columns: Vec<String>,
}

thread_local!(static DESCRIPTIONS: RefCell<HashMap<Statement, Rc<Description>>> = RefCell::default());

impl SqliteRows<'_> {
    pub(super) fn run_for_each_set(
        &self,
        statement: Statement,
        sets: &ValueSets<'_>,
        visit: Visit<'_>,
    ) -> Result<Vec<usize>> {
        let description = self.describe(&statement)?;
        let positions = sets.positions(&description.parameters)?;
        let mut prepared = self.connection.prepare_cached(&description.text)?;
        let (part_of, is_change) =
            (Part::touched_by(&statement, sets), matches!(statement.form, Form::Change(..)));
        let mut damaged = Vec::new();
        for index in 0..sets.len() {
            let values = sets.get(index);
            let large_body = large_body(statement.table, values);
            let mut run = || {
                for (number, position) in (1..).zip(&positions) {
                    match large_body.filter(|_| *position == values.len() - 1) {
                        // `zeroblob` takes no memory only because it is the row's last column.
                        Some(body) => prepared.raw_bind_parameter(number, ZeroBlob(body.len() as u64))?,
                        None => prepared.raw_bind_parameter(number, &values[*position])?,
                    }
                }
                let mut rows = prepared.raw_query();
                while let Some(row) = rows.next()? {
                    visit(index, &Row::new(row, &description.columns))?;
                }
                if let Some(body) = large_body {
                    self.open_body(self.connection.last_insert_rowid(), false)?.write_all_at(body, 0)?;
                }
                Ok(true)
            };
            match part_of(values) {
                None => drop(run()?),
                Some(part) if is_change => self.write_part(part, run)?,
                Some(part) => damaged.extend((!self.read_part(part, run)?).then_some(index)),
            }
        }
        Ok(damaged)
    }

    fn describe(&self, statement: &Statement) -> Result<Rc<Description>> {
        if let Some(known) = DESCRIPTIONS.with_borrow(|all| all.get(statement).cloned()) {
            return Ok(known);
        }
        let text = statement.text();
        let prepared = self.connection.prepare_cached(&text)?;
        let names = (1..=prepared.parameter_count()).filter_map(|number| prepared.parameter_name(number));
        let description = Rc::new(Description {
            parameters: names.map(|name| name.trim_start_matches(':').into()).collect(),
            columns: prepared.column_names().map(Into::into).collect(),
            text,
        });
        DESCRIPTIONS.with_borrow_mut(|all| all.insert(statement.clone(), description.clone()));
        Ok(description)
    }

    pub(super) fn open_body(&self, payload: i64, is_read_only: bool) -> Result<Blob<'_>> {
        Ok(self.connection.blob_open(MAIN_DB, "payload", "body", payload, is_read_only)?)
    }
}

/// The body of a new request, if it is too large to be bound.
fn large_body<'v>(table: Table, values: &'v [Value<'_>]) -> Option<&'v [u8]> {
    match values.last() {
        Some(Value::Bytes(body)) if table == Table::Payload && body.len() > LARGEST_COPIED_BODY => Some(body),
        _ => None,
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
            Self::List(_) => {
                return Err(rusqlite::Error::ToSqlConversionFailure("SQLite takes no list".into()));
            }
        }))
    }
}

impl Columns for rusqlite::Row<'_> {
    fn at(&self, index: usize) -> Result<Stored<'_>> {
        match self.get_ref(index)? {
            ValueRef::Null => Ok(Stored::Null),
            ValueRef::Integer(number) => Ok(Stored::Integer(number)),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Ok(Stored::Bytes(bytes)),
            ValueRef::Real(_) => Err(StoreError::Damaged),
        }
    }

    /// Tables are STRICT, so such a value was not written as it is now.
    fn unreadable(&self, _: &str) -> StoreError {
        StoreError::Damaged
    }
}
