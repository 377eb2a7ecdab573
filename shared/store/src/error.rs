//! Why the store could not do something.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the database is locked: another process has held it too long, and may be frozen")]
    Busy,
    /// Someone's long read keeps old bytes in SQLite's log. The text says whose.
    #[error("a long read by {0} keeps the old bytes in SQLite's log")]
    Held(String),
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
    #[error(
        "the database's file or its log was removed or replaced while in use. Stop every hookshelf process, put \
         the file that you want in its place, and start them again"
    )]
    Replaced,
    #[error("a part of the database's file is damaged; see \"A damaged database\" in the operations manual")]
    Damaged,
    /// A server that is down, cut off, or not the primary. A commit that ends so may or may not have happened.
    #[error("the database cannot be reached: {0}")]
    Unreachable(String),
    /// The transaction was undone, and can be done again at once.
    #[error("the transaction collided with another")]
    Conflict,
    #[error("the database is not empty: it has, or has had, endpoints. Restore into a new one")]
    NotEmpty,
    #[error("the database's secrets are encrypted. Set HOOKSHELF_ENCRYPTION_KEY to their key")]
    MissingKey,
    #[error(
        "the database's secrets are encrypted with another key. Set HOOKSHELF_ENCRYPTION_KEY to that one or, to change \
         keys, give it as HOOKSHELF_PREVIOUS_ENCRYPTION_KEY"
    )]
    WrongKey,
    /// The settings that it needs cannot be read. The text says which, and what to do.
    #[error("{0}")]
    SetAside(String),
    #[error("{0}")]
    Other(String),
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}
