//! Releases refused deliveries that verify after all. They are checked between a read and a write,
//! so no lock is held while bodies are hashed.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::Notice;
use super::ledger::Standing;
use super::record::Fate;
use super::remove::{BATCH_BYTES, BATCH_ROWS};
use super::replay::Original;
use super::{Reader, Result, Route, Txn};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Payload, Reason, Signing, Time, Verification};
use crate::outbound::Trust;
use crate::signature::Event;

pub struct Refused {
    pub id: DeliveryId,
    pub received_at: Time,
    pub payload: Payload,
}

/// A refused delivery that verifies now.
pub struct Passed {
    pub refused: Refused,
    pub event: Event,
    pub is_handshake: bool,
    /// From [`Route::filtered_out`].
    pub filtered_out: Vec<DestinationId>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recovered {
    pub checked: u64,
    /// Those that became a new, verified delivery.
    pub released: u64,
    /// Those that verify, and whose event has arrived by another way.
    pub duplicates: u64,
    /// Those that verify, and only tested the URL.
    pub handshakes: u64,
    pub still_failing: u64,
    /// Those among the released whose signed time an app would find too old.
    pub stale_signatures: u64,
}

/// One call's progress through an endpoint's refused deliveries.
pub struct Recovery {
    endpoint: EndpointKey,
    since: Option<Time>,
    until: Option<Time>,
    signing: Option<Signing>,
    next: DeliveryId,
    end: DeliveryId,
    /// Hashes of the event ids that a dry run would have released.
    foreseen: HashSet<u64>,
    hasher: RandomState,
    pub counts: Recovered,
}

impl Recovery {
    pub fn start(
        reader: Reader<'_>,
        endpoint: EndpointKey,
        since: Option<Time>,
        until: Option<Time>,
        signing: Option<Signing>,
    ) -> Result<Self> {
        let (next, end) = reader.present_span(since, until)?;
        let (foreseen, hasher, counts) = Default::default();
        Ok(Self { endpoint, since, until, signing, next, end, foreseen, hasher, counts })
    }

    /// The next batch, oldest first; empty at the end.
    pub fn batch(&self, reader: Reader<'_>) -> Result<Vec<Refused>> {
        let rows: Vec<(DeliveryId, Time, i64)> = reader.first(
            BATCH_ROWS,
            "SELECT id, received_at, size FROM delivery INDEXED BY delivery_refused
             WHERE endpoint_id = ?1 AND refused AND id >= ?2 AND id < ?3 AND reason = 'verification_failed'
               AND received_at >= coalesce(?4, received_at) AND (?5 IS NULL OR received_at < ?5) ORDER BY id",
            (self.endpoint, self.next, self.end, self.since, self.until),
            |row| row.try_into(),
        )?;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (id, received_at, size) in rows {
            batch.extend(reader.payload(id)?.map(|payload| Refused { id, received_at, payload }));
            bytes += size;
            if bytes > BATCH_BYTES {
                break;
            }
        }
        Ok(batch)
    }

    /// Moves past a batch that ended with `last`.
    pub fn advance(&mut self, last: DeliveryId, still_failing: usize) {
        self.next = DeliveryId(last.0 + 1);
        self.counts.checked += still_failing as u64;
        self.counts.still_failing += still_failing as u64;
    }

    /// Counts what [`Self::release`] would do.
    pub fn foresee(&mut self, reader: Reader<'_>, route: &Route, passed: &[Passed], now: Time) -> Result<()> {
        for one in passed {
            let is_repeat =
                one.event.id.as_ref().is_some_and(|id| !self.foreseen.insert(self.hasher.hash_one(id)));
            self.decide(reader, route, one, is_repeat, now)?;
        }
        Ok(())
    }

    /// False, with nothing done, if the endpoint has changed since these were checked against it.
    pub fn release(&mut self, txn: &mut Txn<'_>, checked: &Route, passed: &[Passed]) -> Result<bool> {
        let route =
            txn.route(self.endpoint)?.filter(|route| route.endpoint.revision == checked.endpoint.revision);
        let Some(route) = route else { return Ok(false) };
        for one in passed {
            let Some(original) = txn.mark_recovered(one.refused.id)? else { continue };
            if let Some(fate) = self.decide(**txn, &route, one, false, txn.now)? {
                txn.copy(
                    &Original { trust: self.trust(&route), event: one.event.clone(), ..original },
                    fate,
                    true,
                )?;
            }
        }
        Ok(true)
    }

    fn trust(&self, route: &Route) -> Trust {
        let provider = route.endpoint.settings.provider.map(|provider| provider.id.into());
        Trust { verification: Verification::Valid, provider, signing: self.signing }
    }

    /// Counts it, and gives its copy's fate if it is to have one.
    fn decide(
        &mut self,
        reader: Reader<'_>,
        route: &Route,
        passed: &Passed,
        is_repeat: bool,
        now: Time,
    ) -> Result<Option<Fate>> {
        self.counts.checked += 1;
        if passed.is_handshake {
            self.counts.handshakes += 1;
            return Ok(None);
        }
        let holder =
            passed.event.id.as_ref().map(|id| reader.holder(self.endpoint, id)).transpose()?.flatten();
        if is_repeat || holder.is_some() {
            self.counts.duplicates += 1;
            return Ok(None);
        }
        let payload = &passed.refused.payload;
        let takers = route.takers(&passed.filtered_out);
        self.counts.released += 1;
        self.counts.stale_signatures +=
            u64::from(route.goes_stale(&self.trust(route), payload, &takers, now));
        Ok(Some(route.fate(takers)))
    }
}

impl Txn<'_> {
    /// `None` if another call was first, or it is gone.
    fn mark_recovered(&mut self, id: DeliveryId) -> Result<Option<Original>> {
        let Some(before) = self.standing(id)?.filter(|standing| standing.refused) else { return Ok(None) };
        self.run("UPDATE delivery SET refused = 0, unverified_bytes = 0 WHERE id = ?", [id])?;
        self.ledger.count(before, -1);
        self.ledger.count(Standing { refused: false, unverified_bytes: 0, ..before }, 1);
        self.ledger.notices.insert(Notice::Delivery(before.endpoint, id));
        Ok(self.original(id)?.filter(|original| original.reason == Some(Reason::VerificationFailed)))
    }
}
