//! Sums up each endpoint in a word, from running counts alone.

use std::collections::HashSet;
use std::time::Duration;

use hookshelf_base::Time;
use hookshelf_core::model::{Destination, EndpointHealth, EndpointKey, Route};
use hookshelf_core::rules::stats::minute_of;

use crate::ops::upkeep::conditions::{REFUSAL_WINDOW, is_watched};
use crate::tables::Tally;
use crate::{Reader, Result};

const IDLE_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

fn is_failing(destination: &Destination) -> bool {
    let activity = &destination.activity;
    is_watched(destination)
        && (activity.is_down() || (destination.pending > 0 && activity.is_mostly_failing()))
}

impl Reader<'_> {
    /// For each route.
    pub fn health_of(&self, routes: &[Route], now: Time) -> Result<Vec<EndpointHealth>> {
        let keys = Vec::from_iter(routes.iter().map(|route| route.endpoint.key));
        let active: HashSet<EndpointKey> =
            self.rows.active_since(&keys, minute_of(now - IDLE_AFTER))?.into_iter().collect();
        let refusals = self.rows.refusals_since(minute_of(now - REFUSAL_WINDOW))?;
        let refused_lately: HashSet<EndpointKey> = refusals.iter().map(|it| it.endpoint).collect();
        let health = routes.iter().zip(self.rows.tallies(&keys)?).map(|(route, tallies)| {
            let (key, has) =
                (&route.endpoint.key, |tally: Tally| tallies.get(&tally).is_some_and(|count| *count != 0));
            // Anyone can cause a refusal, so one that was not even signed matters less than a failure.
            match () {
                () if has(Tally::Refused) && has(Tally::FirstRefused) => EndpointHealth::Refusing,
                () if has(Tally::Unresolved) || route.destinations.iter().any(is_failing) => {
                    EndpointHealth::Failing
                }
                () if has(Tally::Refused) && refused_lately.contains(key) => EndpointHealth::Refusing,
                () if active.contains(key) => EndpointHealth::Ok,
                () => EndpointHealth::Idle,
            }
        });
        Ok(health.collect())
    }
}
