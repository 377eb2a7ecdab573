//! What is measured: this build, and any other that it is to be compared with.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::harness::Scratch;

static SUBJECTS: OnceLock<Vec<Subject>> = OnceLock::new();

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    ThisBuild,
    OtherBuild(PathBuf),
}

pub fn compare_with(others: impl IntoIterator<Item = Subject>) {
    SUBJECTS.set([Subject::ThisBuild].into_iter().chain(others).collect()).unwrap();
}

/// This build comes first.
pub fn all() -> &'static [Subject] {
    SUBJECTS.get().unwrap()
}

impl Subject {
    pub fn label(&self) -> &'static str {
        match self {
            Self::ThisBuild => "this build",
            Self::OtherBuild(_) => "the other build",
        }
    }

    pub fn scratch(&self) -> Scratch {
        let mut scratch = Scratch::new(&[]);
        if let Self::OtherBuild(program) = self {
            scratch.program = program.clone();
        }
        scratch
    }
}
