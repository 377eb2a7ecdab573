//! Stores what a spool holds, and keeps track of the spools.

use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, EndpointKey};
use hookshelf_process::settings::Settings;

use crate::ops::upkeep::service::heartbeat_window;
use crate::tables::SpoolReport;
use crate::{PreparedArrival, Reader, Recorded, Result, SpoolMark, SpoolUsage, Txn};

/// A spool that has not been heard of for this long is taken to be gone for good.
const LONGEST_UNHEARD: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A spooled request that has been judged by the present settings.
pub struct DrainedRequest {
    pub arrival: PreparedArrival,
    pub mark: SpoolMark,
    pub maybe_stored_as: Option<DeliveryId>,
}

impl SpoolReport {
    pub fn is_alive(&self, now: Time) -> bool {
        heartbeat_window(now).contains(&self.seen_at)
    }
}

impl Reader<'_> {
    /// Whether a receiver is about to store requests from its spool.
    pub fn is_any_spool_draining(&self, now: Time) -> Result<bool> {
        Ok(self
            .rows
            .spools_seen_since(heartbeat_window(now).start)?
            .iter()
            .any(|it| it.waiting > it.set_aside))
    }

    /// The spools that may hold requests which arrived before `time`.
    pub fn spools_behind(&self, time: Time, now: Time) -> Result<Vec<SpoolReport>> {
        let spools = self.rows.spools_seen_since(now - LONGEST_UNHEARD)?.into_iter();
        Ok(spools.filter(|it| it.waiting > 0 || it.seen_at < time).collect())
    }
}

impl Txn<'_> {
    /// The last request of this spool that is stored. It waits for any transaction that may yet store more.
    pub fn spool_mark(&mut self, spool: &str) -> Result<Option<SpoolMark>> {
        self.rows.lock_arrivals()?;
        self.rows.spool_mark(spool)
    }

    /// Stores all of a batch that ends at `last`, unless that is stored already, and gives each new delivery with its
    /// endpoint and its time of arrival. If an endpoint has changed since they were judged, it stores nothing.
    pub fn store_spooled(
        &mut self,
        spool: &str,
        batch: &[DrainedRequest],
        last: SpoolMark,
        settings: &Settings,
    ) -> Result<Option<Vec<(DeliveryId, EndpointKey, Time)>>> {
        if self.spool_mark(spool)? == Some(last) {
            return Ok(Some(Vec::new()));
        }
        let doubtful: Vec<DeliveryId> = batch.iter().filter_map(|it| it.maybe_stored_as).collect();
        let stored = self.rows.request_infos(&doubtful)?.into_iter().flatten();
        let stored: Vec<i64> = stored.filter_map(|info| info.target.ticket()).collect();
        let mut arrivals: Vec<&PreparedArrival> =
            batch.iter().filter(|it| !stored.contains(&it.mark.ticket)).map(|it| &it.arrival).collect();
        // Those that waited for the database in vain reached the spool in any order.
        arrivals.sort_by_key(|arrival| arrival.received_at);
        let recorded = self.record_all(&arrivals, settings)?;
        self.is_trial = recorded.contains(&Recorded::Stale);
        let new = recorded
            .iter()
            .zip(arrivals)
            .filter_map(|(it, arrival)| Some((it.id()?, arrival.endpoint, arrival.received_at)));
        self.rows.save_spool_mark(spool, last).map(|()| (!self.is_trial).then(|| new.collect()))
    }

    pub fn spool_seen(&mut self, id: &str, receiver: &str, usage: SpoolUsage) -> Result<()> {
        let (id, receiver, SpoolUsage { requests: waiting, set_aside, .. }) =
            (id.into(), receiver.into(), usage);
        self.rows.save_spool(&SpoolReport { id, receiver, seen_at: self.now, waiting, set_aside })
    }

    /// For a spool that is empty and takes no more. Its mark stays, in case a full disk has kept stored requests in it.
    pub fn spool_closed(&mut self, id: &str) -> Result<()> {
        self.rows.save_spool(&SpoolReport {
            id: id.into(),
            receiver: String::new(),
            seen_at: Time(0),
            waiting: 0,
            set_aside: 0,
        })
    }
}
