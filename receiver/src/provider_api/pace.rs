//! Keeps calls within a provider's rate limits. Endpoints that share a token share its limits.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_process::clock;
use hookshelf_send::http::Response;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

/// It bounds the memory that responses take.
const CALLS_AT_ONCE: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 60 * 60);

/// So many points in any window. It is somewhat less than the provider allows, since others may use the token too.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub points: usize,
    pub window: Duration,
    /// A read costs 1.
    pub points_of_write: usize,
    /// A server that has limits sends this header, and one that has them turned off does not.
    pub only_with: Option<&'static str>,
}

pub(crate) struct Paces {
    /// By a hash of the server and the token.
    by_token: Mutex<HashMap<u64, Arc<Pace>>>,
    pub(super) calls_at_once: Semaphore,
}

pub(super) struct Pace {
    allowance: Allowance,
    usage: Mutex<Usage>,
}

struct Usage {
    /// A time for each point in the window.
    spent: VecDeque<Instant>,
    /// From the provider's last word on it.
    not_before: Instant,
    has_limits: bool,
}

impl Allowance {
    /// For an API of which a few calls are all that is needed.
    pub(super) const UNKNOWN: Self =
        Self { points: 10, window: Duration::from_secs(1), points_of_write: 1, only_with: None };
}

impl Default for Paces {
    fn default() -> Self {
        Self { by_token: Mutex::default(), calls_at_once: Semaphore::new(CALLS_AT_ONCE) }
    }
}

impl Paces {
    pub(super) fn of(&self, token: impl Hash, allowance: Allowance) -> Arc<Pace> {
        let (mut all, now) = (self.by_token.lock(), Instant::now());
        all.retain(|_, pace| Arc::strong_count(pace) > 1 || pace.is_recent(now));
        let (key, usage) = (
            all.hasher().hash_one(token),
            Usage { spent: VecDeque::new(), not_before: now, has_limits: true },
        );
        all.entry(key).or_insert_with(|| Arc::new(Pace { allowance, usage: Mutex::new(usage) })).clone()
    }
}

impl Pace {
    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock()
    }

    fn is_recent(&self, now: Instant) -> bool {
        let usage = self.usage();
        usage.not_before > now || usage.spent.back().is_some_and(|at| *at + self.allowance.window > now)
    }

    /// Fails with the wait if that would be longer than `longest`.
    pub(super) async fn wait_for_turn(&self, method: &str, longest: Duration) -> Result<(), Duration> {
        while let Some(wait) = self.take(if method == "GET" { 1 } else { self.allowance.points_of_write }) {
            if wait > longest {
                return Err(wait);
            }
            sleep(wait).await;
        }
        Ok(())
    }

    /// Spends the points, or gives how long to wait first.
    fn take(&self, points: usize) -> Option<Duration> {
        let (mut usage, now, Allowance { points: most, window, .. }) =
            (self.usage(), Instant::now(), self.allowance);
        while usage.spent.pop_front_if(|at| *at + window <= now).is_some() {}
        let in_the_way = (usage.spent.len() + points).checked_sub(most + 1).filter(|_| usage.has_limits);
        let at = in_the_way.map_or(now, |index| usage.spent[index] + window).max(usage.not_before);
        if at <= now {
            usage.spent.extend(std::iter::repeat_n(now, points));
        }
        (at > now).then(|| at - now)
    }

    /// Takes in what a response says of the limits. Gives the wait if the call was refused for its rate.
    pub(super) fn note(&self, Response { status, headers, body }: &Response, tries: u32) -> Option<Duration> {
        let seconds = |name: &str| headers.text(name)?.trim().parse::<u32>().ok();
        let asked = seconds("retry-after").map(|seconds| Duration::from_secs(seconds.into()));
        let until_reset = seconds("x-ratelimit-reset")
            .filter(|_| seconds("x-ratelimit-remaining") == Some(0))
            .map(|reset| Time::from_seconds(i64::from(reset) + 1).since(clock::now()));
        let tells_of_limit =
            asked.or(until_reset).is_some() || String::from_utf8_lossy(body).contains("rate limit");
        let is_refused = *status == 429 || (*status == 403 && tells_of_limit);
        let wait = if is_refused {
            asked
                .or(until_reset)
                .unwrap_or(self.allowance.window * (1 << (tries - 1)))
                .max(Duration::from_secs(1))
        } else {
            until_reset.unwrap_or_default()
        };
        let mut usage = self.usage();
        usage.not_before = usage.not_before.max(Instant::now() + wait.min(LONGEST_WAIT));
        if (200..300).contains(status) {
            usage.has_limits = self.allowance.only_with.is_none_or(|header| headers.get(header).is_some());
        }
        is_refused.then_some(wait)
    }
}
