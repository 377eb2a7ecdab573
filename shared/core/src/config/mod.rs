//! The rules for creating and changing endpoints and destinations.
//!
//! Each change turns a [`Route`](crate::model::Route) as it stands into the route as it should be,
//! with no database involved. The store then saves the difference.

mod apply;
mod destination;
mod endpoint;
mod error;
mod fields;

pub use apply::{RouteChange, plan_apply};
pub use destination::{DESTINATION_FIELDS, DestinationFields, add_destination, change_destination};
pub use endpoint::{ENDPOINT_FIELDS, EndpointFields, change_endpoint, new_endpoint};
pub use error::ConfigError;
pub use fields::{Object, describe_error, from_object};

use crate::model::{DestinationId, EndpointKey};

/// These stand in for the ids that the store gives when it saves.
pub(crate) const UNSAVED_ENDPOINT: EndpointKey = EndpointKey(0);
pub const UNSAVED_DESTINATION: DestinationId = DestinationId(0);
