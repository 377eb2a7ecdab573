//! Turns a statement that is written for one row into PostgreSQL's statement for a set of rows.
//!
//! The set goes as one array for each parameter. Its rows are looked up by a `LATERAL` subquery, whose `OFFSET 0` keeps
//! the planner from turning that into a join, which it could then start from the wrong side. An update or a deletion
//! finds its rows the same way, and then goes by their `ctid`.

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::values::Encoded;
use crate::Result;
use crate::sql::{Clauses, Form, Statement, Value, ValueSets};

/// The column that says which set of values found a row, counted from 1.
pub(crate) const SET_NUMBER: &str = "set_number";

pub(crate) struct Prepared {
    pub statement: tokio_postgres::Statement,
    pub columns: Vec<String>,
    parameters: Vec<String>,
    takes_arrays: bool,
}

impl Prepared {
    pub(crate) async fn new(client: &Client, statement: &Statement) -> Result<Self> {
        let mut parameters = Vec::new();
        let mut prepared = client
            .prepare(&replace_parameters(&statement.text(), &mut parameters, |number| format!("${number}")))
            .await?;
        // The server has now worked out the parameters' types.
        let for_set = text_for_set(statement, &mut parameters, prepared.params());
        if let Some(text) = &for_set {
            prepared = client.prepare(text).await?;
        }
        let columns = prepared.columns().iter().map(|column| column.name().into()).collect();
        Ok(Self { statement: prepared, columns, parameters, takes_arrays: for_set.is_some() })
    }

    pub(crate) fn encode(&self, sets: &ValueSets<'_>) -> Result<Vec<Encoded>> {
        let encode = |(position, kind): (usize, &Type)| {
            let column: Vec<&Value<'_>> = (0..sets.len()).map(|index| &sets.get(index)[position]).collect();
            if self.takes_arrays { Encoded::new(&column, kind) } else { Encoded::new(column[0], kind) }
        };
        sets.positions(&self.parameters)?.into_iter().zip(self.statement.params()).map(encode).collect()
    }
}

/// `None` for a statement that takes one set of values.
fn text_for_set(
    Statement { table, form }: &Statement,
    parameters: &mut Vec<String>,
    types: &[Type],
) -> Option<String> {
    let array = |number: usize| format!("${number}::{}[]", types[number - 1].name());
    let list = |item: &dyn Fn(usize) -> String| (1..=types.len()).map(item).collect::<Vec<_>>().join(", ");
    let wanted = format!(
        "unnest({}) WITH ORDINALITY wanted ({}, {SET_NUMBER})",
        list(&array),
        list(&|number| format!("v{number}"))
    );
    let by_ctid = |condition: &str| {
        format!(
            "{wanted}, LATERAL (SELECT ctid FROM {table} WHERE {condition} OFFSET 0) found WHERE {table}.ctid = found.ctid"
        )
    };
    let text = match form {
        Form::Read(_) | Form::Write(_) | Form::Returning(_) => return None,
        Form::ReadEach(sql) => {
            format!("SELECT {SET_NUMBER}, found.* FROM {wanted}, LATERAL ({sql} OFFSET 0) found")
        }
        Form::Change(change, columns) => match change.clauses(*table, columns) {
            // In the select list, `unnest` does not copy large bodies to a temporary file first.
            Clauses::Insert { columns, ending, .. } => {
                format!(
                    "INSERT INTO {table} ({columns}) SELECT {} {ending}",
                    list(&|number| format!("unnest({})", array(number)))
                )
            }
            Clauses::Update { assignments, condition } => {
                format!("UPDATE {table} SET {assignments} FROM {}", by_ctid(&condition))
            }
            Clauses::Delete { condition } => format!("DELETE FROM {table} USING {}", by_ctid(&condition)),
        },
    };
    Some(replace_parameters(&text, parameters, |number| format!("wanted.v{number}")))
}

/// Replaces each `:name` by what `replacement` gives for its number in `parameters`, to which new names are added.
fn replace_parameters(
    sql: &str,
    parameters: &mut Vec<String>,
    replacement: impl Fn(usize) -> String,
) -> String {
    let mut replace = |between_casts: &str| {
        let mut pieces = between_casts.split(':');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece
                .split_at(piece.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(piece.len()));
            let index = parameters.iter().position(|known| known == name).unwrap_or_else(|| {
                parameters.push(name.into());
                parameters.len() - 1
            });
            text += &(replacement(index + 1) + rest);
        }
        text
    };
    sql.split("::").map(&mut replace).collect::<Vec<_>>().join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_number_and_a_cast_is_no_name() {
        let mut parameters = Vec::new();
        let text = replace_parameters("f(:ids::bigint[], :at_most, 1::text, :ids)", &mut parameters, |it| {
            format!("${it}")
        });
        assert_eq!(
            (text.as_str(), parameters),
            ("f($1::bigint[], $2, 1::text, $1)", ["ids", "at_most"].map(String::from).into())
        );
    }
}
