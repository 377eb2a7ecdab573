//! Tells waiting tasks that something was committed, by this process or another.

use std::time::Duration;

use hookshelf_store::{Database, StoreError, Wakeups};
use parking_lot::Mutex;
use tokio::sync::watch;

/// However busy the database is, those who wait are woken no more often than this.
const BETWEEN_WAKEUPS: Duration = Duration::from_millis(10);

pub(crate) struct Commits {
    committed: watch::Sender<()>,
    /// Set once the database has become too new to use.
    fatal: watch::Sender<Option<StoreError>>,
    wakeups: Mutex<Option<Wakeups>>,
}

impl Commits {
    pub(crate) fn watch(database: &Database) -> Result<Self, StoreError> {
        let (committed, fatal) = (watch::Sender::new(()), watch::Sender::new(None));
        let (awaited, announce, fail) = (committed.clone(), committed.clone(), fatal.clone());
        let last_error = Mutex::new(None);
        let wake = move |result: Result<(), StoreError>| {
            let previous = std::mem::replace(&mut *last_error.lock(), result.clone().err());
            match result {
                Ok(()) => {
                    if let Some(StoreError::Unreachable(_)) = previous {
                        log::info!("the database can be reached again");
                    }
                    announce.send_replace(());
                }
                Err(error @ StoreError::Newer { .. }) => drop(fail.send_replace(Some(error))),
                Err(error @ (StoreError::Replaced | StoreError::Unreachable(_)))
                    if previous.as_ref() != Some(&error) =>
                {
                    log::error!("cannot store deliveries: {error}");
                }
                Err(_) => {}
            }
        };
        let wakeups = Wakeups::start(database, BETWEEN_WAKEUPS, move || awaited.receiver_count() > 0, wake)?;
        Ok(Self { committed, fatal, wakeups: Mutex::new(Some(wakeups)) })
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        let receiver = self.committed.subscribe();
        self.wakeups.lock().iter().for_each(Wakeups::resume);
        receiver
    }

    /// Returns only if the database has become too new to use.
    pub(crate) async fn fatal_error(&self) -> StoreError {
        let mut fatal = self.fatal.subscribe();
        let error = fatal.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        error.unwrap_or(StoreError::Closed)
    }

    pub(crate) fn close(&self) {
        self.wakeups.lock().take();
    }
}
