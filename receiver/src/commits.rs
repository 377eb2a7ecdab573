//! Tells waiting tasks that something was committed, by this process or another.

use std::sync::Arc;
use std::time::Duration;

use hookshelf_shared::store::{StoreError, Watcher};
use tokio::sync::{Notify, watch};

const GLANCE_WHILE_WATCHED: Duration = Duration::from_millis(25);
/// With no one waiting, looking serves only to notice a newer release's migration.
const GLANCE_OTHERWISE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Commits(Arc<Shared>);

#[derive(Default)]
struct Shared {
    committed: watch::Sender<()>,
    subscribed: Notify,
}

impl Commits {
    pub fn announce(&self) {
        self.0.committed.send_replace(());
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        let receiver = self.0.committed.subscribe();
        self.0.subscribed.notify_one();
        receiver
    }

    /// Announces other processes' commits. Returns only if the database has become too new to use.
    pub async fn watch(&self, mut watcher: Watcher) -> StoreError {
        loop {
            match watcher.changed() {
                Ok(true) => self.announce(),
                Err(error @ StoreError::Newer { .. }) => return error,
                Ok(false) | Err(_) => {}
            }
            let is_watched = self.0.committed.receiver_count() > 0;
            let pause = if is_watched { GLANCE_WHILE_WATCHED } else { GLANCE_OTHERWISE };
            let _ = tokio::time::timeout(pause, self.0.subscribed.notified()).await;
        }
    }
}
