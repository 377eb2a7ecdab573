//! Sets up, and removes, the pull destination of `hookshelf listen`.

use anyhow::{Context, anyhow, bail};
use data_encoding::HEXLOWER;
use hookshelf_base::Signing;
use hookshelf_core::api::{DestinationView, EndpointView, Identity};
use hookshelf_core::model::{DestinationKind, Role};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::api::{Api, ClientError};
use super::args::Listen;
use super::json::{merged, without_nulls};
use super::output::{escaped, remark};

pub(super) fn default_name() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

pub(super) async fn forget(api: &Api, endpoint: &EndpointView, name: &str) -> anyhow::Result<()> {
    let own = endpoint.destinations.iter().find(|it| it.name == name && it.kind == DestinationKind::Pull);
    let id = own.with_context(|| format!("no one listens as {name} on this endpoint"))?.id;
    api.delete(&format!("destinations/{id}")).await?;
    api.print(&json!({ "id": id }), |_| format!("Deliveries no longer wait for {}.", escaped(name)))
}

/// Finds this name's destination, or creates it.
pub(super) async fn enrol(
    api: &Api,
    endpoint: &EndpointView,
    name: &str,
    Listen { signing, timeout, event_type, .. }: &Listen,
) -> anyhow::Result<DestinationView> {
    let known = endpoint.destinations.iter().find(|destination| destination.name == name);
    let refreshes = signing.or(known.map(|known| known.settings.signing)) == Some(Signing::Refresh);
    let secret = if refreshes { own_signing_secret(api, endpoint).await? } else { None };
    let mut choices =
        without_nulls(json!({ "signing": signing, "signingSecret": secret, "timeoutMs": timeout }));
    if !event_type.is_empty() {
        // As a pattern, `*` would still leave out what has no type.
        choices["filter"] = json!((*event_type != ["*"]).then(|| json!({ "eventTypes": event_type })));
    }
    let destination = match known {
        Some(known) if known.kind != DestinationKind::Pull => {
            bail!("the endpoint already forwards to a destination named {name}; give another --name")
        }
        Some(known) => {
            api.patch(&format!("destinations/{}", known.id), &choices).await.map_err(|error| match error {
                ClientError::Refused { status: 403, message, .. } => {
                    anyhow!("cannot listen as {name}; if that name is someone else's, give another --name. {message}")
                }
                error => error.into(),
            })?
        }
        None => {
            // An app under development is down often, and should lose nothing by it.
            let fields = merged(choices, json!({ "name": name, "kind": "pull", "holdWhenDown": true }));
            let created = api.post(&format!("endpoints/{}/destinations", endpoint.id), &fields).await?;
            remark("From now on deliveries wait for this name, until `hookshelf listen ENDPOINT --forget` ends that.");
            created
        }
    };
    if let Some(secret) = secret {
        remark(&format!("Deliveries are signed with a secret of your own. Give your app this one: {secret}"));
    }
    Ok(destination)
}

/// The secret to re-sign with if the token has the role listener, which may not use the endpoint's secret. It is
/// derived from the token, so it is the same at each start, and has a form that every provider's library accepts.
async fn own_signing_secret(api: &Api, endpoint: &EndpointView) -> anyhow::Result<Option<String>> {
    let Some(token) = &api.token else { return Ok(None) };
    let Identity { role, .. } = api.get("session").await?;
    let hash = Sha256::digest(format!("signing secret {} {}", endpoint.id, token.expose()));
    Ok((role == Role::Listener).then(|| format!("whsec_{}", HEXLOWER.encode(&hash[..24]))))
}
