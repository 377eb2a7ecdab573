//! Shows, once, a secret that the user has never seen.

use actix_web::HttpResponse;
use hookshelf_core::api::RevealedSecret;
use hookshelf_core::model::EndpointId;

use super::endpoints;
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::Id;
use crate::audit_draft::AuditDraft;
use crate::error::ApiError;

/// Show the secret that `connect` set, or that a handshake brought and that must be pasted back. It works once.
#[utoipa::path(post, path = "/api/endpoints/{id}/reveal-secret", params(("id" = EndpointId, Path)),
    responses((status = 200, description = "The secret", body = RevealedSecret)))]
pub(crate) async fn reveal_secret(call: Call, Id(id): Id<EndpointId>) -> ApiResult {
    let entry = AuditDraft::new(&call.caller, "endpoint.reveal_secret");
    let revealed = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let route = endpoints::find_readable(**txn, id)?;
        let settings = &route.endpoint.settings;
        let secret = settings.secret.as_ref().filter(|_| settings.can_reveal_secret).ok_or_else(|| {
            let message = "There is no secret to show: only one from `connect`, or from a handshake that wants it pasted \
                           back, is shown, and only once. To start again, clear the secret, set awaitingSecret, and \
                           connect or have the provider send another.";
            ApiError::conflict("nothing_to_reveal", message)
        })?;
        let mut after = route.clone();
        after.endpoint.settings.can_reveal_secret = false;
        txn.save_routes(&[(Some(&route), &after)])?;
        entry.on_endpoint(&route.endpoint).save(txn, ())?;
        Ok(RevealedSecret { secret: secret.expose().into() })
    });
    Ok(HttpResponse::Ok().json(revealed.await?))
}
