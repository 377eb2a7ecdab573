//! An endpoint with its destinations: all that decides where a delivery goes.

use super::{Destination, DestinationId, Endpoint, Filters, Payload, RespondFrom};

/// What is stored for `respondFrom` when the user has given no `withinMs`.
const UNSET_WAIT_MS: u32 = 2500;
/// Of the provider's deadline, for the way there and back.
const NETWORK_MARGIN_MS: u32 = 500;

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
        Filters::new(
            &self.endpoint.settings,
            filters.filter_map(|it| Some((it.id, it.settings.filter.as_ref()?))),
        )
    }

    /// The destinations whose filter does not take this request. It may read the whole body, so it
    /// does not belong inside a write transaction.
    pub fn filtered_out(&self, event_type: Option<&str>, payload: &Payload) -> Vec<DestinationId> {
        self.filters().filtered_out(event_type, payload)
    }

    /// The destination whose response senders wait for, and for how many milliseconds.
    pub fn responder(&self) -> Option<(&Destination, u32)> {
        let (responder, stored) =
            self.destinations.iter().find_map(|it| Some((it, it.settings.responds_within_ms?)))?;
        let is_unset = stored == UNSET_WAIT_MS && !responder.settings.is_wait_chosen;
        Some((responder, if is_unset { self.usual_wait_ms() } else { stored }))
    }

    fn usual_wait_ms(&self) -> u32 {
        self.endpoint
            .settings
            .provider
            .map_or(UNSET_WAIT_MS, |provider| provider.deadline_ms - NETWORK_MARGIN_MS)
    }

    pub(crate) fn clear_responder(&mut self) {
        for Destination { settings, .. } in &mut self.destinations {
            (settings.responds_within_ms, settings.is_wait_chosen) = (None, false);
        }
    }

    pub(crate) fn set_responder(&mut self, index: usize, within_ms: Option<u32>) {
        let is_wait_chosen = within_ms == Some(UNSET_WAIT_MS) && self.usual_wait_ms() != UNSET_WAIT_MS;
        let settings = &mut self.destinations[index].settings;
        (settings.responds_within_ms, settings.is_wait_chosen) =
            (within_ms.or(Some(UNSET_WAIT_MS)), is_wait_chosen);
    }

    pub fn respond_from(&self) -> Option<RespondFrom> {
        let (destination, within_ms) = self.responder()?;
        Some(RespondFrom { destination: destination.name.clone()?, within_ms: Some(within_ms) })
    }

    /// If the settings of the endpoint or of any destination cannot be read, returns the reason. No new delivery can
    /// be routed while that lasts.
    pub fn set_aside(&self) -> Option<&str> {
        let of_destination = || self.destinations.iter().find_map(|it| it.set_aside.as_deref());
        self.endpoint.set_aside.as_deref().or_else(of_destination)
    }

    /// Likely mistakes in the endpoint's settings and its destinations'.
    pub fn warnings(&self, server_body_limit: Option<usize>) -> Vec<String> {
        let settings = &self.endpoint.settings;
        let aging = self.destinations.iter().filter(|it| it.settings.holds_past_signed_time(settings));
        let aging = aging.map(|destination| {
            format!(
                "The destination {} holds deliveries while the app is down, and their signatures expire \
                 within minutes. Set its signing to auto, or an app that verifies will refuse them after \
                 an outage.",
                destination.name.as_deref().unwrap_or_default()
            )
        });
        let of_tls = self.destinations.iter().filter_map(tls_warning);
        let of_filters = self.destinations.iter().filter_map(|it| {
            let invalid = it.settings.filter.as_ref()?.check_can_match(settings).err()?;
            Some(format!("The destination {} gets nothing: {invalid}.", it.name.as_deref()?))
        });
        let selectors = settings.selectors();
        let of_ordering = self.destinations.iter().flat_map(|it| {
            let name = it.name.as_deref().unwrap_or_default();
            it.settings
                .ordering_problems(&selectors)
                .map(move |problem| format!("The destination {name} {problem}."))
        });
        settings
            .warnings(server_body_limit)
            .into_iter()
            .chain(of_ordering)
            .chain(aging)
            .chain(of_tls)
            .chain(of_filters)
            .collect()
    }

    pub fn destination_ids(&self) -> Vec<DestinationId> {
        self.destinations.iter().map(|destination| destination.id).collect()
    }
}

fn tls_warning(Destination { name, settings, .. }: &Destination) -> Option<String> {
    let (url, tls) = (settings.url.as_ref()?, settings.tls.as_ref()?);
    let problem = if !url.is_https() {
        "has tls settings, which have no effect until its URL starts with https://"
    } else if tls.insecure {
        "has tls.insecure, so anyone on the way can read its deliveries. Give tls.ca instead"
    } else {
        return None;
    };
    Some(format!("The destination {} {problem}.", name.as_deref()?))
}
