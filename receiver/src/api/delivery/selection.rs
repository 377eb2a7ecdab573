//! The one selection that lists, exports, replays, recoveries and deletions all take.

use std::sync::Arc;

use hookshelf_base::{Invalid, Status};
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey};
use hookshelf_core::rules::search::Search;
use hookshelf_store::{NotReplayed, Reader};

use crate::api::ApiError;
use crate::api::input::empty_value;

const MOST_IDS: usize = 500;

/// Defines a query or a JSON body that has the selection and some fields of its own. serde cannot flatten one
/// struct into another and still refuse unknown names.
macro_rules! with_selection {
    (query $name:ident { $($own:tt)* }) => {
        with_selection!(
            #[derive(utoipa::IntoParams)] #[into_params(parameter_in = Query)]
            $name, String, |ids: String| $crate::api::delivery::selection::split_ids(&ids), { $($own)* }
        );
    };
    (body $name:ident { $($own:tt)* }) => {
        with_selection!(#[derive(utoipa::ToSchema)] $name, Vec<hookshelf_core::model::DeliveryId>, Ok, { $($own)* });
    };
    ($(#[$derive:meta])* $name:ident, $ids:ty, $read_ids:expr, { $($own:tt)* }) => {
        #[derive(serde::Deserialize)]
        $(#[$derive])*
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub(crate) struct $name {
            status: Option<hookshelf_base::Status>,
            /// Those that failed or died, and have not been replayed.
            unresolved: Option<bool>,
            /// Those whose sender got an error, and that have not been recovered.
            refused: Option<bool>,
            /// `*` stands for any text. With `refused=true`, it is the type that the request claims.
            event_type: Option<String>,
            event_id: Option<String>,
            /// Exactly this value of the endpoint's `account`.
            account: Option<String>,
            /// Exactly this value of the endpoint's `subject`.
            subject: Option<String>,
            /// Inclusive.
            since: Option<hookshelf_base::Time>,
            /// Exclusive.
            until: Option<hookshelf_base::Time>,
            /// Literal text in the body or the sub-path.
            q: Option<String>,
            /// Up to 20 terms that must all hold: a word, a `"quoted phrase"`, `/json/pointer=value` or
            /// `header:name=value`.
            search: Option<String>,
            /// The key of a failure group.
            failure: Option<hookshelf_core::model::FailureKey>,
            /// Up to 500 delivery ids. In a query, commas separate them.
            ids: Option<$ids>,
            $($own)*
        }

        impl $name {
            pub(crate) fn filter(&self) -> Result<hookshelf_core::rules::select::Filter, hookshelf_base::Invalid> {
                use $crate::api::delivery::selection::{check_ids, check_status, not_empty, parse_search};
                Ok(hookshelf_core::rules::select::Filter {
                    status: check_status(self.status)?,
                    unresolved: self.unresolved,
                    refused: self.refused,
                    event_type: not_empty("eventType", &self.event_type)?,
                    event_id: not_empty("eventId", &self.event_id)?,
                    account: not_empty("account", &self.account)?,
                    subject: not_empty("subject", &self.subject)?,
                    since: self.since,
                    until: self.until,
                    text: not_empty("q", &self.q)?,
                    search: self.search.as_deref().map(parse_search).transpose()?,
                    failure: self.failure,
                    ids: self.ids.clone().map(|ids| $read_ids(ids).and_then(check_ids)).transpose()?,
                    ..Default::default()
                })
            }
        }
    };
}
pub(in crate::api) use with_selection;

pub(crate) fn not_empty(name: &str, text: &Option<String>) -> Result<Option<String>, Invalid> {
    if text.as_deref() == Some("") { Err(empty_value(name)) } else { Ok(text.clone()) }
}

pub(crate) fn check_status(status: Option<Status>) -> Result<Option<Status>, Invalid> {
    if status == Some(Status::Skipped) {
        return Err(Invalid::new("status", "only a forward is skipped; its delivery is then captured"));
    }
    Ok(status)
}

pub(crate) fn parse_search(text: &str) -> Result<Arc<Search>, Invalid> {
    text.parse().map(Arc::new).map_err(|problem: String| Invalid::new("search", problem))
}

pub(crate) fn split_ids(text: &str) -> Result<Vec<DeliveryId>, Invalid> {
    let parse =
        |id: &str| id.parse().map_err(|_| Invalid::new("ids", format!("{id:?} is not the id of a delivery")));
    text.split(',').map(str::trim).filter(|id| !id.is_empty()).map(parse).collect()
}

pub(crate) fn check_ids(ids: Vec<DeliveryId>) -> Result<Vec<DeliveryId>, Invalid> {
    if (1..=MOST_IDS).contains(&ids.len()) {
        Ok(ids)
    } else {
        Err(Invalid::new("ids", format!("give 1 to {MOST_IDS} of them")))
    }
}

/// A `destinationId` beside a selection must be one of the endpoint's own.
pub(super) fn check_destination(
    reader: Reader<'_>,
    endpoint: EndpointKey,
    destination: Option<DestinationId>,
) -> Result<(), ApiError> {
    if let Some(id) = destination {
        reader
            .destination(id)?
            .filter(|found| found.endpoint == endpoint)
            .ok_or(NotReplayed::UnknownDestination)?;
    }
    Ok(())
}
