//! The forwarder: claims leased forwards from the database, sends them and settles them.
//!
//! One thread talks to the database (`claimer`) and two to the destinations (`send_thread`), so a wait for
//! the write lock never delays an attempt, and no transaction is open during one.

mod attempt;
mod claimer;
mod messages;
mod presence;
mod send_thread;

use std::sync::{Arc, mpsc};
use std::thread;

use hookshelf_process::Stop;
use hookshelf_process::settings::Settings;
pub use hookshelf_send::http::{Client, Sender};
use hookshelf_send::trace::Tracer;
use hookshelf_send::transform::Workers;
use hookshelf_store::{Database, StoreError};
use tokio::sync::mpsc::unbounded_channel;

pub use crate::attempt::attempt;
use crate::claimer::{Claimer, SendQueues};
use crate::messages::ClaimerEvent;
use crate::send_thread::SendThread;

/// Forwards until `stop` is requested and the attempts in flight are settled. Calls `ready` once
/// nothing is left that could keep it from starting.
pub fn run(
    settings: &Settings,
    database: &Database,
    stop: &Stop,
    ready: impl FnOnce(),
) -> Result<(), StoreError> {
    let ((small, small_jobs), (large, large_jobs)) = (unbounded_channel(), unbounded_channel());
    let (news, for_claimer) = mpsc::channel();
    let claimer = Claimer::open(settings, database, SendQueues { small, large }, news.clone())?;
    let (news, workers) = (&news, &Arc::new(Workers::new(settings)));
    let tracer = &Tracer::from_environment(&settings.egress).map(Arc::new);
    let result = thread::scope(|scope| {
        let claiming = scope.spawn(move || claimer.run(&for_claimer, stop));
        scope.spawn(move || {
            actix_rt::System::new().block_on(SendThread::run(
                settings,
                database,
                workers.clone(),
                tracer.clone(),
                news.clone(),
                large_jobs,
            ))
        });
        actix_rt::System::new().block_on(async {
            let (stop, stop_news) = (stop.clone(), news.clone());
            actix_rt::spawn(async move {
                stop.requested().await;
                let _ = stop_news.send(ClaimerEvent::Stop);
            });
            ready();
            SendThread::run(settings, database, workers.clone(), tracer.clone(), news.clone(), small_jobs)
                .await;
        });
        claiming.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    tracer.iter().for_each(|tracer| tracer.close());
    result
}
