//! What each role may do. A route or a field that is not listed here is for admins alone.

use actix_web::http::StatusCode;
use hookshelf_shared::api::{DestinationView, EndpointView};
use hookshelf_shared::config::Object;
use hookshelf_shared::model::Role::{self, Admin, Listener, Monitor, Operator, Viewer};
use hookshelf_shared::model::{Destination, Owner};

use super::Caller;
use crate::error::ApiError;

/// The routes that need no token, by their operation ids.
pub const OPEN: [&str; 3] = ["health", "ready", "sign_in"];

const LISTENERS_FIELDS: &[&str] = &[
    "name",
    "kind",
    "filter",
    "headers",
    "retry",
    "signing",
    "signingSecret",
    "paused",
    "maxConcurrency",
    "maxPerSecond",
    "ordered",
    "holdWhenDown",
    "host",
    "timeoutMs",
    "retryOn",
    "titleCaseHeaders",
];

/// The lowest roles that may use a route. Any role that includes one of them may use it too.
fn roles_for(operation: &str) -> &'static [Role] {
    match operation {
        "get_session" | "sign_out" | "get_openapi" | "list_providers" | "list_endpoints" | "get_endpoint"
        | "get_traffic" | "get_stats" | "list_alerts" | "get_status" | "get_metrics" => &[Monitor],
        "get_destination"
        | "list_deliveries"
        | "list_endpoint_deliveries"
        | "export_deliveries"
        | "get_delivery"
        | "get_body"
        | "get_details"
        | "get_curl"
        | "get_diagnosis"
        | "list_failures"
        | "stream_events" => &[Viewer],
        "create_destination" | "delete_destination" | "claim_forward" | "settle_forward" => &[Listener],
        "update_destination" => &[Listener, Operator],
        "replay_delivery" | "replay_endpoint" | "recover" | "retry_destination" => &[Operator],
        _ => &[Admin],
    }
}

/// The fields that a role may send to a route, unless it may send all.
fn fields_for(operation: &str, role: Role) -> Option<&'static [&'static str]> {
    match (operation, role) {
        (_, Admin) => None,
        ("create_destination" | "update_destination", Listener) => Some(LISTENERS_FIELDS),
        ("update_destination", _) => Some(&["paused"]),
        ("replay_delivery", _) => Some(&["destinationId", "signing"]),
        _ => None,
    }
}

/// Proof that a role may use a route. The gate puts it in the request, so that the body's fields can be checked later.
#[derive(Clone, Copy)]
pub struct Permit {
    operation: &'static str,
    role: Role,
}

fn forbidden(what: &str, needed: &[Role], role: Role) -> ApiError {
    let needed = needed.iter().map(Role::to_string).collect::<Vec<_>>().join(" or ");
    let message = format!("{what} needs the role {needed}, and this token has the role {role}.");
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", message)
}

impl Permit {
    pub fn new(operation: &'static str, role: Role) -> Result<Self, ApiError> {
        let needed = roles_for(operation);
        if needed.iter().any(|needed| role.includes(*needed)) {
            Ok(Self { operation, role })
        } else {
            Err(forbidden("This", needed, role))
        }
    }

    pub fn check_fields(self, fields: &Object) -> Result<(), ApiError> {
        let Some(allowed) = fields_for(self.operation, self.role) else { return Ok(()) };
        // A null clears a setting in an update, so it needs permission there. Elsewhere it means the same as no field.
        let mut given =
            fields.iter().filter(|(_, value)| !value.is_null() || self.operation == "update_destination");
        if let Some((name, _)) = given.find(|(name, _)| !allowed.contains(&name.as_str())) {
            return Err(forbidden(&format!("The field {name:?}"), &[Admin], self.role).at(name));
        }
        if self.operation == "create_destination" && fields.get("kind").is_none_or(|kind| kind != "pull") {
            return Err(
                forbidden("A destination that is not of the kind pull", &[Admin], self.role).at("kind")
            );
        }
        Ok(())
    }

    /// Whether the permit covers only the destinations that the caller owns.
    pub fn needs_ownership(self) -> bool {
        self.role == Listener && roles_for(self.operation).contains(&Listener)
    }
}

pub fn check_owner(caller: &Caller, destination: &Destination) -> Result<(), ApiError> {
    match &destination.settings.owner {
        Some(owner) if Some(owner.id) == caller.identity.token_id => Ok(()),
        Some(Owner { id, name }) => {
            Err(forbidden(&format!("A destination of the token {name} ({id})"), &[Admin], Listener))
        }
        None => Err(forbidden("A destination that an admin created", &[Admin], Listener)),
    }
}

/// A monitor sees how an endpoint is doing. It sees no text that could quote a request, a response or a URL's query.
pub fn hide_from(role: Role, endpoint: &mut EndpointView) {
    if role == Monitor {
        (endpoint.forward_url, endpoint.scheme, endpoint.response) = (None, None, None);
        endpoint.warnings.clear();
        for DestinationView { url, filter, headers, last_error, transform, .. } in &mut endpoint.destinations
        {
            (*url, *filter, *last_error, *transform) = (None, None, None, None);
            headers.clear();
        }
    }
}
