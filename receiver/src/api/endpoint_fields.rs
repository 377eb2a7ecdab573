//! What a request may set on an endpoint.

use hookshelf_shared::model::{
    CustomResponse, DEFAULT_DESTINATION, Dedupe, DestinationSettings, DestinationUrl, Endpoint, EndpointId,
    EndpointSettings, Invalid, RetryPolicy, Secret, Signing,
};
use hookshelf_shared::signature::{CustomScheme, Provider};
use hookshelf_shared::store::Txn;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::destination_fields::ShorthandFields;
use super::destinations::check_room;
use super::input::{Fields, Patch};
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
    /// Also accepted, while a secret is being rotated.
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    previous_secret: Patch<Secret>,
    /// What Meta's handshake must bring.
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    verify_token: Patch<Secret>,
    #[serde(default)]
    #[schema(value_type = Option<CustomScheme>)]
    scheme: Patch<CustomScheme>,
    #[serde(default)]
    #[schema(value_type = Option<CustomResponse>)]
    response: Patch<CustomResponse>,
    /// Of the destination named `default`.
    #[serde(default)]
    #[schema(value_type = Option<Signing>)]
    signing: Patch<Signing>,
    /// Of the destination named `default`: the key for `refresh`, in place of the endpoint's secret.
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    signing_secret: Patch<Secret>,
    /// Of the destination named `default`.
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    hold_when_down: Patch<bool>,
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
    /// For read-only fields that were likely meant to say where deliveries go.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Fields for EndpointFields {
    const READ_ONLY: &'static [&'static str] = &[
        "url",
        "hasSecret",
        "canResign",
        "hasPreviousSecret",
        "hasVerifyToken",
        "hasSigningSecret",
        "destinations",
        "counts",
        "createdAt",
        "warnings",
    ];

    fn note_ignored(&mut self, ignored: &Map<String, Value>) {
        // What a GET gave has an endpoint's own URL, and an id for each destination.
        if ignored.get("url").and_then(Value::as_str).is_some_and(|url| !url.contains("/in/")) {
            self.warnings
                .push("url was ignored: it is where senders call. Your app's goes in forwardUrl.".into());
        }
        let mut destinations = ignored.get("destinations").and_then(Value::as_array).into_iter().flatten();
        if destinations.any(|destination| destination["id"].is_null()) {
            self.warnings
                .push("destinations was ignored: add each with POST /api/endpoints/:id/destinations.".into());
        }
    }
}

/// The fields that stand for those of the `default` destination.
pub struct DefaultDestination {
    url: Patch<DestinationUrl>,
    shorthand: ShorthandFields,
}

impl EndpointFields {
    /// Changes and checks `settings`, and returns what is left to apply.
    pub fn apply(self, settings: &mut EndpointSettings) -> Result<DefaultDestination, Invalid> {
        self.name.apply_or_default(&mut settings.name);
        settings.name = settings.name.trim().to_owned();
        self.provider.apply(&mut settings.provider);
        self.secret.apply_secret("secret", &mut settings.secret)?;
        // What belonged to the old provider goes with it, unless the request names it.
        settings.previous_secret.take_if(|_| settings.secret.is_none());
        settings.scheme.take_if(|_| !settings.provider.is_some_and(Provider::is_custom));
        self.previous_secret.apply_secret("previousSecret", &mut settings.previous_secret)?;
        self.verify_token.apply_secret("verifyToken", &mut settings.verify_token)?;
        self.scheme.apply(&mut settings.scheme);
        self.response.apply(&mut settings.response);
        self.retry.apply_or_default(&mut settings.retry);
        self.max_body_bytes.apply(&mut settings.max_body_bytes);
        self.tolerance_seconds.apply(&mut settings.tolerance_seconds);
        self.dedupe.apply_or_default(&mut settings.dedupe);
        settings.check()?;
        let Self { forward_url: url, signing, signing_secret, hold_when_down, .. } = self;
        Ok(DefaultDestination { url, shorthand: ShorthandFields { signing, signing_secret, hold_when_down } })
    }
}

impl DefaultDestination {
    /// Saves the endpoint too.
    pub fn save(self, txn: &mut Txn<'_>, endpoint: &mut Endpoint) -> Result<(), ApiError> {
        let (default, others): (Vec<_>, Vec<_>) =
            txn.destinations(endpoint.key)?.into_iter().partition(|destination| destination.is_default());
        for other in others {
            let name = other.name.unwrap_or_default();
            let unsuited = |invalid| {
                Invalid::new("provider", format!("does not suit the destination {name} ({invalid})"))
            };
            other.settings.shorthand.check(&endpoint.settings).map_err(unsuited)?;
        }
        let present = default.into_iter().next();
        let kept = std::mem::take(&mut endpoint.settings.for_default);
        let mut shorthand = present.as_ref().map_or(kept, |present| present.settings.shorthand.clone());
        self.shorthand.apply(&mut shorthand)?;
        shorthand.check(&endpoint.settings)?;
        let mut url = present.as_ref().and_then(|present| present.settings.url.clone());
        self.url.apply_url("forwardUrl", &mut url)?;
        match (url, present) {
            (Some(url), None) => {
                check_room(**txn, endpoint, DEFAULT_DESTINATION, None)?;
                let settings = DestinationSettings { shorthand, ..DestinationSettings::new(url) };
                txn.create_destination(endpoint.key, DEFAULT_DESTINATION, &settings)?;
            }
            (Some(url), Some(mut destination)) => {
                (destination.settings.url, destination.settings.shorthand) = (Some(url), shorthand);
                destination.settings.check(DEFAULT_DESTINATION, &endpoint.settings)?;
                txn.update_destination(&destination)?;
            }
            (None, present) => {
                present.iter().try_for_each(|destination| txn.delete_destination(destination))?;
                endpoint.settings.for_default = shorthand;
            }
        }
        Ok(txn.update_endpoint(endpoint.key, &endpoint.settings)?)
    }
}
