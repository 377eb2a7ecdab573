//! Runs the store's chores between arrivals. What is left to do is in the database, so a restart
//! loses none of it.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use actix_web::web::Data;
use hookshelf_process::clock;
use hookshelf_store::{Database, Retention};
use tokio::time::timeout;

use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_millis(500);

const RECLAIMED_AT_ONCE: usize = 10_000;
const BETWEEN_REPEATS: Duration = Duration::from_secs(10 * 60);

/// Logs each failure, and a lasting one now and then. The next round tries again.
#[derive(Default)]
struct Failures(HashMap<String, Instant>);

impl Failures {
    fn or_log<T: Default>(&mut self, result: Result<T, impl Into<ApiError>>) -> T {
        result.map_err(Into::into).unwrap_or_else(|error| {
            self.0.retain(|_, logged_at| logged_at.elapsed() < BETWEEN_REPEATS);
            self.0.entry(error.cause().into()).or_insert_with(|| {
                log::error!("housekeeping failed, and will be tried again: {}", error.cause());
                Instant::now()
            });
            T::default()
        })
    }
}

/// Has the database reclaim the room of what retention removes. It is a thread that no shutdown waits for.
fn start_reclaiming(database: Database) -> mpsc::Sender<usize> {
    let (sender, counts) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut removed, mut next_try, mut failures) = (0, RECLAIMED_AT_ONCE, Failures::default());
        while let Ok(count) = counts.recv() {
            removed += count + counts.try_iter().sum::<usize>();
            if removed >= next_try {
                removed = if failures.or_log(database.reclaim(removed)) { 0 } else { removed };
                next_try = removed + RECLAIMED_AT_ONCE;
            }
        }
    });
    sender
}

pub(crate) async fn run(state: Data<State>) {
    let (mut retention, mut failures) = (Retention::default(), Failures::default());
    let removed = start_reclaiming(state.database.clone());
    while !state.stop.is_requested() {
        let result = round(&state, &mut retention, &mut failures, &removed).await;
        if !state.stop.is_requested() && !failures.or_log(result) {
            let _ = timeout(ROUND, state.chores.notified()).await;
        }
    }
}

/// False if there was nothing to do.
async fn round(
    state: &Data<State>,
    retention: &mut Retention,
    failures: &mut Failures,
    removed: &mpsc::Sender<usize>,
) -> Result<bool, ApiError> {
    let (shared, mut lent) = (state.clone(), std::mem::take(retention));
    let read = state.db.read(move |reader| {
        let (settings, now) = (&shared.settings, clock::now());
        Ok((reader.chores(settings, now), lent.find_expired(reader, settings, now), lent))
    });
    let (chores, expired, returned) = read.await?;
    *retention = returned;
    let (chores, expired, mut has_worked) = (failures.or_log(chores), failures.or_log(expired), false);

    // One that fails must not starve the rest.
    for chore in chores {
        has_worked |= failures.or_log(state.db.write_with_retries(move |txn| Ok(txn.work_on(chore)?)).await);
        state.between_batches().await?;
    }
    for batch in expired {
        if batch.is_empty() {
            has_worked = true;
        } else if let Some(count) = failures
            .or_log(state.db.write_with_retries(move |txn| Ok(Some(txn.remove_expired(&batch)?))).await)
        {
            has_worked = true;
            let _ = removed.send(count);
        }
        state.between_batches().await?;
    }
    Ok(has_worked)
}
