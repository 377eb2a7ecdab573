//! Applies `HOOKSHELF_ENCRYPTION_KEY` to the database when a role starts, and wipes any old data left in free space.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hookshelf_process::Stop;
use hookshelf_store::{Database, StoreError};

/// Wiping a large file goes on in the background after this, so that senders are not kept out.
const PATIENCE_FOR_WIPE: Duration = Duration::from_secs(3);
const BEFORE_RETRY: Duration = Duration::from_secs(1);

/// Fails if the keys do not match the database. If the database is unreachable or busy, the check goes on in the
/// background, and a mismatch found later ends the process.
pub(crate) fn start(database: &Database, stop: &Stop) -> Result<(), StoreError> {
    let (database, stop) = (database.clone(), stop.clone());
    match database.adopt_key() {
        Ok(false) => {}
        Ok(true) => {
            let (running, ended) = mpsc::channel::<()>();
            thread::spawn(move || {
                wipe(&database, &stop);
                drop(running);
            });
            let _ = ended.recv_timeout(PATIENCE_FOR_WIPE);
        }
        Err(StoreError::Unreachable(_) | StoreError::Busy) => {
            thread::spawn(move || keep_trying(&database, &stop));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

fn keep_trying(database: &Database, stop: &Stop) {
    while !stop.is_requested() {
        thread::sleep(BEFORE_RETRY);
        match database.adopt_key() {
            Ok(true) => return wipe(database, stop),
            Ok(false) => return,
            Err(error @ (StoreError::MissingKey | StoreError::WrongKey)) => {
                crate::logging::fatal(&error.into());
                std::process::exit(1);
            }
            Err(_) => {}
        }
    }
}

fn wipe(database: &Database, stop: &Stop) {
    match database.wipe_free_space(|| !stop.is_requested()) {
        Ok(()) => log::info!("finished clearing away what was encrypted or erased"),
        Err(error) => {
            log::warn!("the file may still hold what was encrypted or erased, until the next start: {error}")
        }
    }
}
