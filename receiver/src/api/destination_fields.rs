//! What a request may set on a destination.

use std::collections::BTreeMap;

use hookshelf_shared::model::{
    DeliveryFilter, DestinationKind, DestinationSettings, DestinationUrl, Invalid, RetryPolicy, Secret,
    Shorthand, Signing,
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::input::{Fields, Patch, nothing_to_keep};

/// An absent field keeps its value, and `null` clears it. A new destination needs a `name` and, unless it is of
/// the kind `pull`, a `url`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DestinationFields {
    #[serde(default)]
    #[schema(value_type = String, min_length = 1, max_length = 200)]
    name: Patch<String>,
    /// It cannot be changed.
    pub kind: Option<DestinationKind>,
    #[serde(default)]
    #[schema(value_type = Option<DestinationUrl>)]
    url: Patch<DestinationUrl>,
    #[serde(default)]
    #[schema(value_type = Option<DeliveryFilter>)]
    filter: Patch<DeliveryFilter>,
    /// Set on each attempt, in place of any of the same name that arrived. It replaces the whole set.
    #[serde(default)]
    #[schema(value_type = Option<BTreeMap<String, Secret>>)]
    headers: Patch<BTreeMap<String, Secret>>,
    /// `null` follows the endpoint.
    #[serde(default)]
    #[schema(value_type = Option<RetryPolicy>)]
    retry: Patch<RetryPolicy>,
    #[serde(default)]
    #[schema(value_type = Option<Signing>)]
    signing: Patch<Signing>,
    #[serde(default)]
    #[schema(value_type = Option<Secret>)]
    signing_secret: Patch<Secret>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    paused: Patch<bool>,
    #[serde(default)]
    #[schema(value_type = Option<usize>, minimum = 1, maximum = 10_000)]
    max_concurrency: Patch<usize>,
    #[serde(default)]
    #[schema(value_type = Option<f64>, minimum = 0.001, maximum = 100_000)]
    max_per_second: Patch<f64>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    ordered: Patch<bool>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    hold_when_down: Patch<bool>,
}

impl Fields for DestinationFields {
    const READ_ONLY: &'static [&'static str] =
        &["id", "endpointId", "state", "pending", "hasSigningSecret", "recent", "nextProbeAt"];
}

/// The fields that an endpoint has too.
pub struct ShorthandFields {
    pub signing: Patch<Signing>,
    pub signing_secret: Patch<Secret>,
    pub hold_when_down: Patch<bool>,
}

impl ShorthandFields {
    pub fn apply(self, shorthand: &mut Shorthand) -> Result<(), Invalid> {
        self.signing.apply_or_default(&mut shorthand.signing);
        self.hold_when_down.apply_or_default(&mut shorthand.hold_when_down);
        self.signing_secret.apply_secret("signingSecret", &mut shorthand.signing_secret)
    }
}

impl DestinationFields {
    pub fn name(&self) -> Option<&str> {
        if let Patch::Set(name) = &self.name { Some(name.trim()) } else { None }
    }

    pub fn apply(
        self,
        kind: DestinationKind,
        name: &mut String,
        settings: &mut DestinationSettings,
    ) -> Result<(), Invalid> {
        if self.kind.is_some_and(|asked| asked != kind) {
            return Err(Invalid::new("kind", "cannot be changed; create another destination"));
        }
        self.name.apply_or_default(name);
        *name = name.trim().to_owned();
        self.url.apply_url("url", &mut settings.url)?;
        match (kind, &settings.url) {
            (DestinationKind::Push, None) => return Err(Invalid::new("url", "is needed")),
            (DestinationKind::Pull, Some(_)) => {
                return Err(Invalid::new(
                    "url",
                    "a pull destination has none; give it to `hookshelf listen`",
                ));
            }
            _ => {}
        }
        let old_headers = settings.headers.clone();
        self.headers.apply_or_default(&mut settings.headers);
        for (name, value) in settings.headers.iter_mut().filter(|(_, value)| value.is_mask()) {
            let kept = old_headers.iter().find(|(old, _)| old.eq_ignore_ascii_case(name));
            *value = kept.ok_or_else(|| nothing_to_keep("headers"))?.1.clone();
        }
        self.filter.apply(&mut settings.filter);
        self.retry.apply(&mut settings.retry);
        self.paused.apply_or_default(&mut settings.paused);
        self.max_concurrency.apply(&mut settings.max_concurrency);
        self.max_per_second.apply(&mut settings.max_per_second);
        self.ordered.apply_or_default(&mut settings.ordered);
        let Self { signing, signing_secret, hold_when_down, .. } = self;
        ShorthandFields { signing, signing_secret, hold_when_down }.apply(&mut settings.shorthand)
    }
}
