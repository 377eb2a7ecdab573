//! What a database is asked to run.

/// The table that a statement is mainly about. With it, SQLite tells which rows a damaged page has cost, and PostgreSQL
/// first writes what it has put off for that table.
#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Table {
    Attachment,
    Attempt,
    Audit,
    CatchUp,
    Counter,
    Delivery,
    Destination,
    Endpoint,
    EventIndex,
    Failure,
    Forward,
    Forwarder,
    LastEvent,
    Miss,
    MissingEvent,
    Note,
    Notice,
    Payload,
    Place,
    Probe,
    Receiver,
    RememberedEvent,
    Response,
    Session,
    Spool,
    Stat,
    Tally,
    Token,
    Total,
    /// For a statement such as `BEGIN`.
    None,
}

impl Table {
    /// The columns that tell its rows apart.
    pub(crate) fn key(self) -> &'static [&'static str] {
        match self {
            Self::Attachment => &["delivery_id", "destination_id", "number", "kind"],
            Self::Attempt | Self::Response => &["delivery_id", "destination_id", "number"],
            Self::Forward | Self::Miss | Self::Place => &["delivery_id", "destination_id"],
            Self::Counter | Self::Note => &["name"],
            Self::EventIndex => &["key", "role", "delivery_id"],
            Self::Failure => &["key"],
            Self::CatchUp | Self::LastEvent => &["endpoint_id"],
            Self::MissingEvent | Self::RememberedEvent => &["endpoint_id", "hash"],
            Self::Session => &["hash"],
            Self::Stat => &["endpoint_id", "start", "width", "destination_id", "name"],
            Self::Tally => &["endpoint_id", "name"],
            Self::Total => &["name", "bucket"],
            _ => &["id"],
        }
    }
}

/// A statement whose text differs between the databases, as a rule only to choose an index. SQLite is told the index by
/// name. PostgreSQL can use an index only for the exact expression that it was built on, such as `id + 0`.
#[derive(Clone, Copy)]
pub(crate) struct Dialects {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

impl From<&'static str> for Dialects {
    fn from(sql: &'static str) -> Self {
        Self { sqlite: sql, postgres: sql }
    }
}

/// What to do with rows that are given by their columns.
///
/// An update or a deletion finds its rows by the columns of the table's key that it is given. On PostgreSQL it skips a
/// row that another transaction changes meanwhile, so it is only for rows that are under one of this one's locks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    Insert,
    InsertOrKeep,
    /// Like `InsertOrKeep`, and it gives these columns of the new rows.
    InsertNew {
        returning: &'static str,
    },
    InsertOrReplace,
    /// With the assignments for a row that exists. They know the new one as `excluded`.
    InsertOrUpdate(&'static str),
    Update,
    Delete,
    DeleteIf(&'static str),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Read(&'static str),
    /// For each set of values.
    ReadEach(&'static str),
    Write(&'static str),
    /// It locks or writes, and gives rows.
    Returning(&'static str),
    /// With the names of the columns.
    Change(Change, Vec<&'static str>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Statement {
    pub table: Table,
    pub form: Form,
}

/// The pieces of a change's SQL, which each database puts together in its own way.
pub(crate) enum Clauses {
    Insert { columns: String, values: String, ending: String },
    Update { assignments: String, condition: String },
    Delete { condition: String },
}

impl Change {
    pub(crate) fn clauses(self, table: Table, columns: &[&str]) -> Clauses {
        let (keys, others): (Vec<&str>, Vec<&str>) =
            columns.iter().partition(|name| table.key().contains(name));
        let pairs = |names: &[&str], prefix: &str, separator: &str| {
            names.iter().map(|name| format!("{name} = {prefix}{name}")).collect::<Vec<_>>().join(separator)
        };
        let insert = |ending: String| Clauses::Insert {
            columns: columns.join(", "),
            values: format!(":{}", columns.join(", :")),
            ending,
        };
        let or_update = |assignments: &str| {
            format!("ON CONFLICT ({}) DO UPDATE SET {assignments}", table.key().join(", "))
        };
        let condition = pairs(&keys, ":", " AND ");
        match self {
            Self::Insert => insert(String::new()),
            Self::InsertOrKeep => insert("ON CONFLICT DO NOTHING".into()),
            Self::InsertNew { returning } => insert(format!("ON CONFLICT DO NOTHING RETURNING {returning}")),
            Self::InsertOrReplace => insert(or_update(&pairs(&others, "excluded.", ", "))),
            Self::InsertOrUpdate(assignments) => insert(or_update(assignments)),
            Self::Update => Clauses::Update { assignments: pairs(&others, ":", ", "), condition },
            Self::Delete => Clauses::Delete { condition },
            Self::DeleteIf(more) => Clauses::Delete { condition: format!("{condition} AND {more}") },
        }
    }
}

impl Statement {
    /// Its SQL for one set of values.
    pub(crate) fn text(&self) -> String {
        let table = self.table;
        match &self.form {
            Form::Read(sql) | Form::ReadEach(sql) | Form::Write(sql) | Form::Returning(sql) => (*sql).into(),
            Form::Change(change, columns) => match change.clauses(table, columns) {
                Clauses::Insert { columns, values, ending } => {
                    format!("INSERT INTO {table} ({columns}) VALUES ({values}) {ending}")
                }
                Clauses::Update { assignments, condition } => {
                    format!("UPDATE {table} SET {assignments} WHERE {condition}")
                }
                Clauses::Delete { condition } => format!("DELETE FROM {table} WHERE {condition}"),
            },
        }
    }
}
