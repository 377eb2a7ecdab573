//! Finishes deletions in small transactions, between which arrivals are stored. What is left to do
//! is in the database, so a restart loses none of it.

use std::time::Duration;

use actix_web::web::Data;
use tokio::time::{sleep, timeout};

use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_secs(1);
const BETWEEN_BATCHES: Duration = Duration::from_millis(2);

pub async fn run(state: Data<State>) {
    while !state.stop.is_requested() {
        match batch(&state).await {
            Ok(true) => sleep(BETWEEN_BATCHES).await,
            // A failure is the writer's to report, and the next round tries again.
            Ok(false) | Err(_) => drop(timeout(ROUND, state.chores.notified()).await),
        }
    }
}

/// False if there was nothing to do.
async fn batch(state: &State) -> Result<bool, ApiError> {
    if !state.db.read(|reader| Ok(reader.has_leftovers()?)).await? {
        return Ok(false);
    }
    state.db.write(|txn| Ok(txn.fail_abandoned()? || txn.purge_deleted()?)).await
}
