//! Saves a secret that a provider hands over in its handshake.

use hookshelf_base::{MASK, Secret};
use hookshelf_core::model::EndpointId;
use hookshelf_store::{PreparedArrival, Recorded};
use serde_json::json;

use crate::audit_draft::AuditDraft;
use crate::error::ApiError;
use crate::state::State;

/// Stores the handshake and its secret in one transaction. If two handshakes race, the second gets [`Recorded::Stale`],
/// and is checked again under the secret that the first one brought.
pub(crate) async fn record_and_learn(
    state: &State,
    id: EndpointId,
    handshake: PreparedArrival,
    secret: Secret,
) -> Result<Recorded, ApiError> {
    let settings = state.settings.clone();
    let learned = state.db.write(move |txn| {
        txn.lock_configuration()?;
        let recorded = txn.record_all(&[&handshake], &settings)?[0];
        let Some(endpoint) = txn.endpoint(id)?.filter(|_| recorded != Recorded::Stale) else {
            return Ok(recorded);
        };
        let before = txn.route_of(endpoint)?;
        let mut after = before.clone();
        after.endpoint.settings.learn_secret(secret);
        txn.save_routes(&[(Some(&before), &after)])?;
        let provider = after.endpoint.settings.provider.map_or("", |provider| provider.id);
        let entry = AuditDraft::by(&format!("{provider} handshake"), "endpoint.learn_secret");
        entry.on_endpoint(&after.endpoint).save(txn, json!({ "secret": MASK }))?;
        Ok(recorded)
    });
    learned.await
}
