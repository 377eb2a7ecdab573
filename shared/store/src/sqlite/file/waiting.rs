//! Waits for a lock that another connection holds.

use std::cell::Cell;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// SQLite's own handler soon sleeps 100 ms at a time, and so starves beside a busy writer.
pub(super) fn wait_for_lock<const PATIENCE_MS: u64>(tries: i32) -> bool {
    thread_local!(static SINCE: Cell<Instant> = Cell::new(Instant::now()));
    if tries == 0 {
        SINCE.set(Instant::now());
    }
    pause(SINCE.get(), Duration::from_millis(PATIENCE_MS))
}

/// Sleeps briefly, for longer as the wait grows. False once patience has run out.
pub(super) fn pause(since: Instant, patience: Duration) -> bool {
    let waited = since.elapsed();
    if waited < patience {
        sleep((waited / 32).clamp(Duration::from_micros(30), Duration::from_millis(5)));
    }
    waited < patience
}
