//! What a request may set on an endpoint.

use hookshelf_shared::model::{
    DEFAULT_DESTINATION, Dedupe, DestinationSettings, DestinationUrl, EndpointId, EndpointKey,
    EndpointSettings, Invalid, RetryPolicy, Secret,
};
use hookshelf_shared::signature::Provider;
use hookshelf_shared::store::Txn;
use serde::Deserialize;
use utoipa::ToSchema;

use super::input::{Fields, Patch, nothing_to_keep};
use crate::error::ApiError;

/// An absent field keeps its value, and `null` clears it. A new endpoint needs a `name`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EndpointFields {
    /// Lets a rebuilt server keep its URLs. Read only when an endpoint is created.
    pub id: Option<EndpointId>,
    #[serde(default)]
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Patch<String>,
    /// One of the ids that `/healthz` lists.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    provider: Patch<&'static Provider>,
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    secret: Patch<Secret>,
    /// The URL of the destination named `default`; `null` deletes that destination.
    #[serde(default)]
    #[schema(value_type = Option<DestinationUrl>)]
    forward_url: Patch<DestinationUrl>,
    #[serde(default)]
    #[schema(value_type = Option<RetryPolicy>)]
    retry: Patch<RetryPolicy>,
    #[serde(default)]
    #[schema(value_type = Option<usize>, minimum = 1, maximum = 67_108_864)]
    max_body_bytes: Patch<usize>,
    #[serde(default)]
    #[schema(value_type = Option<u32>)]
    tolerance_seconds: Patch<u32>,
    #[serde(default)]
    #[schema(value_type = Option<Dedupe>)]
    dedupe: Patch<Dedupe>,
}

impl Fields for EndpointFields {
    const READ_ONLY: &'static [&'static str] =
        &["url", "hasSecret", "destinations", "counts", "createdAt", "warnings"];
}

/// The fields that stand for those of the `default` destination.
pub struct DefaultDestination {
    url: Patch<DestinationUrl>,
}

impl EndpointFields {
    /// Changes and checks `settings`, and returns what is left to apply.
    pub fn apply(self, settings: &mut EndpointSettings) -> Result<DefaultDestination, Invalid> {
        self.name.apply_or_default(&mut settings.name);
        settings.name = settings.name.trim().to_owned();
        self.provider.apply(&mut settings.provider);
        self.secret.apply_secret("secret", &mut settings.secret)?;
        self.retry.apply_or_default(&mut settings.retry);
        self.max_body_bytes.apply(&mut settings.max_body_bytes);
        self.tolerance_seconds.apply(&mut settings.tolerance_seconds);
        self.dedupe.apply_or_default(&mut settings.dedupe);
        settings.check()?;
        Ok(DefaultDestination { url: self.forward_url })
    }
}

impl DefaultDestination {
    pub fn save(self, txn: &mut Txn<'_>, endpoint: EndpointKey) -> Result<(), ApiError> {
        let present = txn.destinations(endpoint)?.into_iter().find(|destination| destination.is_default());
        let unmasked = |url: DestinationUrl, previous| {
            url.unmasked(previous).ok_or_else(|| nothing_to_keep("forwardUrl"))
        };
        match (self.url, present) {
            (Patch::Set(url), None) => {
                txn.create_destination(
                    endpoint,
                    DEFAULT_DESTINATION,
                    &DestinationSettings::new(unmasked(url, None)?),
                )?;
            }
            (Patch::Set(url), Some(present)) => {
                let mut changed = present.clone();
                changed.settings.url = unmasked(url, Some(&present.settings.url))?;
                txn.update_destination(&changed)?;
            }
            (Patch::Clear, Some(destination)) => txn.delete_destination(&destination)?,
            (Patch::Clear, None) | (Patch::Keep, _) => {}
        }
        Ok(())
    }
}
