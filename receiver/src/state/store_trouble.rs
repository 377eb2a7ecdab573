//! Notes that senders get 503 because of the database. It is kept in memory, since that is just when nothing can be
//! stored.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hookshelf_core::model::{Alert, AlertKind};
use hookshelf_process::clock;

use crate::error::ApiError;

/// It is not over until nothing has failed for this long.
const CALM: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct StoreTrouble(Mutex<Option<(Alert, Instant)>>);

impl StoreTrouble {
    fn locked(&self) -> MutexGuard<'_, Option<(Alert, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `senders` is how many got this error.
    pub(crate) fn note(&self, error: &ApiError, senders: i64) {
        if error.is_from_database() {
            let mut trouble = self.locked();
            let (since, count) =
                trouble.as_ref().map_or((clock::now(), 0), |(alert, _)| (alert.since, alert.count));
            let text = format!(
                "Webhooks cannot be stored, so senders get 503, and some never send again. {}",
                error.cause()
            );
            let alert = Alert {
                kind: AlertKind::CannotStore,
                endpoint_id: None,
                destination_id: None,
                since,
                count: count + senders,
                text,
            };
            *trouble = Some((alert, Instant::now()));
        }
    }

    pub(crate) fn alert(&self) -> Option<Alert> {
        self.locked().as_ref().map(|(alert, _)| alert.clone())
    }

    /// Call it once a write has worked. Gives the all clear, if it is over.
    pub(crate) fn end(&self) -> Option<Alert> {
        let (alert, _) = self.locked().take_if(|(_, failed_at)| failed_at.elapsed() >= CALM)?;
        let text = format!(
            "Webhooks are being stored again. Requests that got 503 since {}: {}.",
            alert.since, alert.count
        );
        Some(Alert { text, count: 0, ..alert })
    }
}
