//! Notes that the database takes no requests. It is kept in memory, since that is just when nothing can be stored.

use std::time::{Duration, Instant};

use hookshelf_base::Time;
use hookshelf_core::model::{Alert, AlertKind};
use hookshelf_process::clock;
use parking_lot::{Mutex, MutexGuard};

use crate::error::ApiError;
use crate::spool::SpoolStatus;

/// It is not over until nothing has failed for this long.
const CALM: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct StoreTrouble(Mutex<Option<Trouble>>);

struct Trouble {
    since: Time,
    failed_at: Instant,
    cause: String,
    /// How many senders got 503.
    refused: i64,
}

impl Trouble {
    fn alert(&self, count: i64, text: String) -> Alert {
        Alert {
            kind: AlertKind::CannotStore,
            endpoint_id: None,
            destination_id: None,
            since: self.since,
            count,
            text,
        }
    }
}

impl StoreTrouble {
    fn locked(&self) -> MutexGuard<'_, Option<Trouble>> {
        self.0.lock()
    }

    /// `senders` is how many got this error.
    pub(crate) fn note(&self, error: &ApiError, senders: i64) {
        if error.is_from_database() {
            let mut trouble = self.locked();
            let (since, refused) = trouble.as_ref().map_or((clock::now(), 0), |it| (it.since, it.refused));
            *trouble = Some(Trouble {
                since,
                failed_at: Instant::now(),
                cause: error.cause().into(),
                refused: refused + senders,
            });
        }
    }

    pub(crate) fn alert(&self, spool: Option<SpoolStatus>) -> Option<Alert> {
        let trouble = self.locked();
        let Trouble { cause, refused, .. } = trouble.as_ref()?;
        let spooled = spool.map_or(0, |spool| spool.usage.requests);
        let effect = match spool {
            None => "senders get 503, and some never send again".into(),
            Some(spool) if spool.is_full => {
                format!("senders get 503: the spool holds {spooled}, and has no more room")
            }
            Some(_) => {
                format!("the spool is in use, and holds {spooled}. They are stored once the database is back")
            }
        };
        let text = format!("Webhooks cannot be stored, so {effect}. {cause}");
        trouble.as_ref().map(|it| it.alert(refused + spooled as i64, text))
    }

    /// Call it once a write has worked. Gives the all clear, if it is over.
    pub(crate) fn end(&self) -> Option<Alert> {
        let trouble = self.locked().take_if(|it| it.failed_at.elapsed() >= CALM)?;
        let Trouble { since, refused, .. } = trouble;
        Some(trouble.alert(
            0,
            format!("Webhooks are being stored again. Requests that got 503 since {since}: {refused}."),
        ))
    }
}
