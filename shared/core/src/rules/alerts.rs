//! When an alert is announced: once at its start and once at its end, however often it is looked at.

use std::collections::HashSet;
use std::time::Duration;

use hookshelf_base::Time;
use serde::{Deserialize, Serialize};

use crate::model::{Alert, AlertKind, AlertMessage, AlertState, FailureKey};

/// A `missed` or `refused` alert waits this long before its first message, because more failures usually follow and
/// the message should count them.
const FIRST_MESSAGE_DELAY: Duration = Duration::from_secs(2);
/// A `no_forwarder` alert waits this long, so that restarting a forwarder raises none.
const FORWARDER_RESTART_GRACE: Duration = Duration::from_secs(5);
/// Attempts must have mostly failed for this long, so that restarting an app raises no `failing` or `blocked`.
const FAILING_FOR: Duration = Duration::from_secs(60);
const BETWEEN_NEW_GROUPS: Duration = Duration::from_secs(15 * 60);
/// The shortest time between two `refused` messages to the chat. It is long because anyone can cause a refusal.
const BETWEEN_REFUSALS: Duration = Duration::from_secs(60 * 60);

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct DiskSpace {
    pub free: u64,
    pub total: u64,
}

impl DiskSpace {
    pub fn is_low(self) -> bool {
        self.free < self.total / 10 && self.free < 2 << 30
    }
}

/// Something that is wrong now.
#[derive(Clone, Debug)]
pub struct Condition {
    pub alert: Alert,
    /// What to say once it is over.
    pub all_clear: String,
    /// The failure groups behind a `missed` alert, the oldest delivery behind a `blocked` one, or the
    /// [`Condition::parts`] of those that it sums up.
    pub groups: Vec<FailureKey>,
}

impl Condition {
    /// What a summary must have covered to have told of this.
    pub fn parts(&self) -> Vec<FailureKey> {
        let whole = format!("{:?} {:?}", self.alert.endpoint_id, self.alert.destination_id);
        if self.groups.is_empty() { vec![FailureKey(super::short_hash(&whole))] } else { self.groups.clone() }
    }
}

/// What is remembered of one alert.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AlertRecord {
    /// As it was when it was first noticed.
    pub alert: Alert,
    pub all_clear: String,
    /// `None` once it has ended.
    pub noticed_at: Option<Time>,
    /// Since when its condition has not held.
    pub cleared_at: Option<Time>,
    pub is_logged: bool,
    is_sent: bool,
    sent_at: Option<Time>,
    /// The failure groups that earlier messages covered. A new group leads to another message.
    groups: Vec<FailureKey>,
}

/// Who is told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Audience {
    pub log: bool,
    pub chat: bool,
}

impl AlertRecord {
    pub fn new(condition: &Condition) -> Self {
        let (noticed_at, cleared_at, is_logged, is_sent, sent_at, groups) = Default::default();
        let Condition { alert, all_clear, .. } = condition.clone();
        Self { alert, all_clear, noticed_at, cleared_at, is_logged, is_sent, sent_at, groups }
    }

    /// It must be asked before [`Self::end`].
    pub fn message(&self, alert: Alert, state: AlertState) -> AlertMessage {
        AlertMessage { alert, state, incident: self.noticed_at.unwrap_or_default().0.to_string() }
    }

    fn has_rested(&self, rest: Duration, now: Time) -> bool {
        self.sent_at.is_none_or(|sent_at| now.distance(sent_at) >= rest)
    }

    /// Records that the alert's condition holds now, and returns who must be told.
    pub fn hold(&mut self, condition: &Condition, has_chat: bool, now: Time) -> Audience {
        if self.noticed_at.is_none() {
            *self = Self { noticed_at: Some(now), sent_at: self.sent_at, ..Self::new(condition) };
        }
        self.cleared_at = None;
        let present: HashSet<&FailureKey> = condition.groups.iter().collect();
        self.groups.retain(|group| present.contains(group));
        // Deliveries that fail once each, one after another, block nothing for long.
        if self.alert.kind == AlertKind::Blocked && !self.is_logged && self.groups.is_empty() {
            (self.noticed_at, self.groups) = (Some(now), condition.groups.clone());
        }
        let delay = match self.alert.kind {
            AlertKind::Missed | AlertKind::Refused => FIRST_MESSAGE_DELAY,
            AlertKind::NoForwarder => FORWARDER_RESTART_GRACE,
            AlertKind::Failing | AlertKind::Blocked => FAILING_FOR,
            _ => Duration::ZERO,
        };
        if !self.is_logged && self.noticed_at.is_some_and(|noticed_at| now.distance(noticed_at) < delay) {
            return Audience::default();
        }
        let is_refusal = self.alert.kind == AlertKind::Refused;
        let is_news =
            !self.is_sent || (self.groups.len() < present.len() && self.has_rested(BETWEEN_NEW_GROUPS, now));
        let is_worth_a_message = is_news && (!is_refusal || self.has_rested(BETWEEN_REFUSALS, now));
        let chat = has_chat && is_worth_a_message;
        if chat {
            (self.is_sent, self.sent_at, self.groups) = (true, Some(now), condition.groups.clone());
        }
        Audience { log: !std::mem::replace(&mut self.is_logged, true), chat }
    }

    /// Notes that it is over. Only those who heard of its start are told.
    pub fn end(&mut self) -> Audience {
        (self.noticed_at, self.cleared_at) = (None, None);
        Audience { log: std::mem::take(&mut self.is_logged), chat: std::mem::take(&mut self.is_sent) }
    }

    pub fn can_be_forgotten(&self, now: Time) -> bool {
        self.noticed_at.is_none()
            && (self.alert.kind != AlertKind::Refused || self.has_rested(BETWEEN_REFUSALS, now))
    }
}
