//! Reading the audit log. No route changes it.

use hookshelf_base::check_range;
use hookshelf_core::api::AuditPage;
use hookshelf_core::model::{AuditId, EndpointId};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::access::Call;
use crate::api::input::Query;
use crate::api::{ApiResult, large_json};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct AuditQuery {
    /// Only the entries about this endpoint, even if it has been deleted.
    endpoint: Option<EndpointId>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `nextBefore` of the previous page.
    before: Option<AuditId>,
}

/// List who changed what, newest first. Entries are kept for 400 days.
#[utoipa::path(get, path = "/api/audit", params(AuditQuery),
    responses((status = 200, description = "One page", body = AuditPage)))]
pub(crate) async fn list_audit_entries(
    call: Call,
    Query(AuditQuery { endpoint, limit, before }): Query<AuditQuery>,
) -> ApiResult {
    check_range("limit", limit, 1..=500)?;
    large_json(
        call.db
            .scan(move |reader| {
                Ok(reader.audit_log(
                    endpoint.map(|id| reader.resolve_alias(id)).transpose()?,
                    before,
                    limit.unwrap_or(50),
                )?)
            })
            .await?,
    )
    .await
}
