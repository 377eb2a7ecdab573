//! Tells a process when something was committed, by it or by another.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::backend::CommitWatcher;
use super::{Database, Result};

/// Where the system does not tell of writes. Where it does, it tells no more often than this.
const POLL: Duration = Duration::from_millis(12);
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
/// A write that the system kept quiet about is noticed within this.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// With no one waiting, looking serves only to notice that the database can no longer be used.
const UNWANTED_PAUSE: Duration = Duration::from_secs(1);

/// Notices what other connections write. [`Wakeups`] does the looking for you.
pub struct Watcher(Box<dyn CommitWatcher>);

impl Watcher {
    pub fn open(database: &Database) -> Result<Self> {
        Ok(Self(database.backend.watcher()?))
    }

    /// Whether anything was committed since the last call. Fails if that was a newer release's migration.
    pub fn changed(&mut self) -> Result<bool> {
        self.0.changed()
    }

    /// Calls `ring` from a thread of its own when someone writes, until that gives false. The commit
    /// shows a little later, once it is synced, and writes within `rest` of a call bring none.
    pub(crate) fn ring_on_writes(
        &self,
        rest: Duration,
        ring: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<()> {
        self.0.ring_on_writes(rest, Box::new(ring))
    }
}

/// A thread that watches for commits until this is dropped.
pub struct Wakeups {
    signals: Sender<Signal>,
    thread: Option<JoinHandle<()>>,
}

enum Signal {
    Written,
    Wanted,
    Stop,
}

impl Wakeups {
    /// Calls `wake` after commits, at least `rest` apart, and with the error when looking fails. While
    /// `is_wanted` gives false it looks only once a second.
    pub fn start(
        database: &Database,
        rest: Duration,
        is_wanted: impl Fn() -> bool + Send + 'static,
        wake: impl Fn(Result<()>) + Send + 'static,
    ) -> Result<Self> {
        let watcher = Watcher::open(database)?;
        let (signals, received) = channel();
        let rings = signals.clone();
        let is_told = watcher
            .ring_on_writes(POLL, move || rings.send(Signal::Written).is_ok())
            .inspect_err(|error| log::debug!("polling, as the database cannot be watched: {error}"))
            .is_ok();
        let watch = Watch { watcher, rest, written_at: is_told.then(Instant::now) };
        let thread = thread::Builder::new().name("wakeups".into());
        Ok(Self { signals, thread: Some(thread.spawn(move || watch.run(&received, is_wanted, wake))?) })
    }

    /// Says that `is_wanted` has become true.
    pub fn resume(&self) {
        let _ = self.signals.send(Signal::Wanted);
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        let _ = self.signals.send(Signal::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Watch {
    watcher: Watcher,
    rest: Duration,
    /// When the system last told of a write. `None` if it cannot tell.
    written_at: Option<Instant>,
}

impl Watch {
    fn run(mut self, signals: &Receiver<Signal>, is_wanted: impl Fn() -> bool, wake: impl Fn(Result<()>)) {
        loop {
            let wait = match is_wanted() && !self.watcher.0.rings_only_after_commits() {
                true => pause(self.written_at.map(|at| at.elapsed())),
                false => UNWANTED_PAUSE,
            };
            // The rings that came during a rest count as one.
            for signal in signals.recv_timeout(wait).into_iter().chain(signals.try_iter()) {
                match signal {
                    Signal::Written => self.written_at = Some(Instant::now()),
                    Signal::Wanted => {}
                    Signal::Stop => return,
                }
            }
            let result = self.watcher.changed();
            if result != Ok(false) {
                let rest = if result.is_ok() { self.rest } else { LONGEST_PAUSE };
                wake(result.map(drop));
                thread::sleep(rest);
            }
        }
    }
}

/// How long to wait before polling again. A write becomes visible only once it is synced, so polls are frequent just
/// after a write and slow down as it ages.
fn pause(since_write: Option<Duration>) -> Duration {
    since_write.map_or(POLL, |since| (since / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_thin_out_after_a_write_and_never_stop() {
        let after = |ms| pause(Some(Duration::from_millis(ms))).as_micros();
        assert_eq!([0, 8, 60_000].map(after), [100, 2000, 100_000]);
        assert_eq!(pause(None), POLL);
    }
}
