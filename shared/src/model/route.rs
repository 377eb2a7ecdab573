//! An endpoint with its destinations: all that decides where a delivery goes.

use super::{Destination, DestinationId, Endpoint, Filters, Payload};

/// The endpoint's revision covers its destinations' settings too.
#[derive(Clone, Debug)]
pub struct Route {
    pub endpoint: Endpoint,
    /// Oldest first.
    pub destinations: Vec<Destination>,
}

impl Route {
    /// Prepares the destinations' filters, for a caller that has many requests to apply them to.
    pub fn filters(&self) -> Filters {
        let filters = self.destinations.iter();
        Filters::new(filters.filter_map(|it| Some((it.id, it.settings.filter.as_ref()?))))
    }

    /// The destinations whose filter does not take this request. It may read the whole body, so it
    /// does not belong inside a write transaction.
    pub fn filtered_out(&self, event_type: Option<&str>, payload: &Payload) -> Vec<DestinationId> {
        self.filters().filtered_out(event_type, payload)
    }

    /// Why nothing can be decided about a new delivery: a part of the settings cannot be read.
    pub fn set_aside(&self) -> Option<&str> {
        let of_destination = || self.destinations.iter().find_map(|it| it.set_aside.as_deref());
        self.endpoint.set_aside.as_deref().or_else(of_destination)
    }

    pub(crate) fn destination_ids(&self) -> Vec<DestinationId> {
        self.destinations.iter().map(|destination| destination.id).collect()
    }
}
