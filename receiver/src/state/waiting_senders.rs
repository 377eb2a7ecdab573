//! Senders that wait for their app's response. One task reads the database for all of them, so a thousand cost
//! little more than one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use actix_web::web::Data;
use hookshelf_core::model::{DeliveryId, DestinationId};
use hookshelf_process::clock;
use hookshelf_store::{AwaitedResponse, Cursor, Reader, StoreError, Wakeups};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::db::blocking;
use crate::error::ApiError;
use crate::state::State;

const BETWEEN_WAKEUPS: Duration = Duration::from_millis(1);
const AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct WaitingSenders(Arc<Shared>);

#[derive(Default)]
struct Shared {
    waits: Mutex<Waits>,
    /// A sender has come, or something was committed.
    news: Notify,
}

#[derive(Default)]
struct Waits {
    /// The repeats of an event wait for the same delivery.
    by_delivery: HashMap<DeliveryId, (DestinationId, watch::Sender<AwaitedResponse>)>,
    /// Those that have not been looked at yet.
    new: Vec<DeliveryId>,
}

/// Ends a wait however its request ends.
struct Wait<'s> {
    shared: &'s Shared,
    id: DeliveryId,
    news: watch::Receiver<AwaitedResponse>,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let mut waits = self.shared.waits();
        let is_last = |(_, sender): &(_, watch::Sender<_>)| {
            sender.receiver_count() == 1 && self.news.same_channel(&sender.subscribe())
        };
        if waits.by_delivery.get(&self.id).is_some_and(is_last) {
            waits.by_delivery.remove(&self.id);
        }
    }
}

impl WaitingSenders {
    /// Waits for the app's response to a delivery, or until it is clear that none will come.
    pub(crate) async fn response(&self, id: DeliveryId, from: DestinationId) -> Option<AwaitedResponse> {
        let mut wait = {
            let mut waits = self.0.waits();
            waits.new.push(id);
            let (_, sender) = waits
                .by_delivery
                .entry(id)
                .or_insert_with(|| (from, watch::Sender::new(AwaitedResponse::NotYet)));
            Wait { shared: &self.0, id, news: sender.subscribe() }
        };
        self.0.news.notify_one();
        wait.news.changed().await.ok()?;
        Some(wait.news.borrow().clone())
    }

    /// The task that reads responses for all waiting senders. It does no work until the first sender waits.
    pub(crate) async fn serve(state: Data<State>) {
        let (shared, mut wakeups, mut cursor) = (state.waiting_senders.0.clone(), None, None);
        loop {
            shared.news.notified().await;
            if wakeups.is_none() {
                wakeups = shared.watch(&state).await.ok();
            }
            // Take the new waits before the read begins, so that its snapshot is sure to have their deliveries.
            let new = std::mem::take(&mut shared.waits().new);
            if !new.is_empty() {
                wakeups.iter().for_each(Wakeups::resume);
            }
            let for_reader = shared.clone();
            // After a failure it starts without a cursor, and so looks at all of them.
            cursor = state.db.read(move |reader| Ok(for_reader.look(reader, new, cursor)?)).await.ok();
            if cursor.is_none() || wakeups.is_none() {
                sleep(AFTER_FAILURE).await;
                if shared.is_anyone_waiting() {
                    shared.news.notify_one();
                }
            }
        }
    }
}

impl Shared {
    fn waits(&self) -> MutexGuard<'_, Waits> {
        self.waits.lock()
    }

    fn is_anyone_waiting(&self) -> bool {
        !self.waits().by_delivery.is_empty()
    }

    /// Starts a separate watch for commits. The receiver's shared one is throttled too much for a sender that is
    /// waiting.
    async fn watch(self: &Arc<Self>, state: &State) -> Result<Wakeups, ApiError> {
        let (database, asked, told) = (state.database.clone(), self.clone(), self.clone());
        let wake = move |_| {
            if told.is_anyone_waiting() {
                told.news.notify_one();
            }
        };
        Ok(blocking(move || {
            Wakeups::start(&database, BETWEEN_WAKEUPS, move || asked.is_anyone_waiting(), wake)
        })
        .await??)
    }

    /// Looks at the new waits, and at those whose delivery has changed after the cursor.
    fn look(
        &self,
        reader: Reader<'_>,
        new: Vec<DeliveryId>,
        cursor: Option<Cursor>,
    ) -> Result<Cursor, StoreError> {
        let changed = cursor.map(|cursor| reader.changed_deliveries(cursor)).transpose()?.flatten();
        let cursor = reader.cursor()?;
        let wanted: Vec<(DeliveryId, DestinationId)> = {
            let waits = self.waits();
            let mut ids: HashSet<DeliveryId> =
                changed.unwrap_or_else(|| waits.by_delivery.keys().copied().collect()).into_iter().collect();
            // A wait that was added during this read may be for a delivery newer than the snapshot. Leave it for the
            // next read.
            waits.new.iter().for_each(|id| _ = ids.remove(id));
            ids.extend(new);
            ids.into_iter().filter_map(|id| Some((id, waits.by_delivery.get(&id)?.0))).collect()
        };
        for ((id, _), awaited) in wanted.iter().zip(reader.awaited(&wanted, clock::now())?) {
            if !matches!(awaited, AwaitedResponse::NotYet)
                && let Some((_, sender)) = self.waits().by_delivery.remove(id)
            {
                sender.send_replace(awaited);
            }
        }
        Ok(cursor)
    }
}
