//! Finds what is wrong now. It reads running counts and the fronts of queues, never a backlog.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{
    Alert, AlertKind, DeliveryId, Destination, DestinationId, DestinationKind, Endpoint, FailureKey,
};
use hookshelf_core::rules::alert_texts::{self as texts, Texts, subject};
use hookshelf_core::rules::alerts::Condition;
use hookshelf_core::rules::schedule::QueueDepths;
use hookshelf_core::rules::select::Subset;
use hookshelf_core::rules::stats::{minute_of, start_of};

use super::chores::LONGEST_WAIT_FOR_PULL;
use super::service::heartbeat_window;
use crate::ops::distinct;
use crate::tables::{FailureGroup, Order, Refusals, Tally};
use crate::{Reader, Result};

pub(crate) const REFUSAL_WINDOW: Duration = Duration::from_secs(15 * 60);
const LONGEST_DUE: Duration = Duration::from_secs(5 * 60);
const EXPIRY_NOTICE: Duration = Duration::from_secs(24 * 60 * 60);
/// As a rule the first is signed, and the others matter only once that is deleted.
const REFUSALS_LOOKED_AT: usize = 32;

fn condition(
    kind: AlertKind,
    about: (Option<&Endpoint>, Option<&Destination>),
    since: Time,
    count: i64,
    texts: Texts,
) -> Condition {
    let (endpoint_id, destination_id) = (about.0.map(|it| it.id), about.1.map(|it| it.id));
    let alert = Alert { kind, endpoint_id, destination_id, since, count, text: texts.firing };
    Condition { alert, all_clear: texts.all_clear, groups: Vec::new() }
}

/// Whether a destination can raise alerts. A paused destination or a listener cannot, since whoever paused it or
/// closed the laptop already knows.
pub(crate) fn is_watched(destination: &Destination) -> bool {
    destination.kind == DestinationKind::Push && !destination.settings.paused
}

impl Reader<'_> {
    /// The most urgent kinds come first. Where it cannot tell since when one holds, that is `now`.
    pub(crate) fn conditions(&self, now: Time) -> Result<Vec<Condition>> {
        let mut conditions = [
            self.missed(now)?,
            self.stalled(now)?,
            self.refused(now)?,
            self.expiring(now)?,
            self.silent(now)?,
            self.not_catching_up(now)?,
        ]
        .concat();
        if let Some(disk) = self.rows.disk_space().filter(|disk| disk.is_low()) {
            conditions.push(condition(AlertKind::DiskLow, (None, None), now, 0, texts::disk_low(disk)));
        }
        if self.rows.forwarders_seen(heartbeat_window(now))?.is_empty()
            && (self.rows.has_open_destination()? || self.rows.oldest_due_at(now)?.is_some())
        {
            let pending = self.pending_deliveries()?;
            conditions.push(condition(
                AlertKind::NoForwarder,
                (None, None),
                now,
                pending,
                texts::no_forwarder(),
            ));
        }
        conditions.sort_by_key(|it| (it.alert.kind, -it.alert.count));
        Ok(conditions)
    }

    /// Those of these destinations that can raise an alert.
    fn watched(&self, ids: &[DestinationId]) -> Result<Vec<(Endpoint, Destination)>> {
        self.with_endpoints(self.any_destinations(ids)?.into_iter().filter(is_watched).collect())
    }

    fn with_endpoints(&self, destinations: Vec<Destination>) -> Result<Vec<(Endpoint, Destination)>> {
        let endpoints = self.endpoints_by_key(&distinct(destinations.iter().map(|it| it.endpoint)))?;
        Ok(destinations
            .into_iter()
            .filter_map(|it| Some((endpoints.get(&it.endpoint)?.clone(), it)))
            .collect())
    }

    fn missed(&self, now: Time) -> Result<Vec<Condition>> {
        let mut groups: BTreeMap<DestinationId, Vec<(FailureGroup, i64)>> = BTreeMap::new();
        for (group, count) in self.rows.groups(None)? {
            groups.entry(group.destination).or_default().push((group, count));
        }
        let watched = self.watched(&Vec::from_iter(groups.keys().copied()))?;
        let largest = watched
            .iter()
            .filter_map(|(_, it)| groups[&it.id].iter().copied().max_by_key(|(_, count)| *count));
        let probe_times = self.probe_times(now)?;
        let largest = self.describe_groups(&largest.collect::<Vec<_>>(), &probe_times)?;
        let conditions = watched.iter().filter_map(|(endpoint, destination)| {
            let (own, largest) =
                (&groups[&destination.id], largest.iter().find(|it| it.destination_id == destination.id)?);
            let count = own.iter().map(|(_, count)| count).sum();
            let are_all_probed = own.iter().all(|(group, _)| probe_times.contains_key(&group.key));
            let texts = texts::missed(
                &subject(endpoint, Some(destination)),
                count,
                own.len(),
                largest,
                are_all_probed,
            );
            let found = condition(
                AlertKind::Missed,
                (Some(endpoint), Some(destination)),
                largest.first_at,
                count,
                texts,
            );
            Some(Condition { groups: own.iter().map(|(group, _)| group.key).collect(), ..found })
        });
        Ok(conditions.collect())
    }

    /// A destination that is down fails and has a backlog as a matter of course, and raises only `down`. One
    /// whose only line is blocked raises no `backlog`, which would blame its speed.
    fn stalled(&self, now: Time) -> Result<Vec<Condition>> {
        let watched = self.watched(&self.rows.busy_destinations()?)?;
        let depths = watched
            .iter()
            .map(|(_, it)| QueueDepths { retries_by_arrival: false, ..QueueDepths::oldest(it.id, 1) });
        let fronts = self.rows.fronts(&depths.collect::<Vec<_>>())?;
        let mut conditions = Vec::new();
        for ((endpoint, destination), fronts) in watched.iter().zip(fronts) {
            let (about, count) = ((Some(endpoint), Some(destination)), destination.pending);
            let subject = subject(endpoint, Some(destination));
            if destination.activity.is_down() {
                conditions.push(condition(AlertKind::Down, about, now, count, texts::down(&subject, count)));
                continue;
            }
            if count > 0 && destination.activity.is_mostly_failing() {
                conditions.push(condition(
                    AlertKind::Failing,
                    about,
                    now,
                    count,
                    texts::failing(&subject, count),
                ));
            }
            let blockers = self.blockers(destination)?;
            if let Some(first) = blockers.iter().map(|(retry, _)| retry.key.delivery).min() {
                let texts = texts::blocked(&subject, first, blockers.len());
                let blocked = condition(AlertKind::Blocked, about, now, count, texts);
                conditions.push(Condition { groups: vec![FailureKey(first.0)], ..blocked });
                if blockers.iter().all(|(_, lane)| lane.is_none()) {
                    continue;
                }
            }
            let due_at = fronts.idle(now).map(|forward| forward.next_attempt_at).min();
            if let Some(due_at) = due_at.filter(|due_at| now.since(*due_at) > LONGEST_DUE) {
                conditions.push(condition(
                    AlertKind::Backlog,
                    about,
                    due_at,
                    count,
                    texts::backlog(&subject, count),
                ));
            }
        }
        Ok(conditions)
    }

    /// A paused listener's deliveries never expire.
    fn expiring(&self, now: Time) -> Result<Vec<Condition>> {
        let mut listeners = self.any_destinations(
            &self.pulls_waiting_since(now - (LONGEST_WAIT_FOR_PULL - EXPIRY_NOTICE), now)?,
        )?;
        listeners.retain(|listener| !listener.settings.paused && !listener.deleted);
        let conditions = self.with_endpoints(listeners)?.into_iter().map(|(endpoint, listener)| {
            let texts = texts::expiring(&subject(&endpoint, Some(&listener)), listener.pending);
            condition(AlertKind::Expiring, (Some(&endpoint), Some(&listener)), now, listener.pending, texts)
        });
        Ok(conditions.collect())
    }

    fn refused(&self, now: Time) -> Result<Vec<Condition>> {
        let mut conditions = self.refused_lately(now)?;
        let known: HashSet<_> = conditions.iter().map(|it| it.alert.endpoint_id).collect();
        let refusing = self.rows.endpoints_with(Tally::FirstRefused)?;
        let endpoints = self.endpoints_by_key(&distinct(refusing.iter().map(|(key, _)| *key)))?;
        for (key, first) in refusing {
            let Some(endpoint) = endpoints.get(&key).filter(|it| !known.contains(&Some(it.id))) else {
                continue;
            };
            let mut walk = self.rows.walk(
                Some(&[key]),
                &[Subset::Refused],
                DeliveryId(first)..DeliveryId(i64::MAX),
                Order::OldestFirst,
            )?;
            if let Some(oldest) = self
                .rows
                .deliveries(&walk.take(REFUSALS_LOOKED_AT)?)?
                .iter()
                .find(|row| row.awaits_recovery())
            {
                let count = self.counts(key)?.refused;
                let texts = texts::awaiting_recovery(&subject(endpoint, None), count);
                conditions.push(condition(
                    AlertKind::Refused,
                    (Some(endpoint), None),
                    oldest.received_at,
                    count,
                    texts,
                ));
            }
        }
        Ok(conditions)
    }

    fn refused_lately(&self, now: Time) -> Result<Vec<Condition>> {
        let refusals = self.rows.refusals_since(minute_of(now - REFUSAL_WINDOW))?;
        let endpoints = self.endpoints_by_key(&distinct(refusals.iter().map(|it| it.endpoint)))?;
        let conditions = refusals.into_iter().filter_map(|Refusals { endpoint, first_minute, count }| {
            let endpoint = endpoints.get(&endpoint)?;
            let texts = texts::refused(&subject(endpoint, None), count);
            Some(condition(AlertKind::Refused, (Some(endpoint), None), start_of(first_minute), count, texts))
        });
        Ok(conditions.collect())
    }

    fn not_catching_up(&self, now: Time) -> Result<Vec<Condition>> {
        let states = self.rows.all_catch_ups()?.into_iter();
        let failing = Vec::from_iter(states.filter_map(|(key, state)| Some((key, state.alert_since(now)?))));
        let endpoints = self.endpoints_by_key(&distinct(failing.iter().map(|(key, _)| *key)))?;
        let conditions = failing.into_iter().filter_map(|(key, since)| {
            let endpoint = endpoints.get(&key)?;
            let texts = texts::catch_up_failed(&subject(endpoint, None));
            Some(condition(AlertKind::CatchUpFailed, (Some(endpoint), None), since, 0, texts))
        });
        Ok(conditions.collect())
    }

    fn silent(&self, now: Time) -> Result<Vec<Condition>> {
        let last_events = self.rows.last_events()?;
        let endpoints = self.endpoints_by_key(&distinct(last_events.iter().map(|(key, _)| *key)))?;
        let conditions = last_events.into_iter().filter_map(|(key, last_at)| {
            let endpoint = endpoints.get(&key)?;
            let expected = Duration::from_secs(endpoint.settings.expect_every_seconds?.into());
            let texts = || texts::silent(&subject(endpoint, None), expected);
            (now.since(last_at) > expected)
                .then(|| condition(AlertKind::Silent, (Some(endpoint), None), last_at, 0, texts()))
        });
        Ok(conditions.collect())
    }
}
