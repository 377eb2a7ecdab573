//! Hears what any host commits, by `LISTEN`, and keeps the latest notices in memory.
//!
//! A notification comes only after its commit, and in the order of commits. So a snapshot that begins
//! after a notice was heard shows what that notice is about.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hookshelf_core::model::{DeliveryId, EndpointKey};
use parking_lot::{Mutex, MutexGuard};

use super::connection::{Connection, PATIENCE};
use super::server::{Server, ping};
use crate::backend::CommitWatcher;
use crate::tables::{NOTICES_KEPT, NoticeKind, Notices};
use crate::{Result, StoreError};

/// A notification holds under 8,000 bytes.
const IDS_PER_NOTIFICATION: usize = 380;
const BETWEEN_PINGS: Duration = Duration::from_secs(1);
const BEFORE_RECONNECTING: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub(crate) struct HeardNotice {
    pub endpoint: EndpointKey,
    pub kind: NoticeKind,
    pub deliveries: Vec<DeliveryId>,
}

#[derive(Default)]
pub(crate) struct Feed {
    heard: Mutex<Heard>,
    rings: Mutex<Vec<Box<dyn Fn() -> bool + Send>>>,
}

#[derive(Default)]
struct Heard {
    is_listening: bool,
    /// The newest has the position `position`.
    notices: VecDeque<HeardNotice>,
    position: i64,
    /// For each endpoint, the position of its newest notice that is no longer kept.
    lost: HashMap<EndpointKey, i64>,
    /// Any endpoint's notices up to here may have been missed, while there was no connection.
    missed_through: i64,
    commits: u64,
    fault: Option<StoreError>,
}

pub(crate) fn channel(schema: i32) -> String {
    format!("hookshelf_{schema:08x}")
}

/// Each is an endpoint's key, a kind and deliveries' ids, with spaces between.
pub(crate) fn payloads(notices: &Notices) -> Vec<String> {
    let mut payloads = Vec::new();
    for ((endpoint, kind), deliveries) in notices {
        let chunks = deliveries.chunks(IDS_PER_NOTIFICATION).chain(deliveries.is_empty().then_some(&[][..]));
        payloads.extend(chunks.map(|ids| {
            let ids: String = ids.iter().map(|id| format!(" {}", id.0)).collect();
            format!("{} {}{ids}", endpoint.0, <&str>::from(kind))
        }));
    }
    payloads
}

/// `None` for a payload that only wakes.
fn parse(payload: &str) -> Option<HeardNotice> {
    let mut words = payload.split(' ');
    Some(HeardNotice {
        endpoint: EndpointKey(words.next()?.parse().ok()?),
        // A newer release may have more kinds.
        kind: words.next()?.parse().unwrap_or(NoticeKind::Cleared),
        deliveries: words.filter_map(|id| id.parse().ok()).map(DeliveryId).collect(),
    })
}

impl Feed {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock()
    }

    pub(crate) fn position(&self) -> i64 {
        self.heard().position
    }

    /// `None` if some of them are no longer kept.
    pub(crate) fn between(
        &self,
        after: i64,
        through: i64,
        endpoint: Option<EndpointKey>,
    ) -> Option<Vec<HeardNotice>> {
        let heard = self.heard();
        let before_oldest = heard.position - heard.notices.len() as i64;
        let last_lost =
            endpoint.map_or(before_oldest, |endpoint| heard.lost.get(&endpoint).copied().unwrap_or(0));
        let is_wanted = |(position, notice): &(i64, &HeardNotice)| {
            (after + 1..=through).contains(position) && endpoint.is_none_or(|only| only == notice.endpoint)
        };
        let wanted =
            (before_oldest + 1..).zip(&heard.notices).filter(is_wanted).map(|(_, notice)| notice.clone());
        (last_lost.max(heard.missed_through) <= after).then(|| wanted.collect())
    }

    /// The first call starts the listening, which goes on for as long as the feed lives.
    pub(crate) fn watcher(self: &Arc<Self>, server: &Arc<Server>) -> Result<FeedWatcher> {
        let mut heard = self.heard();
        if !heard.is_listening {
            let listener = NotificationListener { feed: Arc::downgrade(self), server: server.clone() };
            // If this fails the thread tries again, and readers then reload.
            let connection = listener.connect().ok();
            std::thread::Builder::new().name("listen".into()).spawn(move || listener.run(connection))?;
            heard.is_listening = true;
        }
        Ok(FeedWatcher { feed: self.clone(), commits: None })
    }

    fn tell(&self, change: impl FnOnce(&mut Heard)) {
        let mut heard = self.heard();
        change(&mut heard);
        heard.commits += 1;
        drop(heard);
        self.rings.lock().retain(|ring| ring());
    }
}

impl Heard {
    fn add(&mut self, notice: HeardNotice) {
        self.notices.push_back(notice);
        self.position += 1;
        if self.notices.len() > NOTICES_KEPT
            && let Some(oldest) = self.notices.pop_front()
        {
            self.lost.insert(oldest.endpoint, self.position - NOTICES_KEPT as i64);
        }
    }

    fn note_gap(&mut self) {
        self.position += 1;
        self.notices.clear();
        (self.missed_through, self.fault) = (self.position, None);
    }
}

struct NotificationListener {
    feed: Weak<Feed>,
    server: Arc<Server>,
}

impl NotificationListener {
    fn run(self, mut first: Option<Connection>) {
        while self.feed.strong_count() > 0 {
            let connection =
                first.take().map_or_else(|| self.connect().inspect(|_| self.tell(Heard::note_gap)), Ok);
            if let Err(error) = connection.and_then(|connection| self.listen(&connection)) {
                self.tell(|heard| heard.fault = Some(error));
                std::thread::sleep(BEFORE_RECONNECTING);
            }
        }
    }

    fn connect(&self) -> Result<Connection> {
        let connection = self.server.connect("")?;
        connection.run(PATIENCE, &format!("LISTEN {}", channel(self.server.schema()))).map(|_| connection)
    }

    fn listen(&self, connection: &Connection) -> Result<()> {
        let mut pinged_at = Instant::now();
        while self.feed.strong_count() > 0 {
            let received = connection.notifications(BETWEEN_PINGS)?;
            if !received.is_empty() {
                self.tell(|heard| {
                    received.iter().filter_map(|it| parse(it.payload())).for_each(|it| heard.add(it))
                });
            }
            if pinged_at.elapsed() >= BETWEEN_PINGS {
                ping(connection)?;
                pinged_at = Instant::now();
            }
        }
        Ok(())
    }

    fn tell(&self, change: impl FnOnce(&mut Heard)) {
        if let Some(feed) = self.feed.upgrade() {
            feed.tell(change);
        }
    }
}

pub(crate) struct FeedWatcher {
    feed: Arc<Feed>,
    commits: Option<u64>,
}

impl CommitWatcher for FeedWatcher {
    fn changed(&mut self) -> Result<bool> {
        let heard = self.feed.heard();
        heard
            .fault
            .clone()
            .map_or_else(|| Ok(self.commits.replace(heard.commits) != Some(heard.commits)), Err)
    }

    fn ring_on_writes(&self, _: Duration, ring: Box<dyn Fn() -> bool + Send>) -> io::Result<()> {
        self.feed.rings.lock().push(ring);
        Ok(())
    }

    fn rings_only_after_commits(&self) -> bool {
        true
    }
}
