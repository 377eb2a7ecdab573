//! What a transaction owes to the rows that sum up others. It is gathered in memory and written
//! once, just before the commit, so a batch of deliveries updates each count once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::changes::Notice;
use super::totals::TotalChanges;
use super::traffic::{TrafficChanges, minute_of};
use super::{Result, Route, Txn};
use crate::model::{DeliveryId, Destination, DestinationId, EndpointKey, Progress, Status, Time};

pub(super) const UNRESOLVED: &str = "unresolved";
pub(super) const REFUSED: &str = "refused";
pub(super) const DROPPED: &str = "dropped";
pub(super) const UNVERIFIED_BYTES: &str = "unverified_bytes";

#[derive(Default)]
pub(super) struct Ledger {
    tallies: BTreeMap<(EndpointKey, &'static str), i64>,
    traffic: TrafficChanges,
    pub totals: TotalChanges,
    /// Destinations whose due time may have moved.
    destinations: BTreeMap<DestinationId, Touched>,
    pub notices: BTreeSet<Notice>,
    pub last_delivery: Option<DeliveryId>,
    /// Settings already read in this transaction.
    pub routes: HashMap<EndpointKey, Option<Arc<Route>>>,
}

#[derive(Default)]
struct Touched {
    pending_change: i64,
    /// Its row, if it has been read, with what this transaction has changed.
    row: Option<Destination>,
}

/// The part of a delivery that its endpoint's counts depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Standing {
    pub endpoint: EndpointKey,
    pub received_at: Time,
    pub status: Status,
    pub unresolved: bool,
    pub refused: bool,
    pub unverified_bytes: i64,
}

impl Ledger {
    pub fn count(&mut self, standing: Standing, change: i64) {
        self.tally(standing.endpoint, standing.status.into(), change);
        if standing.unresolved {
            self.tally(standing.endpoint, UNRESOLVED, change);
        }
        if standing.refused {
            self.tally(standing.endpoint, REFUSED, change);
        }
        if standing.unverified_bytes > 0 {
            self.tally(standing.endpoint, UNVERIFIED_BYTES, standing.unverified_bytes * change);
        }
        let outcome = if standing.refused { REFUSED } else { standing.status.into() };
        *self.traffic.entry((minute_of(standing.received_at), standing.endpoint, outcome)).or_default() +=
            change;
    }

    pub fn tally(&mut self, endpoint: EndpointKey, name: &'static str, change: i64) {
        *self.tallies.entry((endpoint, name)).or_default() += change;
    }

    pub fn touch(&mut self, destination: DestinationId, pending_change: i64) {
        self.destinations.entry(destination).or_default().pending_change += pending_change;
    }
}

impl Txn<'_> {
    /// A count, with what this transaction has added.
    pub(super) fn count_so_far(&self, endpoint: EndpointKey, name: &'static str) -> Result<i64> {
        let written =
            self.value("SELECT count FROM tally WHERE endpoint_id = ? AND name = ?", (endpoint, name))?;
        Ok(written.unwrap_or(0) + self.ledger.tallies.get(&(endpoint, name)).unwrap_or(&0))
    }

    /// A destination whose progress is saved, and whose due time is worked out, with the commit.
    pub(super) fn working_destination(&mut self, id: DestinationId) -> Result<Option<&mut Destination>> {
        let reader = **self;
        let touched = self.ledger.destinations.entry(id).or_default();
        if touched.row.is_none() {
            touched.row = reader.any_destination(id)?;
        }
        Ok(touched.row.as_mut())
    }

    /// Brings the counts up to date, for a transaction that is about to read them.
    pub fn flush_ledger(&mut self) -> Result<()> {
        let mut ledger = std::mem::take(&mut self.ledger);
        self.ledger.routes = std::mem::take(&mut ledger.routes);
        if let Some(last) = ledger.last_delivery {
            self.run("INSERT OR REPLACE INTO counter VALUES ('delivery', ?)", [last])?;
        }
        for ((endpoint, name), change) in ledger.tallies.into_iter().filter(|(_, change)| *change != 0) {
            self.run(
                "INSERT INTO tally VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
                (endpoint, name, change),
            )?;
        }
        self.count_traffic(ledger.traffic)?;
        self.write_totals(ledger.totals)?;
        for (id, Touched { pending_change, row }) in ledger.destinations {
            let Some(destination) = row.map_or_else(|| self.any_destination(id), |row| Ok(Some(row)))? else {
                continue;
            };
            // Forwarders look only at this column, and a pull destination is not theirs.
            let due_at =
                if destination.settings.url.is_some() { self.due_at(&destination, self.now)? } else { None };
            let Progress { faults, next_probe_at, last_start, last_claim_at, recent } = destination.progress;
            self.run(
                "UPDATE destination SET pending = pending + ?, due_at = ?,
                     faults = ?, next_probe_at = ?, last_start = ?, last_claim_at = ?, recent = ?
                 WHERE id = ?",
                (pending_change, due_at, faults, next_probe_at, last_start, last_claim_at, recent, id),
            )?;
        }
        self.publish(ledger.notices)
    }
}
