//! The time by which the store goes: the database server's if there is one, so that all hosts agree.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Instant, SystemTime};

use hookshelf_base::Time;

/// What a database server's clock read at `ORIGIN`, in microseconds; zero if there is no such server.
/// Counting from a clock that never steps keeps this host's own wall clock out of it altogether.
static SERVER_TIME_AT_ORIGIN: AtomicI64 = AtomicI64::new(0);
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Time {
    match SERVER_TIME_AT_ORIGIN.load(Ordering::Relaxed) {
        0 => Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        origin => Time((origin + ORIGIN.elapsed().as_micros() as i64) / 1000),
    }
}

pub fn follow_server(server_time: Time) {
    SERVER_TIME_AT_ORIGIN
        .store(server_time.0 * 1000 - ORIGIN.elapsed().as_micros() as i64, Ordering::Relaxed);
}
