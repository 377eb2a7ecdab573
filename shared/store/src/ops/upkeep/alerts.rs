//! Remembers which alerts have been announced, and queues their messages.
//!
//! It is all one note in the database. Every receiver works out the next version on a snapshot, and the one whose
//! replacement succeeds does the announcing. So each start and end is told once, with no leader.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{Alert, AlertKind, AlertMessage, AlertState, DestinationId, EndpointId};
use hookshelf_core::rules::alert_texts::{many, no_longer_watched};
use hookshelf_core::rules::alerts::{AlertRecord, Audience, Condition};
use hookshelf_core::rules::schedule::QueueDepths;
use serde::{Deserialize, Serialize};

use super::conditions::is_watched;
use crate::tables::Note;
use crate::{Reader, Result, StoreError, Txn};

/// Beyond these limits a chat's oldest messages are dropped.
const MOST_QUEUED: usize = 1000;
const LONGEST_QUEUED: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a message is left to the receiver that took it. It is longer than a POST may take.
const LEASE: Duration = Duration::from_secs(15);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(60);
/// A message is dropped when the chat has rejected it as invalid this often, so that it does not hold up those
/// behind it.
const MOST_REFUSALS: u32 = 8;

/// More alerts of one kind than this are summed up in one message.
const MOST_TOLD_SINGLY: usize = 10;
/// Once they are fewer, the rest get this long to end too.
const SUMMARY_LINGERS: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    records: Vec<AlertRecord>,
    /// One for each chat, by its place in `HOOKSHELF_ALERT_URL`, so that a corrected URL gets what waited for the wrong
    /// one. Each is sent in order, so that no all clear comes before its alert.
    queues: Vec<VecDeque<QueuedMessage>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedMessage {
    pub message: AlertMessage,
    id: u32,
    queued_at: Time,
    due_at: Time,
    failures: u32,
    #[serde(default)]
    refusals: u32,
}

/// A change to what is remembered. It counts only once [`Txn::save_alerts`] has taken it.
#[derive(Default)]
pub struct AlertRound {
    before: String,
    after: String,
    pub to_log: Vec<AlertMessage>,
    /// Each with its chat. This receiver is to send it, and then call [`Reader::plan_after_sending`].
    pub to_send: Vec<(usize, QueuedMessage)>,
}

fn subject(alert: &Alert) -> (AlertKind, Option<EndpointId>, Option<DestinationId>) {
    (alert.kind, alert.endpoint_id, alert.destination_id)
}

/// The alert that sums up all those of its kind.
fn summary(kind: AlertKind, count: usize, all: &[Condition], now: Time) -> Condition {
    let groups = all.iter().filter(|it| it.alert.kind == kind).flat_map(Condition::parts).collect();
    let texts = many(kind, count);
    let alert = Alert {
        kind,
        endpoint_id: None,
        destination_id: None,
        since: now,
        count: count as i64,
        text: texts.firing,
    };
    Condition { alert, all_clear: texts.all_clear, groups }
}

impl AlertRound {
    pub fn is_change(&self) -> bool {
        self.before != self.after
    }

    fn tell(
        &mut self,
        queues: &mut [VecDeque<QueuedMessage>],
        audience: Audience,
        message: AlertMessage,
        now: Time,
    ) {
        for queue in queues.iter_mut().filter(|_| audience.chat) {
            let (message, id) = (message.clone(), rand::random());
            queue.push_back(QueuedMessage {
                message,
                id,
                queued_at: now,
                due_at: now,
                failures: 0,
                refusals: 0,
            });
        }
        self.to_log.extend(audience.log.then_some(message));
    }

    fn ending_with(self, ledger: &Ledger) -> Result<Self> {
        let is_empty = ledger.records.is_empty() && ledger.queues.iter().all(VecDeque::is_empty);
        let after = if is_empty { Ok(String::new()) } else { serde_json::to_string(ledger) };
        Ok(Self { after: after.map_err(|error| StoreError::Other(error.to_string()))?, ..self })
    }
}

impl Reader<'_> {
    /// What is wrong now, the most urgent first.
    pub fn alerts(&self, now: Time) -> Result<Vec<Alert>> {
        let records = self.ledger()?.1.records.into_iter().filter(|record| record.noticed_at.is_some());
        let records: HashMap<_, AlertRecord> =
            records.map(|record| (subject(&record.alert), record)).collect();
        let mut alerts = Vec::new();
        for Condition { alert, .. } in self.conditions(now)? {
            let record = records.get(&subject(&alert));
            // Only the record tells for how long attempts have been failing.
            if !matches!(alert.kind, AlertKind::Failing | AlertKind::Blocked)
                || record.is_some_and(|record| record.is_logged)
            {
                let since = record.map_or(alert.since, |record| alert.since.min(record.alert.since));
                alerts.push(self.labelled(Alert { since, ..alert })?);
            }
        }
        Ok(alerts)
    }

    /// The ledger knows an endpoint by its id, which may be the secret part of its URL.
    fn labelled(&self, alert: Alert) -> Result<Alert> {
        Ok(Alert { endpoint_id: alert.endpoint_id.map(|id| self.label_of(id)).transpose()?, ..alert })
    }

    /// Works out which alerts have started or ended, and takes the next message that is due for each of so many chats.
    pub fn plan_alerts(&self, chats: usize, now: Time) -> Result<AlertRound> {
        let (mut round, mut ledger) = self.ledger()?;
        let Ledger { records, queues } = &mut ledger;
        queues.resize_with(chats.max(queues.len()), VecDeque::new);

        let (mut conditions, mut counts) = (self.conditions(now)?, BTreeMap::<AlertKind, usize>::new());
        for Condition { alert, .. } in conditions.iter().filter(|it| it.alert.endpoint_id.is_some()) {
            *counts.entry(alert.kind).or_default() += 1;
        }
        let crowded = counts.iter().filter(|(_, count)| **count > MOST_TOLD_SINGLY);
        let summaries = Vec::from_iter(crowded.map(|(kind, count)| summary(*kind, *count, &conditions, now)));
        conditions.extend(summaries);
        let ongoing = records.iter().filter(|it| it.noticed_at.is_some()).map(|it| &it.alert);
        let general =
            ongoing.chain(conditions.iter().map(|it| &it.alert)).filter(|it| it.endpoint_id.is_none());
        let summed_up: BTreeSet<AlertKind> = general.map(|it| it.kind).collect();

        let indexes: HashMap<_, usize> =
            records.iter().enumerate().map(|(index, it)| (subject(&it.alert), index)).collect();
        let mut holds = vec![false; records.len()];
        for condition in conditions {
            let record = match indexes.get(&subject(&condition.alert)) {
                Some(&index) => {
                    holds[index] = true;
                    &mut records[index]
                }
                None => records.push_mut(AlertRecord::new(&condition)),
            };
            let is_told = condition.alert.endpoint_id.is_none() || !summed_up.contains(&condition.alert.kind);
            let audience = record.hold(&condition, chats > 0 && is_told, now);
            round.tell(
                &mut queues[..chats],
                audience,
                record.message(condition.alert, AlertState::Firing),
                now,
            );
        }
        for (record, _) in
            records.iter_mut().zip(holds).filter(|(record, holds)| !holds && record.noticed_at.is_some())
        {
            let is_lingering = record.alert.endpoint_id.is_none()
                && counts.contains_key(&record.alert.kind)
                && now.distance(*record.cleared_at.get_or_insert(now)) < SUMMARY_LINGERS;
            if !is_lingering && let Some(text) = self.all_clear(record, now)? {
                let alert = Alert { text, count: 0, ..record.alert.clone() };
                let message = record.message(alert, AlertState::Resolved);
                round.tell(&mut queues[..chats], record.end(), message, now);
            }
        }
        records.retain(|record| !record.can_be_forgotten(now));

        for (chat, queue) in queues.iter_mut().enumerate() {
            queue.drain(..queue.len().saturating_sub(MOST_QUEUED));
            queue.retain(|queued| now.since(queued.queued_at) < LONGEST_QUEUED);
            if chat < chats {
                round.to_send.extend(self.take_due(queue, now)?.map(|queued| (chat, queued)));
            }
        }
        round.ending_with(&ledger)
    }

    /// Takes that chat's next message too, if one is due. `status_code` is `None` if the chat did not respond.
    pub fn plan_after_sending(
        &self,
        chat: usize,
        sent: &QueuedMessage,
        status_code: Option<u16>,
        now: Time,
    ) -> Result<AlertRound> {
        let (mut round, mut ledger) = self.ledger()?;
        if let Some(queue) = ledger.queues.get_mut(chat)
            && let Some(first) = queue.front_mut().filter(|first| first.id == sent.id)
        {
            first.due_at = now + LONGEST_RETRY_WAIT.min(Duration::from_secs(1 << first.failures.min(6)));
            first.failures += 1;
            first.refusals += u32::from(matches!(status_code, Some(400 | 413 | 422)));
            if matches!(status_code, Some(200..300)) || first.refusals >= MOST_REFUSALS {
                queue.pop_front();
            }
            round.to_send.extend(self.take_due(queue, now)?.map(|queued| (chat, queued)));
        }
        round.ending_with(&ledger)
    }

    fn take_due(&self, queue: &mut VecDeque<QueuedMessage>, now: Time) -> Result<Option<QueuedMessage>> {
        // A wait beyond the longest was set before the clock went back.
        let is_due = |queued: &&mut QueuedMessage| {
            queued.due_at <= now || queued.due_at.since(now) > LONGEST_RETRY_WAIT
        };
        let Some(next) = queue.front_mut().filter(is_due) else { return Ok(None) };
        next.due_at = now + LEASE;
        let message =
            AlertMessage { alert: self.labelled(next.message.alert.clone())?, ..next.message.clone() };
        Ok(Some(QueuedMessage { message, ..*next }))
    }

    fn ledger(&self) -> Result<(AlertRound, Ledger)> {
        let before = self.rows.note(Note::Alerts)?.unwrap_or_default();
        // If another release wrote what this one cannot read, the worst result is a message too many.
        let ledger = serde_json::from_str(&before).unwrap_or_default();
        Ok((AlertRound { before, ..AlertRound::default() }, ledger))
    }

    /// What to say of an alert whose condition no longer holds. `None` while the replays that cleared a `missed`
    /// are still on their way, since they may fail again.
    fn all_clear(&self, record: &mut AlertRecord, now: Time) -> Result<Option<String>> {
        let Alert { kind, endpoint_id, destination_id, .. } = record.alert;
        let endpoint = endpoint_id.map(|id| self.endpoint(id)).transpose()?;
        let destination = destination_id.map(|id| self.destination(id)).transpose()?;
        let is_unwatched = match (kind, endpoint, destination) {
            (_, Some(None), _) | (_, _, Some(None)) => true,
            (AlertKind::Expiring, _, Some(Some(listener))) => listener.settings.paused,
            (AlertKind::Failing, _, Some(Some(destination))) if is_watched(&destination) => {
                // It is no all clear if the attempts have only run out, or are held.
                let has_ended_badly = destination.activity.is_down()
                    || !self.rows.groups_at(&[destination.id])?.concat().is_empty();
                if record.is_logged && destination.activity.is_mostly_failing() && has_ended_badly {
                    return Ok(None);
                }
                false
            }
            (_, _, Some(Some(destination))) => !is_watched(&destination),
            (AlertKind::Silent, Some(Some(endpoint)), _) => endpoint.settings.expect_every_seconds.is_none(),
            (AlertKind::NoForwarder, ..) => self.status(now)?.forwarders.is_empty(),
            _ => false,
        };
        if is_unwatched {
            return Ok(Some(no_longer_watched(&record.alert.text)));
        }
        if let (AlertKind::Missed, Some(id)) = (kind, destination_id) {
            let cleared_at = *record.cleared_at.get_or_insert(now);
            let fronts = self.rows.fronts(&[QueueDepths::oldest(id, 1)])?.pop().unwrap_or_default();
            if fronts.all().any(|forward| forward.key.delivery.time() <= cleared_at) {
                return Ok(None);
            }
        }
        Ok(Some(record.all_clear.clone()))
    }
}

impl Txn<'_> {
    /// False, with nothing done, if another receiver was first.
    pub fn save_alerts(&mut self, round: &AlertRound) -> Result<bool> {
        self.rows.replace_note(Note::Alerts, &round.before, &round.after)
    }
}
