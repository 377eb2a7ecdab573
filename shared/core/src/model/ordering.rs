//! A destination's options for the order and the timing of its deliveries.

use std::time::Duration;

use hookshelf_base::{Invalid, Time, check_range};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DeliveryId, DestinationId, DestinationSettings, EndpointId, Selectors};

const HOUR_MS: u32 = 3_600_000;

/// `true` sends one at a time, in order of arrival. `subject` or `account` sends one at a time for each of those, and
/// all others side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected true, false, \"subject\" or \"account\"")]
pub enum Ordered {
    All(bool),
    By(#[schema(inline)] OrderedBy),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum OrderedBy {
    Subject,
    Account,
}

/// Of the deliveries with one subject and event type, only the newest is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Debounce {
    /// It goes once this long has passed with no newer one. Up to an hour.
    pub wait_ms: u32,
    /// It goes no later than this after the first. The default is 10 times `waitMs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wait_ms: Option<u32>,
}

/// A subject or an account whose deliveries wait behind one that is being retried.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blocked {
    pub endpoint_id: EndpointId,
    pub destination_id: DestinationId,
    pub account: Option<String>,
    /// `null` if the destination is ordered by account. Both are `null` if all its deliveries are in one line.
    pub subject: Option<String>,
    /// The one that is being retried.
    pub delivery_id: DeliveryId,
    pub event_type: Option<String>,
    pub attempts: u32,
    /// Of its last attempt; `null` if the app did not respond.
    pub status_code: Option<u16>,
    pub next_attempt_at: Time,
    /// How many wait behind it.
    pub waiting: i64,
}

impl Default for Ordered {
    fn default() -> Self {
        Self::All(false)
    }
}

impl Ordered {
    pub fn is_on(self) -> bool {
        self != Self::All(false)
    }

    pub fn is_one_at_a_time(self) -> bool {
        self == Self::All(true)
    }
}

impl Debounce {
    pub(crate) fn wait(self) -> Duration {
        Duration::from_millis(self.wait_ms.into())
    }

    pub(crate) fn longest_wait(self) -> Duration {
        self.max_wait_ms.map_or(self.wait() * 10, |millis| Duration::from_millis(millis.into()))
    }
}

impl DestinationSettings {
    /// Whether its forwards need places in line, which plain `ordered` does not.
    pub fn lines_up(&self) -> bool {
        matches!(self.ordered, Ordered::By(_)) || self.fair || self.holds_back()
    }

    fn holds_back(&self) -> bool {
        self.delay_ms.is_some_and(|delay| delay > 0) || self.debounce.is_some()
    }

    pub(super) fn check_ordering(&self) -> Result<(), Invalid> {
        if let Some(Debounce { wait_ms, max_wait_ms }) = self.debounce {
            check_range("debounce.waitMs", Some(wait_ms), 1..=HOUR_MS)?;
            check_range("debounce.maxWaitMs", max_wait_ms, wait_ms..=24 * HOUR_MS)?;
        }
        if self.ordered.is_on() && self.auto_replay == Some(true) {
            let problem = "cannot be set with ordered, since a replay would overtake; use holdWhenDown";
            return Err(Invalid::new("autoReplay", problem));
        }
        if self.ordered.is_one_at_a_time() && self.fair {
            return Err(Invalid::new(
                "fair",
                "cannot be set with ordered: true; order by account or by subject",
            ));
        }
        Ok(())
    }

    /// The options that cannot do what they are for.
    pub(super) fn ordering_problems(&self, selectors: &Selectors) -> impl Iterator<Item = &'static str> {
        let (lacks_subject, lacks_account) = (selectors.subject.is_empty(), selectors.account.is_empty());
        let problems = [
            (
                self.ordered == Ordered::By(OrderedBy::Subject) && lacks_subject,
                "keeps no order until the endpoint has a subject",
            ),
            (
                self.ordered == Ordered::By(OrderedBy::Account) && lacks_account,
                "keeps no order until the endpoint has an account",
            ),
            (self.fair && lacks_account, "cannot be fair until the endpoint has an account"),
            (self.debounce.is_some() && lacks_subject, "debounces nothing until the endpoint has a subject"),
            (
                self.holds_back() && self.responds_within_ms.is_some(),
                "holds back deliveries whose senders wait for its response",
            ),
        ];
        problems.into_iter().filter_map(|(applies, problem)| applies.then_some(problem))
    }
}
