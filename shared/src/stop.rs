//! The request to shut down, which any thread may make and any task may wait for.

use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<watch::Sender<bool>>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(&self) {
        // It cannot fail: `self` keeps the sender alive.
        let _ = self.0.subscribe().wait_for(|requested| *requested).await;
    }
}
