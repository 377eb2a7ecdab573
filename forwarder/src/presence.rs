//! When a forwarder tells the database that it is alive, and how much it has in flight.

use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_secs(4);
/// A changed count is reported no more often than this.
const SHORTEST_REST: Duration = Duration::from_millis(200);

pub(crate) struct Presence {
    pub id: String,
    reported: Option<(Instant, usize)>,
}

impl Presence {
    /// The id has a random part, because forwarders in containers all have the same process id.
    pub(crate) fn new() -> Self {
        Self { id: format!("{}-{:08x}", std::process::id(), rand::random::<u32>()), reported: None }
    }

    /// Zero if a report is due.
    pub(crate) fn until_report(&self, in_flight: usize) -> Duration {
        self.reported.map_or(Duration::ZERO, |(at, count)| {
            if count == in_flight { HEARTBEAT } else { SHORTEST_REST }.saturating_sub(at.elapsed())
        })
    }

    pub(crate) fn note_report(&mut self, in_flight: usize) {
        self.reported = Some((Instant::now(), in_flight));
    }
}
