//! Holds a script to its time, from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use hookshelf_send::transform::protocol::{OUT_OF_TIME, TIME_LIMIT};
use parking_lot::{Mutex, MutexGuard};
use rustix::process::{getpid, setpriority_process};
use rustix::time::{ClockId, clock_gettime};

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// A script that takes longer than this gives way to the machine's other work.
const SLOW: Duration = Duration::from_millis(50);
const SLOW_PRIORITY: i32 = 10;
/// How long the engine gets to stop by itself, which also tells the line.
const GRACE: Duration = Duration::from_millis(100);

pub(super) struct Watchdog {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
pub(super) struct Shared {
    /// The processor time that had been used when the present script began.
    started_at: Mutex<Option<Duration>>,
    is_slow: AtomicBool,
    pub is_out_of_time: AtomicBool,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

impl Watchdog {
    pub(super) fn start() -> Self {
        let shared = Arc::new(Shared::default());
        let watched = shared.clone();
        Self { shared, thread: thread::spawn(move || watched.keep_watch()).thread().clone() }
    }

    pub(super) fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// It also says whether the work was slow. The priority cannot be raised again, so the worker is then spent.
    pub(super) fn watch<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        *self.shared.started_at() = Some(processor_time());
        self.thread.unpark();
        let result = work();
        *self.shared.started_at() = None;
        (result, self.shared.is_slow.load(Ordering::Relaxed))
    }
}

impl Shared {
    fn started_at(&self) -> MutexGuard<'_, Option<Duration>> {
        self.started_at.lock()
    }

    fn keep_watch(&self) {
        loop {
            thread::sleep(BETWEEN_LOOKS);
            let started_at = self.started_at();
            let Some(used) = started_at.map(|start| processor_time().saturating_sub(start)) else {
                drop(started_at);
                thread::park();
                continue;
            };
            if used > SLOW && !self.is_slow.swap(true, Ordering::Relaxed) {
                let _ = setpriority_process(Some(getpid()), SLOW_PRIORITY);
            }
            self.is_out_of_time.store(used > TIME_LIMIT, Ordering::Relaxed);
            if used > TIME_LIMIT + GRACE {
                std::process::exit(OUT_OF_TIME);
            }
        }
    }
}
