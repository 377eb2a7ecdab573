//! Leases due forwards to a forwarder or a listener.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{
    DeliveryId, Destination, DestinationId, DestinationUrl, Endpoint, EndpointKey, ForwardKey, Lease,
};
use hookshelf_core::outbound::{Claim, Journey, Recipient, SIGNATURE_REFUSALS};
use hookshelf_core::rules::schedule::{self, QueueDepths, QueuedForward, SMALLEST_CLOCK_STEP};
use hookshelf_core::rules::slots::{SMALL_BODY, SlotRequest, Slots};

use super::line_up::{LineEdits, LineUp};
use crate::ops::distinct;
use crate::ops::history::attempts::LOST;
use crate::ops::history::sweep::BATCH_BYTES;
use crate::ops::workset::Workset;
use crate::tables::{AttemptChange, DueDestination};
use crate::{Reader, Result, StoreError, StoredPayload, Txn};

/// How far back a forward's history is searched for a refused signature.
const ATTEMPTS_LOOKED_AT: usize = 16;

/// Room for one forward in a claim.
struct Opening {
    /// The slot that it goes to, which sends its forwards one after another.
    run: usize,
    /// Its position in that run.
    step: usize,
    /// Its destination's index among the claim's recipients.
    index: usize,
}

impl Reader<'_> {
    /// For each claim, its delivery's request; `None` if the delivery has been deleted since.
    pub fn payloads(&self, claims: &[&Claim]) -> Result<Vec<Result<Option<StoredPayload>>>> {
        let mut found = Vec::new();
        let wanted: Vec<(DeliveryId, i64)> = claims.iter().map(|claim| (claim.payload, claim.size)).collect();
        // No statement may outlast its timeout on a slow link.
        let largest = claims.iter().map(|claim| claim.size).max().unwrap_or(0);
        for some in wanted.chunks((BATCH_BYTES / (largest + 1)).max(1) as usize) {
            found.extend(self.stored_payloads(some)?);
        }
        let explained = |(claim, found): (&&Claim, Option<StoredPayload>)| {
            if found.is_none() && !self.live(self.rows.deliveries(&[claim.lease.delivery])?)?.is_empty() {
                return Err(StoreError::Damaged);
            }
            Ok(found)
        };
        Ok(claims.iter().zip(found).map(explained).collect())
    }

    /// When a claim into these slots could next take something.
    pub fn next_due(&self, slots: &Slots) -> Result<Option<Time>> {
        Ok(self.admitted_destinations(slots, Time(i64::MAX), 1)?.first().map(|due| due.at))
    }

    /// When a claim could next take one of this destination's forwards.
    pub fn due_at(&self, destination: &Destination, now: Time) -> Result<Option<Time>> {
        let fronts = self.rows.fronts(&[QueueDepths::to_start(destination, 1)])?.pop().unwrap_or_default();
        let due_at = schedule::schedule(destination, &fronts, now).due_at;
        // If the clock has gone back, the stored times are too late. Report the destination as due, so
        // that a claim corrects them.
        Ok(if schedule::clock_step(&destination.activity, now).is_some() {
            due_at.min(Some(now))
        } else {
            due_at
        })
    }

    /// Whether some destination waits by times that the clock has since gone back from.
    pub fn has_clock_gone_back(&self, now: Time) -> Result<bool> {
        Ok(!self.rows.scheduled_in_future(now, now + SMALLEST_CLOCK_STEP)?.is_empty())
    }

    /// The first `count` destinations whose turn comes by `until`, and that these slots have room for.
    fn admitted_destinations(&self, slots: &Slots, until: Time, count: usize) -> Result<Vec<DueDestination>> {
        if slots.free() == 0 {
            return Ok(Vec::new());
        }
        // As a rule only a destination that already holds slots is skipped, so this many rows are enough.
        let mut limit = count + slots.destinations();
        loop {
            let due = self.rows.due_destinations(until, limit)?;
            self.learn_requests(slots, &due)?;
            let (mut trial, mut admitted) = (slots.trial(), Vec::new());
            for &due in &due {
                if admitted.len() < count
                    && trial.take(due.destination)
                    && self.has_memory_for_next(slots, due)?
                {
                    admitted.push(due);
                }
            }
            if admitted.len() == count || due.len() < limit {
                return Ok(admitted);
            }
            limit = usize::MAX;
        }
    }

    /// Tells the slots what these destinations ask for, where they do not know yet.
    fn learn_requests(&self, slots: &Slots, due: &[DueDestination]) -> Result<()> {
        let unknown = due.iter().filter(|it| !slots.knows(it.destination, it.revision));
        let revisions: HashMap<DestinationId, i64> =
            unknown.map(|it| (it.destination, it.revision)).collect();
        if !revisions.is_empty() {
            for destination in self.any_destinations(&distinct(revisions.keys().copied()))? {
                slots.remember(&destination, revisions[&destination.id]);
            }
        }
        Ok(())
    }

    /// Judges by the destination's next body. Where there is none to judge by, a claim must look, so that the
    /// destination's due time is put right.
    fn has_memory_for_next(&self, slots: &Slots, due: DueDestination) -> Result<bool> {
        if !slots.memory.is_tight() {
            return Ok(true);
        }
        let Some(destination) = self.any_destinations(&[due.destination])?.pop() else { return Ok(false) };
        let fronts = self.rows.fronts(&[QueueDepths::to_start(&destination, 1)])?.pop().unwrap_or_default();
        let next: Vec<DeliveryId> = schedule::due_forwards(&destination, &fronts, 1, due.at)
            .iter()
            .map(|it| it.key.delivery)
            .collect();
        let held = slots.held_by(destination.id);
        Ok(self.rows.deliveries(&next)?.iter().all(|row| slots.memory.has_room(row.payload, row.size, held)))
    }
}

impl Txn<'_> {
    /// Fills free slots, each from the due destination with the fewest in flight, and among those
    /// the one that has waited longest for its turn. The caller takes the slots once this has committed.
    pub fn claim(&mut self, slots: &Slots, lease: Duration) -> Result<Vec<Claim>> {
        let due = self.admitted_destinations(slots, self.now, slots.free())?;
        let ids: Vec<DestinationId> = due.iter().map(|due| due.destination).collect();
        let mut work = Workset::new(self);
        // Skip locked destinations: whoever holds the lock is claiming from that destination, or is about to.
        work.try_lock_destinations(&ids)?;
        self.claim_from(work, &ids, None, slots, lease)
    }

    /// Claims a pull destination's next forward, for a client that sends it to `url`.
    pub fn claim_pulled(
        &mut self,
        id: DestinationId,
        url: DestinationUrl,
        lease: Duration,
    ) -> Result<Option<Claim>> {
        let mut work = Workset::new(self);
        work.lock_destinations([id])?;
        Ok(self.claim_from(work, &[id], Some(url), &Slots::new(1), lease)?.pop())
    }

    /// Moves back the waits that [`Reader::has_clock_gone_back`] finds.
    pub fn follow_clock(&mut self) -> Result<()> {
        let mut work = Workset::new(self);
        work.lock_destinations(self.rows.scheduled_in_future(self.now, self.now + SMALLEST_CLOCK_STEP)?)?;
        work.write()
    }

    fn claim_from(
        &self,
        mut work: Workset<'_>,
        ids: &[DestinationId],
        url: Option<DestinationUrl>,
        slots: &Slots,
        lease: Duration,
    ) -> Result<Vec<Claim>> {
        let endpoints = self.endpoints_by_key(&distinct(work.destinations.values().map(|it| it.endpoint)))?;
        let (mut recipients, mut edits) = (Vec::new(), LineEdits::default());
        for id in ids {
            let Some(mut recipient) = recipient(&mut work, *id, url.as_ref(), &endpoints) else { continue };
            let Some(locked) = work.destinations.get_mut(id) else { continue };
            if LineUp::step(**self, locked, &recipient.endpoint.settings, &mut edits, self.now)? {
                recipient.destination.activity.lining = locked.activity.lining;
                recipients.push(Arc::new(recipient));
            } else {
                // It has had its turn, so that a long backlog's places hold up no other destination.
                locked.activity.last_claim_at = self.now;
            }
        }

        // Slots are dealt before the queues are read, so that no more is read than can be leased.
        let slot_requests: Vec<(SlotRequest, usize)> =
            recipients.iter().map(|it| request_slots(it)).collect();
        let dealt = slots.deal(&slot_requests);
        let length = |index: usize| slots.run_length(&recipients[index].destination);
        // The first of every run, then the second of each, and so on.
        let steps = 0..dealt.iter().map(|index| length(*index)).max().unwrap_or(0);
        let openings = steps
            .flat_map(|step| dealt.iter().enumerate().map(move |(run, &index)| Opening { run, step, index }));
        let most = dealt.len() + slots.room_in_runs();
        let openings: Vec<Opening> = openings.filter(|it| it.step < length(it.index)).take(most).collect();
        let mut due = self.due_forwards(&recipients, openings.iter().map(|it| it.index))?;
        work.lock_deliveries(
            due.iter().flatten().map(|forward| forward.key.delivery).chain(edits.deliveries()),
        )?;
        edits.apply(&mut work, self.now);

        let refused = self.refused_for_their_url(&mut work, &recipients, &due)?;
        let mut memory = slots.memory.clone();
        let mut held: Vec<usize> = recipients.iter().map(|it| slots.held_by(it.destination.id)).collect();
        let mut claims = Vec::new();
        for Opening { run, step, index } in openings {
            let Some(next) = due[index].pop_front() else { continue };
            let Some(row) = work.delivery(next.key.delivery).map(|delivery| &delivery.row) else { continue };
            let (payload, size, trust) = (row.payload, row.size, row.trust.clone());
            let settings = &recipients[index].destination.settings;
            let origin = row.split_of.unwrap_or(payload);
            let needs_event = settings.transform.is_some()
                || settings.auth.is_some()
                || settings.responds_within_ms.is_some();
            let event = if needs_event { row.event.clone() } else { Default::default() };
            let journey = Journey {
                arrived_at: row.arrived_about(),
                has_new_body: false,
                was_refused: refused.contains(&next.key),
            };
            let Some((_, destination)) = work.forward(next.key) else { continue };
            let fits = (step == 0 || size <= SMALL_BODY) && memory.has_room(payload, size, held[index]);
            if !(fits && schedule::take_turn(destination, self.now)) {
                due[index].clear();
                continue;
            }
            let (recipient, until) = (recipients[index].clone(), self.now + settings.lease(lease));
            if let Some(lease) = start_attempt(&mut work, next, &recipient.url, until) {
                memory.take(payload, size);
                held[index] += 1;
                claims.push(Claim {
                    lease,
                    until,
                    size,
                    run,
                    payload,
                    origin,
                    trust,
                    journey,
                    event,
                    recipient,
                });
            }
        }
        work.write().map(|()| claims)
    }

    /// Those among the due forwards that went with a signature for hookshelf's URL, which the app refused.
    fn refused_for_their_url(
        &self,
        work: &mut Workset<'_>,
        recipients: &[Arc<Recipient>],
        due: &[VecDeque<QueuedForward>],
    ) -> Result<Vec<ForwardKey>> {
        let mut tried = Vec::new();
        for (Recipient { endpoint, destination, .. }, due) in recipients.iter().map(Arc::as_ref).zip(due) {
            tried.extend(due.iter().map(|forward| forward.key).filter(|key| {
                work.delivery(key.delivery).is_some_and(|it| {
                    it.forward_to(key.destination).is_some_and(|forward| forward.attempts > 0)
                        && it.row.trust.can_sign_for_other_url(&endpoint.settings, &destination.settings)
                })
            }));
        }
        let attempts = self.rows.attempts(&tried, ATTEMPTS_LOOKED_AT)?.into_iter().flatten();
        let refused = attempts
            .filter(|attempt| attempt.status_code.is_some_and(|code| SIGNATURE_REFUSALS.contains(&code)));
        Ok(refused.map(|attempt| attempt.lease.forward()).collect())
    }

    /// Reads each recipient's due forwards: at most one for each time that its index appears in `indexes`.
    fn due_forwards(
        &self,
        recipients: &[Arc<Recipient>],
        indexes: impl Iterator<Item = usize>,
    ) -> Result<Vec<VecDeque<QueuedForward>>> {
        let mut shares = vec![0; recipients.len()];
        indexes.for_each(|index| shares[index] += 1);
        let wanted = || recipients.iter().map(|it| &it.destination).zip(shares.iter().copied());
        let depths: Vec<QueueDepths> =
            wanted().map(|(destination, share)| QueueDepths::to_start(destination, share)).collect();
        let due = wanted().zip(self.rows.fronts(&depths)?);
        Ok(due
            .map(|((it, share), fronts)| schedule::due_forwards(it, &fronts, share, self.now).into())
            .collect())
    }
}

/// Gathers what a claim needs to send to this destination, or returns `None` if nothing can be sent. If the cause is
/// unreadable settings, the destination is also put off for a few seconds.
fn recipient(
    work: &mut Workset<'_>,
    id: DestinationId,
    url: Option<&DestinationUrl>,
    endpoints: &HashMap<EndpointKey, Endpoint>,
) -> Option<Recipient> {
    let destination = work.destinations.get(&id)?.clone();
    let endpoint = endpoints.get(&destination.endpoint)?.clone();
    if endpoint.set_aside.is_some() || destination.set_aside.is_some() {
        work.set_aside.insert(id);
        return None;
    }
    Some(Recipient { url: url.or(destination.settings.url.as_ref())?.clone(), endpoint, destination })
}

/// The recipient's request for slots, and the most slots that it could use.
fn request_slots(Recipient { endpoint, destination, url }: &Recipient) -> (SlotRequest, usize) {
    let pending = usize::try_from(destination.pending).unwrap_or(0).max(1);
    (
        SlotRequest::new(destination, url, endpoint.revision),
        pending.min(destination.concurrency().unwrap_or(pending)),
    )
}

/// Leases the forward and records the new attempt. Returns `None` if too many attempts were lost, so
/// that the forward is now dead.
fn start_attempt(
    work: &mut Workset<'_>,
    due: QueuedForward,
    url: &DestinationUrl,
    until: Time,
) -> Option<Lease> {
    // A replay may have taken a probe's place since the queue was read.
    let (forward, destination) =
        work.forward(due.key).filter(|(forward, _)| forward.is_queued() || forward.is_parked())?;
    if forward.is_probe()
        && (destination.settings.ordered.is_on() || destination.settings.auto_replay == Some(false))
    {
        // The destination has changed since the probe was queued.
        forward.finish(forward.status);
    } else {
        schedule::lease(forward, until);
    }
    let lease = forward.is_leased.then_some(forward.newest_attempt());
    if due.is_leased {
        work.attempts.push((due.newest_attempt(), AttemptChange::Lose { error: LOST }));
    }
    work.attempts.push((lease?, AttemptChange::Start { url: url.to_string(), error: None }));
    lease
}
