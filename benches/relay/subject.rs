//! What is measured: this build, and any other that it is to be compared with.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::delay;
use crate::harness::Scratch;

static SUBJECTS: OnceLock<Vec<Subject>> = OnceLock::new();

static DATABASE_OF_BUILDS: OnceLock<Subject> = OnceLock::new();

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    ThisBuild,
    OtherBuild(PathBuf),
    /// This build on the server that `TEST_POSTGRES_URL` names.
    Postgres,
    /// The same, with a millisecond added to each round trip.
    DistantPostgres,
}

pub(crate) fn compare_with(others: impl IntoIterator<Item = Subject>) {
    SUBJECTS.set([Subject::ThisBuild].into_iter().chain(others).collect()).unwrap();
}

pub(crate) fn put_builds_on(database: Subject) {
    DATABASE_OF_BUILDS.set(database).unwrap();
}

/// This build comes first.
pub(crate) fn all() -> &'static [Subject] {
    SUBJECTS.get().unwrap()
}

impl Subject {
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::ThisBuild => "this build",
            Self::OtherBuild(_) => "the other build",
            Self::Postgres => "PostgreSQL",
            Self::DistantPostgres => "PostgreSQL 1 ms away",
        }
    }

    pub(crate) fn scratch(&self) -> Scratch {
        match self {
            Self::ThisBuild => {
                DATABASE_OF_BUILDS.get().map_or_else(|| Scratch::on_sqlite(&[]), Self::scratch)
            }
            Self::OtherBuild(program) => {
                let mut scratch = Self::ThisBuild.scratch();
                scratch.program = program.clone();
                scratch
            }
            Self::Postgres => Scratch::on_postgres(&[]),
            Self::DistantPostgres => {
                let mut scratch = Scratch::on_postgres(&[]);
                scratch.set("DATABASE_URL", &delay::url_through_relay(&scratch.schema.as_ref().unwrap().url));
                scratch
            }
        }
    }
}
