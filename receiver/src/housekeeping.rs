//! Runs the store's chores between arrivals. What is left to do is in the database, so a restart
//! loses none of it.

use std::time::Duration;

use actix_web::web::Data;
use hookshelf_shared::model::Time;
use tokio::time::timeout;

use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_millis(500);

pub async fn run(state: Data<State>) {
    while !state.stop.is_requested() {
        // After a failure the next round tries again.
        if !round(&state).await.unwrap_or(false) {
            let _ = timeout(ROUND, state.chores.notified()).await;
        }
    }
}

/// False if there was nothing to do.
async fn round(state: &Data<State>) -> Result<bool, ApiError> {
    let shared = state.clone();
    let mut has_worked = false;
    for chore in state.db.read(move |reader| Ok(reader.chores(&shared.settings, Time::now())?)).await? {
        // One that fails must not starve the rest.
        has_worked |= state.db.write_around_damage(move |txn| Ok(txn.work_on(chore)?)).await.unwrap_or(false);
        state.between_batches().await?;
    }
    Ok(has_worked)
}
