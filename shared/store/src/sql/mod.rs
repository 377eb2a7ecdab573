//! Runs SQL that is written once, for one row, on either database.
//!
//! Parameters (`:name`) and columns go by name. Given many sets of values, SQLite runs a statement for each, and
//! PostgreSQL makes one statement of them all.

mod row;
mod statement;
mod value;

pub(crate) use row::{Columns, FromStored, Row, Stored};
pub(crate) use statement::{Change, Clauses, Dialects, Form, Statement, Table};
pub(crate) use value::{Named, Value, ValueSets, by_id, values};

use super::backend::Rows;
use super::{DatabaseKind, Result};

/// Gets each row, with the index of the set of values that found it.
pub(crate) type Visit<'v> = &'v mut dyn FnMut(usize, &Row<'_>) -> Result<()>;

impl dyn Rows + '_ {
    fn text(&self, sql: impl Into<Dialects>) -> &'static str {
        match self.kind() {
            DatabaseKind::Sqlite => sql.into().sqlite,
            DatabaseKind::Postgresql => sql.into().postgres,
        }
    }

    fn collect<T>(
        &self,
        table: Table,
        form: Form,
        sets: &ValueSets<'_>,
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        if !sets.is_empty() {
            self.run(Statement { table, form }, sets, &mut |_, row| read(row).map(|found| all.push(found)))?;
        }
        Ok(all)
    }

    pub(crate) fn all<'v, T>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        values: impl IntoIterator<Item = Named<'v>>,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.collect(table, Form::Read(self.text(sql)), &ValueSets::one(values), read)
    }

    /// For a query with one column.
    pub(crate) fn column<'v, T: for<'r> FromStored<'r>>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        values: impl IntoIterator<Item = Named<'v>>,
    ) -> Result<Vec<T>> {
        self.all(table, sql, values, Row::only)
    }

    /// For a query with one column and one row. `None` if there is no row or it is NULL.
    pub(crate) fn value<'v, T: for<'r> FromStored<'r>>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        values: impl IntoIterator<Item = Named<'v>>,
    ) -> Result<Option<T>> {
        Ok(self.column::<Option<T>>(table, sql, values)?.pop().flatten())
    }

    /// Runs a query for each set of values. Gives the indexes of the sets whose rows are damaged.
    pub(crate) fn visit_each(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        sets: &ValueSets<'_>,
        visit: Visit<'_>,
    ) -> Result<Vec<usize>> {
        let form = Form::ReadEach(self.text(sql));
        if sets.is_empty() { Ok(Vec::new()) } else { self.run(Statement { table, form }, sets, visit) }
    }

    /// For each set of values, its rows.
    pub(crate) fn each<'v, T, const N: usize>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        sets: impl IntoIterator<Item = [Named<'v>; N]>,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let sets = ValueSets::from_iter(sets);
        let mut all: Vec<Vec<T>> = (0..sets.len()).map(|_| Vec::new()).collect();
        let damaged = self
            .visit_each(table, sql, &sets, &mut |index, row| read(row).map(|found| all[index].push(found)))?;
        damaged.into_iter().for_each(|index| all[index].clear());
        Ok(all)
    }

    /// The same where a set finds one row at most.
    pub(crate) fn one_each<'v, T, const N: usize>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        sets: impl IntoIterator<Item = [Named<'v>; N]>,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let sets = ValueSets::from_iter(sets);
        let mut all: Vec<Option<T>> = (0..sets.len()).map(|_| None).collect();
        self.visit_each(table, sql, &sets, &mut |index, row| {
            read(row).map(|found| all[index] = Some(found))
        })?;
        Ok(all)
    }

    /// The same, leaving out the sets that find none.
    pub(crate) fn found<'v, T, const N: usize>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        sets: impl IntoIterator<Item = [Named<'v>; N]>,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.one_each(table, sql, sets, read)?.into_iter().flatten().collect())
    }

    /// On PostgreSQL it does not wait, so an error shows at the next read or at the commit. So does `change`.
    pub(crate) fn execute<'v>(
        &self,
        table: Table,
        sql: impl Into<Dialects>,
        values: impl IntoIterator<Item = Named<'v>>,
    ) -> Result<()> {
        self.collect(table, Form::Write(self.text(sql)), &ValueSets::one(values), |_| Ok(())).map(drop)
    }

    /// The one column of a statement that locks or writes.
    pub(crate) fn returning<'v, T: for<'r> FromStored<'r>>(
        &self,
        table: Table,
        sql: &'static str,
        values: impl IntoIterator<Item = Named<'v>>,
    ) -> Result<Vec<T>> {
        self.collect(table, Form::Returning(sql), &ValueSets::one(values), Row::only)
    }

    /// Each of `rows` has its values under the names of their columns.
    pub(crate) fn change<'v, const N: usize>(
        &self,
        table: Table,
        change: Change,
        rows: impl IntoIterator<Item = [Named<'v>; N]>,
    ) -> Result<()> {
        let rows = ValueSets::from_iter(rows);
        self.collect(table, Form::Change(change, rows.names().into()), &rows, |_| Ok(())).map(drop)
    }

    /// Inserts those rows that clash with none, and reads these `columns` of them.
    pub(crate) fn insert_new<'v, T, const N: usize>(
        &self,
        table: Table,
        columns: &'static str,
        rows: impl IntoIterator<Item = [Named<'v>; N]>,
        read: impl Fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = ValueSets::from_iter(rows);
        self.collect(
            table,
            Form::Change(Change::InsertNew { returning: columns }, rows.names().into()),
            &rows,
            read,
        )
    }
}
