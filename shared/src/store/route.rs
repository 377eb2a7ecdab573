//! An endpoint with its destinations: all that decides where a delivery goes.

use std::sync::Arc;

use super::record::Fate;
use super::{Reader, Result, Txn};
use crate::model::{Destination, DestinationId, Endpoint, EndpointKey, Payload, Reason, Time};
use crate::outbound::Trust;

/// The endpoint's revision covers its destinations' settings too.
#[derive(Debug)]
pub struct Route {
    pub endpoint: Endpoint,
    pub destinations: Vec<Destination>,
}

impl Route {
    /// The destinations whose filter does not take this request. It may parse the body, so ingest
    /// calls it before it takes the write lock.
    pub fn filtered_out(&self, event_type: Option<&str>, payload: &Payload) -> Vec<DestinationId> {
        let refuses = |destination: &&Destination| {
            destination.settings.filter.as_ref().is_some_and(|filter| !filter.matches(event_type, payload))
        };
        self.destinations.iter().filter(refuses).map(|destination| destination.id).collect()
    }

    pub(super) fn body_conditions(&self) -> i64 {
        self.destinations
            .iter()
            .filter_map(|destination| Some(destination.settings.filter.as_ref()?.body.as_ref()?.len() as i64))
            .sum()
    }

    pub(super) fn takers(&self, filtered_out: &[DestinationId]) -> Vec<DestinationId> {
        self.destinations
            .iter()
            .map(|destination| destination.id)
            .filter(|id| !filtered_out.contains(id))
            .collect()
    }

    pub(super) fn fate(&self, takers: Vec<DestinationId>) -> Fate {
        match (takers.is_empty(), self.destinations.is_empty()) {
            (false, _) => Fate::Forwarded(takers),
            (true, true) => Fate::Captured(Reason::NoDestination),
            (true, false) => Fate::Captured(Reason::Filtered),
        }
    }

    pub(super) fn goes_stale(
        &self,
        trust: &Trust,
        payload: &Payload,
        to: &[DestinationId],
        now: Time,
    ) -> bool {
        let chosen = self.destinations.iter().filter(|destination| to.contains(&destination.id));
        trust.goes_stale(
            payload,
            &self.endpoint.settings,
            chosen.map(|destination| &destination.settings),
            now,
        )
    }
}

impl Reader<'_> {
    pub fn route_of(&self, endpoint: Endpoint) -> Result<Route> {
        Ok(Route { destinations: self.destinations(endpoint.key)?, endpoint })
    }

    pub(super) fn route_by_key(&self, key: EndpointKey) -> Result<Option<Route>> {
        self.endpoint_by_key(key)?.map(|endpoint| self.route_of(endpoint)).transpose()
    }
}

impl Txn<'_> {
    /// `None` if the endpoint was deleted.
    pub(super) fn route(&mut self, key: EndpointKey) -> Result<Option<Arc<Route>>> {
        if let Some(route) = self.ledger.routes.get(&key) {
            return Ok(route.clone());
        }
        let route = self.route_by_key(key)?.map(Arc::new);
        self.ledger.routes.insert(key, route.clone());
        Ok(route)
    }
}
