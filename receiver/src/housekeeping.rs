//! Runs the store's chores between arrivals. What is left to do is in the database, so a restart
//! loses none of it.

use std::time::Duration;

use actix_web::web::Data;
use hookshelf_shared::model::Time;
use hookshelf_shared::store::{Chore, Retention};
use tokio::time::timeout;

use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_millis(500);

pub async fn run(state: Data<State>) {
    let mut retention = Retention::default();
    while !state.stop.is_requested() {
        // After a failure the next round tries again.
        if !round(&state, &mut retention).await.unwrap_or(false) {
            let _ = timeout(ROUND, state.chores.notified()).await;
        }
    }
}

/// False if there was nothing to do.
async fn round(state: &Data<State>, retention: &mut Retention) -> Result<bool, ApiError> {
    let (shared, mut lent) = (state.clone(), std::mem::take(retention));
    let read = state.db.read(move |reader| {
        let (settings, now) = (&shared.settings, Time::now());
        Ok((reader.chores(settings, now), lent.find_expired(reader, settings, now), lent))
    });
    let (chores, expired, returned) = read.await?;
    *retention = returned;
    let (mut chores, expired, mut has_worked) = (chores?, expired.unwrap_or_default(), false);
    chores.retain(|chore| !(retention.is_in_use() && matches!(chore, Chore::RemoveFinished { .. })));
    // One that fails must not starve the rest.
    for chore in chores {
        has_worked |= state.db.write_with_retries(move |txn| Ok(txn.work_on(chore)?)).await.unwrap_or(false);
        state.between_batches().await?;
    }
    for batch in expired {
        has_worked |= batch.is_empty()
            || state.db.write_with_retries(move |txn| Ok(txn.remove_expired(&batch)?)).await.is_ok();
        state.between_batches().await?;
    }
    Ok(has_worked)
}
