//! Removes expired deliveries by each endpoint's `retentionSeconds`, or else `HOOKSHELF_RETENTION_SECONDS`.
//!
//! One index holds the finished deliveries of all endpoints, in order of time. Each distinct retention period keeps a
//! cursor in that index, so it skips the deliveries of endpoints with other periods only once.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, Endpoint, EndpointKey};
use hookshelf_core::rules::count_within;
use hookshelf_process::settings::Settings;

use super::remove::Removal;
use crate::ops::history::sweep::{BATCH_ROWS, stored_size};
use crate::ops::workset::Workset;
use crate::{Reader, Result, Txn};

/// After the clock has gone back, deliveries finish behind the cursors. Starting over finds them.
const BETWEEN_FRESH_STARTS: Duration = Duration::from_secs(24 * 60 * 60);

/// Removing takes turns with ingest, so while it is behind, its batches grow until they outdo ingest's.
const LARGEST_BATCH: usize = 4096;
pub(super) const BYTES_EXPIRED_AT_ONCE: i64 = 32 << 20;

/// The cursors of the retention scan. The caller keeps this value from one round of housekeeping to the next.
#[derive(Debug, Default)]
pub struct Retention {
    /// Of the configuration that `own` was read from.
    revision: Option<i64>,
    started: Option<Instant>,
    own: HashMap<EndpointKey, Duration>,
    /// How many the last round found at most.
    found: usize,
    /// For each length, the last delivery that it has passed.
    cursors: BTreeMap<Duration, (Time, DeliveryId)>,
}

/// Deliveries to remove, unless the configuration has changed since they were found.
#[derive(Debug)]
pub struct Expired {
    revision: i64,
    before: Time,
    ids: Vec<DeliveryId>,
}

/// An endpoint that is set aside may have a longer retention than can be read, so it keeps everything.
fn own_retention(endpoint: &Endpoint) -> Option<Duration> {
    let own = endpoint.settings.retention_seconds.map(|seconds| Duration::from_secs(seconds.into()));
    own.or(endpoint.set_aside.as_ref().map(|_| Duration::MAX))
}

impl Retention {
    /// Looks at one batch for each length. Gives nothing once all have caught up.
    pub fn find_expired(
        &mut self,
        reader: Reader<'_>,
        settings: &Settings,
        now: Time,
    ) -> Result<Vec<Expired>> {
        let (revision, mut found) = (self.follow_configuration(reader, settings)?, Vec::new());
        let limit = (std::mem::take(&mut self.found) * 2).clamp(BATCH_ROWS, LARGEST_BATCH);
        for (length, cursor) in &mut self.cursors {
            let before = now - *length;
            let mut rows = reader.rows.deliveries(&reader.rows.finished_between(*cursor, before, limit)?)?;
            rows.truncate(count_within(rows.iter().map(|row| stored_size(row, 1)), BYTES_EXPIRED_AT_ONCE));
            self.found = self.found.max(rows.len());
            let Some(last) = rows.last().and_then(|last| Some((last.finished_at?, last.id))) else {
                continue;
            };
            rows.retain(|row| self.own.get(&row.endpoint).or(settings.retention.as_ref()) == Some(length));
            // The cursor advances only when this batch has nothing left to remove, so a failed removal
            // is tried again.
            if rows.is_empty() {
                *cursor = last;
            }
            found.push(Expired { revision, before, ids: rows.iter().map(|row| row.id).collect() });
        }
        Ok(found)
    }

    fn follow_configuration(&mut self, reader: Reader<'_>, settings: &Settings) -> Result<i64> {
        let revision = reader.configuration_revision()?;
        let is_old = self.started.is_none_or(|started| started.elapsed() > BETWEEN_FRESH_STARTS);
        if self.revision != Some(revision) || is_old {
            let own =
                reader.endpoints()?.iter().filter_map(|it| Some((it.key, own_retention(it)?))).collect();
            if own != self.own || is_old {
                (self.own, self.started) = (own, Some(Instant::now()));
                let lengths = self.own.values().copied().filter(|length| *length != Duration::MAX);
                let lengths = lengths.chain(settings.retention);
                self.cursors = lengths.map(|length| (length, Default::default())).collect();
            }
            self.revision = Some(revision);
        }
        Ok(revision)
    }
}

impl Expired {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

impl Txn<'_> {
    /// Gives how many it removed.
    pub fn remove_expired(&mut self, expired: &Expired) -> Result<usize> {
        let work = Workset::with_arrival_lock(self)?;
        let mut deliveries = self.states(&expired.ids)?;
        let is_current = self.configuration_revision()? == expired.revision;
        deliveries.retain(|it| is_current && it.row.finished_at.is_some_and(|at| at < expired.before));
        self.remove(work, &deliveries, Removal::Expiry)
    }
}
