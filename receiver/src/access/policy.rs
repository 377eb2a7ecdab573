//! What each role may do.

use actix_web::http::StatusCode;
use hookshelf_base::MASK;
use hookshelf_core::api::{DestinationView, EndpointView};
use hookshelf_core::config::Object;
use hookshelf_core::model::Role::{self, Admin, Listener, Monitor, Operator, Viewer};
use hookshelf_core::model::{Destination, DestinationSettings, DestinationUrl, EndpointId, Owner};
use hookshelf_core::rules::masks::Masks;
use strum::IntoEnumIterator;

use super::Caller;
use crate::error::ApiError;

/// What a route does, as far as roles are concerned. The table of routes gives each one its action.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Action {
    /// Needs no token.
    Open,
    /// See how things are going, without any request's or response's text.
    Watch,
    /// Read deliveries and destinations.
    Read,
    CreateDestination,
    UpdateDestination,
    /// Claim from a destination, settle its attempts, or delete it.
    Listen,
    ReplayOne,
    /// Replay in bulk, recover, or retry now.
    Resend,
    Administer,
}

const LISTENERS_FIELDS: &[&str] = &[
    "name",
    "kind",
    "filter",
    "headers",
    "retry",
    "signing",
    "signingSecret",
    "previousSigningSecret",
    "paused",
    "maxConcurrency",
    "maxPerSecond",
    "ordered",
    "fair",
    "delayMs",
    "debounce",
    "holdWhenDown",
    "host",
    "timeoutMs",
    "retryOn",
    "titleCaseHeaders",
    "autoReplay",
];

impl Action {
    /// The names of those that the role may do.
    pub(crate) fn allowed_for(role: Role) -> Vec<String> {
        Self::iter().filter(|action| action.is_allowed_for(role)).map(|action| action.to_string()).collect()
    }

    fn is_allowed_for(self, role: Role) -> bool {
        self.roles().iter().any(|needed| role.includes(*needed))
    }

    /// The lowest roles that may do it. Any role that includes one of them may do it too.
    fn roles(self) -> &'static [Role] {
        match self {
            Self::Open | Self::Watch => &[Monitor],
            Self::Read => &[Viewer],
            Self::CreateDestination | Self::Listen => &[Listener],
            Self::UpdateDestination => &[Listener, Operator],
            Self::ReplayOne | Self::Resend => &[Operator],
            Self::Administer => &[Admin],
        }
    }

    /// The fields that a role may send, unless it may send all.
    fn fields_for(self, role: Role) -> Option<&'static [&'static str]> {
        match (self, role) {
            (_, Admin) => None,
            (Self::CreateDestination | Self::UpdateDestination, Listener) => Some(LISTENERS_FIELDS),
            (Self::UpdateDestination, _) => Some(&["paused"]),
            (Self::ReplayOne, _) => Some(&["destinationId", "signing"]),
            _ => None,
        }
    }
}

/// Proof that a role may use a route. The gate puts it in the request, so that the body's fields can be checked later.
#[derive(Clone, Copy)]
pub(crate) struct Permit {
    action: Action,
    role: Role,
}

fn forbidden(what: &str, needed: &[Role], role: Role) -> ApiError {
    let needed = needed.iter().map(Role::to_string).collect::<Vec<_>>().join(" or ");
    let message = format!("{what} needs the role {needed}, and this token has the role {role}.");
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", message)
}

impl Permit {
    pub(crate) fn new(action: Action, role: Role) -> Result<Self, ApiError> {
        if action.is_allowed_for(role) {
            Ok(Self { action, role })
        } else {
            Err(forbidden("This", action.roles(), role))
        }
    }

    pub(crate) fn check_fields(self, fields: &Object) -> Result<(), ApiError> {
        let Some(allowed) = self.action.fields_for(self.role) else { return Ok(()) };
        // A null clears a setting in an update, so it needs permission there. Elsewhere it means the same as no field.
        let mut given =
            fields.iter().filter(|(_, value)| !value.is_null() || self.action == Action::UpdateDestination);
        if let Some((name, _)) = given.find(|(name, _)| !allowed.contains(&name.as_str())) {
            return Err(forbidden(&format!("The field {name:?}"), &[Admin], self.role).at(name));
        }
        if self.action == Action::CreateDestination && fields.get("kind").is_none_or(|kind| kind != "pull") {
            return Err(
                forbidden("A destination that is not of the kind pull", &[Admin], self.role).at("kind")
            );
        }
        Ok(())
    }

    /// Whether the permit covers only the destinations that the caller owns.
    pub(crate) fn needs_ownership(self) -> bool {
        self.role == Listener && self.action.roles().contains(&Listener)
    }
}

pub(crate) fn check_owner(caller: &Caller, destination: &Destination) -> Result<(), ApiError> {
    match &destination.settings.owner {
        Some(owner) if Some(owner.id) == caller.identity.token_id => Ok(()),
        Some(Owner { id, name }) => {
            Err(forbidden(&format!("A destination of the token {name} ({id})"), &[Admin], Listener))
        }
        None => Err(forbidden("A destination that an admin created", &[Admin], Listener)),
    }
}

/// A destination's path, query, script and `auth` may each hold a key, so only an admin sees them. A monitor sees no text that
/// could quote a request or a response.
pub(crate) fn hide_destination_from(role: Role, masks: &Masks<'_>, destination: &mut DestinationView) {
    let DestinationView {
        settings: DestinationSettings { url, filter, headers, transform, auth, .. },
        last_error,
        ..
    } = destination;
    auth.take_if(|_| role != Admin);
    if role == Monitor {
        (*url, *filter, *last_error, *transform) = (None, None, None, None);
        headers.clear();
    } else if role != Admin {
        *url = url.as_ref().map(DestinationUrl::shown_origin);
        *transform = transform.as_ref().map(|_| MASK.into());
        last_error.iter_mut().for_each(|error| masks.hide_in_response(error));
    }
}

/// `label` is what a monitor gets in place of the endpoint's id.
pub(crate) fn hide_from(role: Role, label: EndpointId, endpoint: &mut EndpointView) {
    if role == Monitor {
        (endpoint.settings.scheme, endpoint.settings.response) = (None, None);
        endpoint.warnings.clear();
        endpoint.settings.provider_api = None;
        endpoint.catch_up.iter_mut().flat_map(|it| &mut it.error).for_each(|error| *error = MASK.into());
        if label != endpoint.id {
            (endpoint.url, endpoint.id) = (endpoint.url.replace(&endpoint.id.to_string(), MASK), label);
            endpoint.destinations.iter_mut().for_each(|destination| destination.endpoint_id = label);
        }
    }
}
