//! Why the store could not do something.

use rusqlite::ErrorCode;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the database is locked: another process has held it too long, and may be frozen")]
    Busy,
    #[error("the disk that holds the database is full")]
    Full,
    #[error(
        "the database is in format {found}, from a newer hookshelf; this one reads up to {known}. Upgrade it"
    )]
    Newer { found: usize, known: usize },
    #[error("the file is not a hookshelf database")]
    Foreign,
    #[error("the database is closed")]
    Closed,
    #[error("{0}")]
    Other(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Busy,
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}
