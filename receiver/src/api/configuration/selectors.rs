//! Trying selectors on stored events before they are saved.

use actix_web::HttpResponse;
use hookshelf_core::model::{EndpointId, Previewed};
use hookshelf_signature::OneOrMore;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::endpoints;
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::{Fields, Id, Json};

/// Each stands in for the endpoint's own. One that is left out follows the provider.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SelectorFields {
    #[schema(inline)]
    account: Option<OneOrMore>,
    #[schema(inline)]
    subject: Option<OneOrMore>,
    #[schema(inline)]
    event_time: Option<OneOrMore>,
}

impl Fields for SelectorFields {}

#[derive(Serialize, ToSchema)]
struct SelectorPreview {
    /// Newest first.
    deliveries: Vec<Previewed>,
}

/// Show what selectors find in an endpoint's newest 20 events. Nothing is saved.
#[utoipa::path(post, tag = "endpoints", path = "/api/endpoints/{id}/preview", params(("id" = EndpointId, Path)),
    request_body = Option<SelectorFields>, responses((status = 200, description = "What they find", body = SelectorPreview)))]
pub(crate) async fn preview_selectors(
    call: Call,
    Id(id): Id<EndpointId>,
    Json(fields): Json<SelectorFields>,
) -> ApiResult {
    let deliveries = call.db.scan(move |reader| {
        let mut endpoint = endpoints::find_readable(reader, id)?.endpoint;
        let settings = &mut endpoint.settings;
        (settings.account, settings.subject, settings.event_time) =
            (fields.account, fields.subject, fields.event_time);
        settings.check_selectors()?;
        Ok(reader.preview_selectors(&endpoint)?)
    });
    Ok(HttpResponse::Ok().json(SelectorPreview { deliveries: deliveries.await? }))
}
