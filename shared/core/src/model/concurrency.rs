//! How many attempts a destination may have at once, and why.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Destination, DestinationKind};
use crate::rules::concurrency::FIRST_LIMIT;
use crate::rules::short_hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Concurrency {
    /// Unless a setting of the destination decides it, it holds for each forwarder, and the destinations at one host
    /// and port share it.
    pub limit: usize,
    pub reason: LimitReason,
}

/// `start`: nothing has changed it yet. `keeps_up`: the app kept its pace under a backlog. `slower`: its latency grew.
/// `overloaded`: it responded with 429 or 503. `timeouts`: attempts timed out. `down`: it is being probed. The others
/// name a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LimitReason {
    Start,
    KeepsUp,
    Slower,
    Overloaded,
    Timeouts,
    Down,
    Ordered,
    MaxConcurrency,
    BatchSize,
}

/// What one forwarder reports of its limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForwarderLimits {
    pub batch_size: Option<usize>,
    /// By a hash of the origin, since URLs may be stored encrypted. Those at the start are left out.
    pub origins: BTreeMap<i64, Concurrency>,
}

impl Concurrency {
    pub(crate) const FIRST: Self = Self { limit: FIRST_LIMIT, reason: LimitReason::Start };

    /// The lowest that any of these forwarders has reported. `None` for a listener's destination.
    pub fn of(destination: &Destination, forwarders: &[ForwarderLimits]) -> Option<Self> {
        let url = destination.settings.url.as_ref().filter(|_| destination.kind == DestinationKind::Push)?;
        if let Some(limit) = destination.concurrency() {
            let reason = match () {
                () if destination.settings.ordered.is_one_at_a_time() => LimitReason::Ordered,
                () if destination.activity.is_down() => LimitReason::Down,
                () => LimitReason::MaxConcurrency,
            };
            return Some(Self { limit, reason });
        }
        let reported = forwarders.iter().filter_map(|it| match it.batch_size {
            Some(limit) => Some(Self { limit, reason: LimitReason::BatchSize }),
            None => it.origins.get(&short_hash(&url.origin())).copied(),
        });
        Some(reported.min_by_key(|it| it.limit).unwrap_or(Self::FIRST))
    }
}
