//! The rows that one operation has locked, and what it has decided for them.
//!
//! An operation changes them in memory. [`Workset::write`] then works out everything that follows
//! from the difference (statuses, counts, failure groups, backlogs, places, due times and notices) and writes it all, so no
//! operation can forget a part.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use hookshelf_base::{Reason, Status, Time};
use hookshelf_core::model::{
    Activity, DeliveryId, Destination, DestinationId, DestinationKind, EndpointKey, ForwardKey, Lease,
};
use hookshelf_core::outbound::Trust;
use hookshelf_core::rules::admit::{self, Admission, EventHash};
use hookshelf_core::rules::lines::Lining;
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState, ForwardRow};
use hookshelf_core::rules::schedule::{self, QueueDepths, Schedule};
use hookshelf_core::rules::status;
use hookshelf_signature::Event;

use crate::ops::config::routes::destination_from;
use crate::ops::distinct;
use crate::ops::history::counts::{self, count_delivery, count_removal};
use crate::ops::queue::places::{Line, Moves};
use crate::tables::{
    AttemptChange, BacklogChange, CountChanges, DeliveryChanges, NewDelivery, NoticeKind, Notices,
    SavedSchedule, StoredDestination, StoredRequest,
};
use crate::{Reader, Result, Txn};

/// How soon a forwarder looks again at a destination whose settings it could not read.
const SET_ASIDE_FOR: Duration = Duration::from_secs(5);

pub struct Workset<'a> {
    reader: Reader<'a>,
    now: Time,
    began: Instant,
    last_id: DeliveryId,
    pub destinations: BTreeMap<DestinationId, Destination>,
    /// Locked destinations whose work must wait, because their settings or their endpoint's cannot be read.
    pub set_aside: BTreeSet<DestinationId>,
    deliveries: BTreeMap<DeliveryId, LockedDelivery>,
    changes: DeliveryChanges<'a>,
    /// Locked deliveries whose misses may have changed, as they stand now.
    pub regrouped: Vec<DeliveryState>,
    /// When their new misses happened. `None` keeps those from being replayed by themselves.
    pub missed_at: Option<Time>,
    backlogs: BTreeMap<DestinationId, BacklogChange>,
    /// Only for destinations that have places.
    moves: BTreeMap<DestinationId, Moves>,
    pub attempts: Vec<(Lease, AttemptChange)>,
    pub counts: CountChanges,
    notices: Notices,
}

struct LockedDelivery {
    stored: DeliveryState,
    changed: DeliveryState,
}

/// What a new delivery is made of, apart from its admission.
pub struct Draft<'a> {
    pub endpoint: EndpointKey,
    pub source: DraftSource<'a>,
    pub size: i64,
    pub trust: Trust,
    pub event: Event,
    /// Set if it takes its event id.
    pub owns_event: Option<EventHash>,
}

pub enum DraftSource<'a> {
    Arrival {
        request: &'a StoredRequest,
        received_at: Time,
        unverified_bytes: i64,
        split_of: Option<DeliveryId>,
    },
    Copy {
        of: DeliveryId,
        payload: DeliveryId,
        bulk_status: Option<Status>,
    },
    Edit {
        of: DeliveryId,
        request: &'a StoredRequest,
    },
}

impl Draft<'_> {
    pub(crate) fn copy_of(original: &DeliveryRow, trust: Trust, bulk_status: Option<Status>) -> Self {
        let source = DraftSource::Copy { of: original.id, payload: original.payload, bulk_status };
        let (endpoint, size, event) = (original.endpoint, original.size, original.event.clone());
        Self { endpoint, source, size, trust, event, owns_event: None }
    }
}

impl<'a> Workset<'a> {
    pub fn new(txn: &Txn<'a>) -> Self {
        let (destinations, set_aside, deliveries, changes, backlogs, attempts, counts, notices) =
            Default::default();
        let (reader, now, last_id) = (**txn, txn.now, DeliveryId(0));
        Self {
            reader,
            now,
            began: txn.began,
            last_id,
            destinations,
            set_aside,
            deliveries,
            changes,
            regrouped: Vec::new(),
            missed_at: Some(now),
            moves: BTreeMap::new(),
            backlogs,
            attempts,
            counts,
            notices,
        }
    }

    /// For an operation that adds or removes deliveries, or changes configuration.
    pub(crate) fn with_arrival_lock(txn: &Txn<'a>) -> Result<Self> {
        Ok(Self { last_id: txn.rows.lock_arrivals()?, ..Self::new(txn) })
    }

    /// Their activity is saved, and their due times are worked out again, at the end.
    pub(crate) fn lock_destinations(&mut self, ids: impl IntoIterator<Item = DestinationId>) -> Result<()> {
        self.add_destinations(self.reader.rows.lock_destinations(&distinct(ids))?)
    }

    /// The same, but it leaves out those that another transaction holds.
    pub(crate) fn try_lock_destinations(&mut self, ids: &[DestinationId]) -> Result<()> {
        self.add_destinations(self.reader.rows.try_lock_destinations(ids)?)
    }

    fn add_destinations(&mut self, locked: Vec<StoredDestination>) -> Result<()> {
        for stored in locked {
            let mut destination = destination_from(&self.reader, stored);
            // A stored time after `now` may only mean that another transaction wrote it while this one waited for the
            // lock. The clock has gone back only if the time is still ahead after allowing for that wait.
            let step_at = |now: Time| schedule::clock_step(&destination.activity, now);
            if let Some(step) = step_at(self.now + self.began.elapsed()).and(step_at(self.now)) {
                schedule::follow_clock(&mut destination.activity, step);
                self.reader.rows.move_waits_back(destination.id, step)?;
            }
            self.destinations.insert(destination.id, destination);
        }
        Ok(())
    }

    pub(crate) fn lock_deliveries(&mut self, ids: impl IntoIterator<Item = DeliveryId>) -> Result<()> {
        let ids = distinct(ids);
        self.reader.read_locked_states_ahead(&ids);
        self.reader.rows.lock_deliveries(&ids)?;
        for stored in self.reader.states(&ids)? {
            self.deliveries.insert(stored.row.id, LockedDelivery { changed: stored.clone(), stored });
        }
        Ok(())
    }

    pub fn delivery(&mut self, id: DeliveryId) -> Option<&mut DeliveryState> {
        self.deliveries.get_mut(&id).map(|locked| &mut locked.changed)
    }

    /// `None` unless both its delivery and its destination are locked and exist.
    pub fn forward(&mut self, key: ForwardKey) -> Option<(&mut ForwardRow, &mut Destination)> {
        let forward = self.deliveries.get_mut(&key.delivery)?.changed.forward_to(key.destination)?;
        Some((forward, self.destinations.get_mut(&key.destination)?))
    }

    pub(crate) fn notify(&mut self, endpoint: EndpointKey, kind: NoticeKind, delivery: Option<DeliveryId>) {
        self.notices.entry((endpoint, kind)).or_default().extend(delivery);
    }

    /// It needs the arrival lock.
    pub fn add_delivery(&mut self, draft: Draft<'a>, admission: Admission) -> &DeliveryRow {
        let Draft { endpoint, source, size, trust, event, owns_event } = draft;
        let (status, reason, duplicate_of, destinations) = match admission {
            Admission::Captured(reason) => (Status::Captured, Some(reason), None, Vec::new()),
            Admission::DuplicateOf(owner) => (Status::Duplicate, None, Some(owner), Vec::new()),
            Admission::Forwarded(destinations) => (Status::Pending, None, None, destinations),
        };
        let received_at =
            if let DraftSource::Arrival { received_at, .. } = source { received_at } else { self.now };
        self.last_id = admit::next_id(self.last_id, received_at);
        let mut row = DeliveryRow {
            id: self.last_id,
            endpoint,
            payload: self.last_id,
            received_at,
            size,
            unverified_bytes: 0,
            status,
            reason,
            is_unresolved: false,
            is_refused: reason.is_some_and(Reason::is_refusal),
            trust,
            event,
            owns_event: owns_event.is_some(),
            replay_of: None,
            bulk_status: None,
            duplicate_of,
            split_of: None,
            finished_at: destinations.is_empty().then_some(self.now),
        };
        if row.awaits_recovery() {
            row.finished_at = Some(received_at + admit::SPARED_FOR);
        }
        let request = match source {
            DraftSource::Arrival { request, unverified_bytes, split_of, .. } => {
                (row.unverified_bytes, row.split_of) = (unverified_bytes, split_of);
                Some(request)
            }
            DraftSource::Copy { of, payload, bulk_status } => {
                (row.replay_of, row.payload, row.bulk_status) = (Some(of), payload, bulk_status);
                None
            }
            DraftSource::Edit { of, request } => {
                row.replay_of = Some(of);
                Some(request)
            }
        };
        count_delivery(&mut self.counts, &row, 1);
        destinations.iter().for_each(|id| self.backlogs.entry(*id).or_default().added += 1);
        &self.changes.added.push_mut(NewDelivery { row, request, event: owns_event, destinations }).row
    }

    /// Removes a locked delivery, and gives it as it stood.
    pub(crate) fn remove_delivery(&mut self, id: DeliveryId) -> Option<DeliveryState> {
        let removed = self.deliveries.remove(&id)?.stored;
        count_removal(&mut self.counts, &removed.row);
        if removed.row.is_unresolved {
            self.regrouped.push(DeliveryState { row: removed.row.clone(), forwards: Vec::new() });
        }
        for forward in &removed.forwards {
            self.note_move(forward, None);
            let backlog = self.backlogs.entry(forward.key.destination).or_default();
            backlog.ended += i64::from(forward.is_pending());
            backlog.removed_from_one_off += i64::from(forward.role.is_one_off);
        }
        self.changes.removed.push(removed.row.clone());
        Some(removed)
    }

    pub fn write(mut self) -> Result<()> {
        for locked in std::mem::take(&mut self.deliveries).into_values() {
            self.note_difference(locked);
        }
        let (rows, now) = (self.reader.rows, self.now);
        rows.write_deliveries(&self.changes, now)?;
        for (&destination, moves) in &self.moves {
            Line { rows, destination, now }.follow(moves)?;
        }
        rows.write_attempts(&self.attempts, now)?;
        self.reader.regroup(&self.regrouped, self.missed_at, &mut self.counts)?;
        rows.change_backlogs(&self.backlogs, now)?;
        rows.save_schedules(self.schedules()?)?;
        counts::write(rows, self.counts, now)?;
        rows.publish(&self.notices)
    }

    fn note_move(&mut self, old: &ForwardRow, new: Option<&ForwardRow>) {
        let id = old.key.destination;
        if old.is_pending()
            && self.destinations.get(&id).is_some_and(|it| it.activity.lining != Lining::Unused)
        {
            self.moves.entry(id).or_default().note(old, new);
        }
    }

    fn note_difference(&mut self, LockedDelivery { stored, mut changed }: LockedDelivery) {
        if stored == changed {
            return;
        }
        let mut is_status_affected = false;
        for (old, new) in stored.forwards.iter().zip(&changed.forwards).filter(|(old, new)| old != new) {
            is_status_affected |= old.status != new.status || old.is_replayed != new.is_replayed;
            if old.is_pending() && !new.is_pending() {
                self.backlogs.entry(new.key.destination).or_default().ended += 1;
            }
            self.note_move(old, Some(new));
            self.changes.changed_forwards.push(*new);
        }
        if is_status_affected {
            status::refresh(&mut changed, self.now);
        }
        if is_status_affected && (stored.row.is_unresolved || changed.row.is_unresolved) {
            self.regrouped.push(changed.clone());
        }
        self.notify(stored.row.endpoint, NoticeKind::Changed, Some(stored.row.id));
        if stored.row != changed.row {
            count_delivery(&mut self.counts, &stored.row, -1);
            count_delivery(&mut self.counts, &changed.row, 1);
            self.changes.changed.push(changed.row);
        }
    }

    /// Recomputes the locked destinations' due times. It reads the queues, so changed forwards must be written first.
    fn schedules(&self) -> Result<Vec<SavedSchedule>> {
        let now = self.now;
        let depths: Vec<QueueDepths> =
            self.destinations.values().map(|it| QueueDepths::to_start(it, 1)).collect();
        let fronts = self.reader.rows.fronts(&depths)?;
        let schedules = self.destinations.values().zip(fronts).map(|(destination, fronts)| {
            let mut schedule = schedule::schedule(destination, &fronts, now);
            if destination.kind == DestinationKind::Pull {
                // Forwarders find work by the stored times. A pull destination stores none, so that
                // they never claim from it.
                schedule = Schedule::default();
            } else if self.set_aside.contains(&destination.id) {
                let later = |time: Option<Time>| time.map(|_| now + SET_ASIDE_FOR);
                schedule = Schedule { due_at: later(schedule.due_at), open_at: later(schedule.open_at) };
            }
            let last_claim_at = destination.activity.last_claim_at.min(now);
            let activity = Activity { scheduled_at: now, last_claim_at, ..destination.activity };
            SavedSchedule {
                id: destination.id,
                activity,
                last_error: destination.last_error.clone(),
                schedule,
            }
        });
        Ok(schedules.collect())
    }
}
