//! A folder, a database and settings to run commands with.

use std::any::Any;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Process, Schema, postgres_url};

pub(crate) struct Scratch {
    pub folder: TempDir,
    /// The benchmark puts another build here.
    pub program: PathBuf,
    /// `None` on SQLite.
    pub schema: Option<Schema>,
    settings: Vec<(String, String)>,
}

impl Scratch {
    /// On PostgreSQL if `TEST_POSTGRES_URL` is set. Names are given without `HOOKSHELF_`.
    pub(crate) fn new(settings: &[(&str, &str)]) -> Self {
        if postgres_url().is_some() { Self::on_postgres(settings) } else { Self::on_sqlite(settings) }
    }

    pub(crate) fn on_sqlite(settings: &[(&str, &str)]) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut scratch = Self {
            folder,
            program: env!("CARGO_BIN_EXE_hookshelf").into(),
            schema: None,
            settings: Vec::new(),
        };
        [("PORT", "0")].iter().chain(settings).for_each(|(name, value)| scratch.set(name, value));
        scratch
    }

    pub(crate) fn on_postgres(settings: &[(&str, &str)]) -> Self {
        let (mut scratch, schema) = (Self::on_sqlite(settings), Schema::new());
        scratch.set("DATABASE_URL", &schema.url);
        Self { schema: Some(schema), ..scratch }
    }

    /// Another folder, with the same settings and so the same server.
    pub(crate) fn another_host(&self) -> Self {
        Self { settings: self.settings.clone(), ..Self::on_sqlite(&[]) }
    }

    /// For processes started from now on.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.settings.push((format!("HOOKSHELF_{name}"), value.into()));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("data/hookshelf.sqlite")).unwrap()
    }

    pub(crate) fn number(&self, query: &str) -> i64 {
        match &self.schema {
            Some(schema) => schema.connect().query_one(query, &[]).unwrap().get(0),
            None => self.sqlite().query_row(query, [], |row| row.get(0)).unwrap(),
        }
    }

    /// The connection stays open for as long as the result lives.
    pub(crate) fn execute(&self, statements: &str) -> Box<dyn Any> {
        match self.schema.as_ref().map(Schema::connect) {
            Some(mut client) => client.batch_execute(statements).map(|()| Box::new(client)).unwrap(),
            None => {
                let connection = self.sqlite();
                connection.execute_batch(statements).map(|()| Box::new(connection)).unwrap()
            }
        }
    }

    pub(crate) fn hold_write_lock(&self) -> Box<dyn Any> {
        self.execute(if self.schema.is_some() {
            "BEGIN; LOCK counter, probe IN EXCLUSIVE MODE"
        } else {
            "BEGIN IMMEDIATE"
        })
    }

    /// PostgreSQL has no such check of its own.
    pub(crate) fn assert_file_is_sound(&self) {
        if self.schema.is_none() {
            assert_eq!(
                self.sqlite().query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(),
                "ok"
            );
        }
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).env_clear().envs(self.settings.clone()).env("TMPDIR", self.folder.path());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Process {
        Process::spawn(self.command(args))
    }
}
