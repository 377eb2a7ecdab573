//! A secret that a provider hands over in its handshake: saving it, and showing it once.

use actix_web::HttpResponse;
use hookshelf_shared::model::{EndpointId, MASK, Route, Secret};
use hookshelf_shared::store::{PreparedArrival, Recorded, Txn};
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::activity::Activity;
use super::input::Id;
use super::{Reply, endpoints};
use crate::access::Call;
use crate::error::ApiError;
use crate::state::State;

#[derive(Serialize, ToSchema)]
struct RevealedSecret {
    secret: String,
}

fn change(txn: &mut Txn<'_>, before: &Route, edit: impl FnOnce(&mut Route)) -> Result<(), ApiError> {
    let mut after = before.clone();
    edit(&mut after);
    Ok(txn.save_routes(&[(Some(before), &after)]).map(drop)?)
}

/// Stores the handshake and the secret together. Of two handshakes at once the second is stale, and is checked anew.
pub async fn record_and_learn(
    state: &State,
    id: EndpointId,
    handshake: PreparedArrival,
    secret: Secret,
) -> Result<Recorded, ApiError> {
    let settings = state.settings.clone();
    let learned = state.db.write(move |txn| {
        txn.lock_configuration()?;
        let recorded = txn.record_all(&[&handshake], &settings)?[0];
        if recorded != Recorded::Stale {
            let route = endpoints::find_readable(**txn, id)?;
            change(txn, &route, |route| route.endpoint.settings.learn_secret(secret))?;
            let provider = route.endpoint.settings.provider.map_or("", |provider| provider.id);
            let activity = Activity::by(&format!("{provider} handshake"), "endpoint.learn_secret");
            activity.on_endpoint(&route.endpoint).save(txn, json!({ "secret": MASK }))?;
        }
        Ok(recorded)
    });
    learned.await
}

/// Show the secret that a handshake brought, where it must be pasted back at the provider. It works once.
#[utoipa::path(post, path = "/api/endpoints/{id}/reveal-secret", params(("id" = EndpointId, Path)),
    responses((status = 200, description = "The secret", body = RevealedSecret)))]
pub async fn reveal_secret(call: Call, Id(id): Id<EndpointId>) -> Reply {
    let activity = Activity::new(&call.caller, "endpoint.reveal_secret");
    let revealed = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let route = endpoints::find_readable(**txn, id)?;
        let settings = &route.endpoint.settings;
        let secret = settings.secret.as_ref().filter(|_| settings.can_reveal_secret).ok_or_else(|| {
            let message = "There is no secret to show: only one that a handshake brought and that must be pasted back \
                is shown, once. To start again, clear the secret, set awaitingSecret, and have the provider send another.";
            ApiError::conflict("nothing_to_reveal", message)
        })?;
        change(txn, &route, |route| route.endpoint.settings.can_reveal_secret = false)?;
        activity.on_endpoint(&route.endpoint).save(txn, ())?;
        Ok(RevealedSecret { secret: secret.expose().into() })
    });
    Ok(HttpResponse::Ok().json(revealed.await?))
}
