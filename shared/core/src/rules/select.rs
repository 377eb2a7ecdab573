//! Which deliveries a list shows, and which a bulk replay takes and where it sends them.

use std::sync::Arc;

use hookshelf_base::{Signing, Status, Time};

use super::admit::recipients;
use super::rows::{DeliveryRow, DeliveryState, ForwardRow};
use super::search::Search;
use crate::model::{DeliveryId, Destination, DestinationId, EndpointKey, FailureKey, Labels, Route, glob};

/// A subset of deliveries that every database can go through in order of id without reading the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subset<'a> {
    All,
    Status(Status),
    Unresolved,
    Refused,
    EventType(&'a str),
    EventId(&'a str),
    Failure(FailureKey),
}

/// All that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub endpoint: Option<EndpointKey>,
    pub before: Option<DeliveryId>,
    pub after: Option<DeliveryId>,
    pub status: Option<Status>,
    pub unresolved: Option<bool>,
    pub refused: Option<bool>,
    /// `*` stands for any text. Beside `refused`, it is the type that the request claims.
    pub event_type: Option<String>,
    pub event_id: Option<String>,
    pub account: Option<String>,
    pub subject: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Literal text in the body or the sub-path.
    pub text: Option<String>,
    pub search: Option<Arc<Search>>,
    /// Whether `text` and `search` also look at headers, attempts and all else that is stored of a delivery.
    pub looks_everywhere: bool,
    pub failure: Option<FailureKey>,
    pub ids: Option<Vec<DeliveryId>>,
}

impl Filter {
    /// Chooses the index to scan: a subset that contains every match of this filter, and is likely the smallest such.
    pub fn subset(&self) -> Subset<'_> {
        match self {
            Self { event_id: Some(id), .. } => Subset::EventId(id),
            Self { failure: Some(key), .. } => Subset::Failure(*key),
            Self { refused: Some(true), .. } => Subset::Refused,
            Self { unresolved: Some(true), .. } => Subset::Unresolved,
            // Most deliveries are delivered, so beside that status a type narrows more.
            Self { event_type: Some(kind), status: None | Some(Status::Delivered), .. }
                if !kind.contains('*') =>
            {
                Subset::EventType(kind)
            }
            Self { status: Some(status), .. } => Subset::Status(*status),
            _ => Subset::All,
        }
    }

    /// Whether it takes reading requests, and so may be slow.
    pub fn reads_content(&self) -> bool {
        self.text.is_some() || self.search.is_some() || self.claimed_type().is_some() || self.reads_labels()
    }

    pub fn reads_labels(&self) -> bool {
        self.account.is_some() || self.subject.is_some()
    }

    pub fn has_labels(&self, labels: &Labels) -> bool {
        (self.account.is_none() || self.account == labels.account)
            && (self.subject.is_none() || self.subject == labels.subject)
    }

    /// The event type to compare with what refused requests claim. A claimed type may be forged, so it is used only
    /// when the filter asks for refused requests.
    pub fn claimed_type(&self) -> Option<&str> {
        self.event_type.as_deref().filter(|_| self.refused == Some(true))
    }

    pub fn has_type(&self, kind: Option<&str>) -> bool {
        self.event_type.as_ref().is_none_or(|pattern| kind.is_some_and(|kind| glob(pattern, kind)))
    }

    /// Judges what the row alone can tell: all but the content and the failure group.
    pub fn matches(&self, row: &DeliveryRow) -> bool {
        self.endpoint.is_none_or(|endpoint| row.endpoint == endpoint)
            && self.before.is_none_or(|before| row.id < before)
            && self.after.is_none_or(|after| row.id > after)
            && self.status.is_none_or(|status| row.status == status)
            && self.unresolved.is_none_or(|wanted| row.is_unresolved == wanted)
            && self.refused.is_none_or(|wanted| row.is_refused == wanted)
            && (self.claimed_type().is_some() || self.has_type(row.event.kind.as_deref()))
            && self.ids.as_ref().is_none_or(|ids| ids.contains(&row.id))
            && (self.event_id.is_none() || self.event_id == row.event.id)
            && is_within(row, self.since, self.until)
    }
}

fn is_within(row: &DeliveryRow, since: Option<Time>, until: Option<Time>) -> bool {
    since.is_none_or(|since| row.received_at >= since) && until.is_none_or(|until| row.received_at < until)
}

/// Which deliveries a bulk replay takes, and where to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection {
    /// `None` takes the failed and the dead.
    pub status: Option<Status>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Replay only to this destination. A delivery is then also selected when its forward to this destination has the
    /// wanted status, whatever the status of the delivery as a whole.
    pub destination: Option<DestinationId>,
    pub signing: Option<Signing>,
    /// Take delivered or captured ones that a bulk replay has sent before, or that were skipped.
    pub again: bool,
    /// Take only what this destination missed.
    pub missed_by: Option<DestinationId>,
}

/// Where a bulk replay sends one delivery.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ReplayTargets {
    pub to: Vec<DestinationId>,
    /// The destinations whose dead letters the replay clears. They differ from `to` when one of them was deleted.
    pub makes_up_for: Vec<DestinationId>,
}

impl Selection {
    pub fn takes_missed(&self) -> bool {
        self.status.is_none_or(Status::is_missed)
    }

    /// The subsets to scan. Between them they contain every delivery that this selection could take.
    pub fn subsets(&self) -> &'static [Subset<'static>] {
        use Status::{Captured, Dead, Delivered, Failed, Pending};
        use Subset::{Status as With, Unresolved};
        match (self.status, self.destination) {
            (Some(Captured), _) => &[With(Captured)],
            (Some(Delivered), None) => &[With(Delivered)],
            (Some(Delivered), Some(_)) => &[With(Delivered), With(Failed), With(Dead), With(Pending)],
            (_, None) => &[Unresolved],
            (_, Some(_)) => &[Unresolved, With(Pending)],
        }
    }

    /// Whether the bulk replay takes this delivery. `family` is every delivery that shares its payload, since an
    /// original and its replays are one event. It may be empty when [`Self::takes_missed`] is true.
    pub fn takes(&self, delivery: &DeliveryState, family: &[DeliveryState]) -> bool {
        self.is_eligible(&delivery.row)
            && match self.status {
                Some(Status::Captured) => true,
                // Of an event's accepted deliveries, the first stands for all.
                Some(Status::Delivered) => {
                    self.is_accepted(delivery)
                        && !family
                            .iter()
                            .any(|other| other.row.id < delivery.row.id && self.is_accepted(other))
                }
                _ => self.misses(delivery).next().is_some(),
            }
    }

    fn is_eligible(&self, row: &DeliveryRow) -> bool {
        is_within(row, self.since, self.until) && row.is_event()
    }

    fn is_accepted(&self, DeliveryState { row, forwards }: &DeliveryState) -> bool {
        let counts = |forward: &ForwardRow| {
            forward.status == Status::Delivered
                && !forward.role.is_one_off
                && (row.status == Status::Delivered || Some(forward.key.destination) == self.destination)
        };
        self.is_eligible(row) && forwards.iter().any(counts)
    }

    /// The misses that have the status that was asked for, or whose delivery has it.
    pub fn misses(&self, delivery: &DeliveryState) -> impl Iterator<Item = ForwardRow> {
        let takes_all = self.status.is_none_or(|status| status == delivery.row.status);
        let is_asked_for = |forward: &ForwardRow| {
            Some(forward.status) == self.status && Some(forward.key.destination) == self.destination
        };
        let forwards = delivery
            .forwards
            .iter()
            .filter(|it| self.missed_by.is_none_or(|only| only == it.key.destination));
        forwards.copied().filter(move |it| // A probe that is on its way to the app would arrive twice.
it.is_dead_letter() && !it.is_leased && (takes_all || is_asked_for(it)))
    }

    /// Chooses where a dead letter is replayed to. If the destination that missed it was deleted, it
    /// goes to the destination that was asked for, or else to a live one of the same name. `deleted`
    /// holds those deleted destinations.
    pub fn targets_of_misses(
        &self,
        delivery: &DeliveryState,
        route: &Route,
        deleted: &[Destination],
    ) -> ReplayTargets {
        let namesake = |id: DestinationId| {
            let name = &deleted.iter().find(|destination| destination.id == id)?.name;
            route.destinations.iter().find(|live| live.name == *name).map(|live| live.id)
        };
        let mut targets = ReplayTargets::default();
        for miss in self.misses(delivery) {
            let missed_by = miss.key.destination;
            let to = if miss.role.is_deleted {
                self.destination.or_else(|| namesake(missed_by))
            } else {
                Some(missed_by)
            };
            if let Some(to) = to.filter(|to| self.destination.is_none_or(|only| only == *to)) {
                targets.to.push(to);
                targets.makes_up_for.push(missed_by);
            }
        }
        targets.to.sort();
        targets.to.dedup();
        targets
    }

    /// Chooses where a delivered or captured delivery is replayed to: every destination whose filter takes it, except
    /// those that skipped the event, and those to which an earlier bulk replay of this status has sent it.
    pub fn targets_of_backfill(
        &self,
        route: &Route,
        filtered_out: &[DestinationId],
        family: &[DeliveryState],
    ) -> ReplayTargets {
        let is_done = |copy: &DeliveryState, id: &DestinationId| {
            let mut own = copy.forwards.iter().filter(|forward| forward.key.destination == *id);
            own.any(|forward| copy.row.bulk_status == self.status || forward.status == Status::Skipped)
        };
        let mut to = recipients(&route.destination_ids(), filtered_out);
        to.retain(|id| self.destination.is_none_or(|only| only == *id));
        to.retain(|id| self.again || !family.iter().any(|copy| is_done(copy, id)));
        ReplayTargets { to, makes_up_for: Vec::new() }
    }
}
