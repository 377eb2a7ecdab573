//! An endpoint: one URL that a provider calls, and the rules for what arrives there.

use hookshelf_base::{Invalid, Secret, Time, is_hidden};
use hookshelf_signature::{OneOrMore, Provider, Reply, SchemeSettings};
use serde::{Deserialize, Serialize};
use utoipa::{PartialSchema, ToSchema};

use super::{
    AllowedAddresses, CustomResponse, DestinationSettings, EndpointId, EndpointKey, ProviderApi, RetryPolicy,
    Split,
};

const MAX_NAME_CHARS: usize = 200;
const USUAL_BODY_LIMIT: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub key: EndpointKey,
    pub id: EndpointId,
    /// Goes up with each change of settings.
    pub revision: i64,
    pub created_at: Time,
    pub settings: EndpointSettings,
    /// Set if this release cannot read its stored settings; it says why. `settings` then has only the name.
    pub set_aside: Option<String>,
}

/// An endpoint's options, each declared here alone, as in [`DestinationSettings`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct EndpointSettings {
    #[schema(min_length = 1, max_length = 200)]
    pub name: String,
    /// One of the ids that `/healthz` lists.
    #[schema(value_type = Option<String>)]
    pub provider: Option<&'static Provider>,
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(write_only)]
    pub secret: Option<Secret>,
    /// Also accepted, while a secret is being rotated.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(write_only)]
    pub previous_secret: Option<Secret>,
    /// What Meta's handshake must bring.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(write_only)]
    pub verify_token: Option<Secret>,
    /// A secret in it shows as `***`.
    pub scheme: Option<Box<SchemeSettings>>,
    /// Its secrets show as `***`. With it, `secret` may be left to `connect`.
    #[schema(inline)]
    pub provider_api: Option<Box<ProviderApi>>,
    /// Allows a provider with no secret yet. Requests are refused and kept until it is set, which ends this.
    pub awaiting_secret: bool,
    /// CIDRs. Any other sender gets 403, and its request is kept. An empty list lets anyone in.
    #[schema(value_type = Vec<String>, max_items = 1000)]
    pub allowed_addresses: AllowedAddresses,
    /// Origins, or `*`, whose pages a browser lets post here.
    #[schema(max_items = 100)]
    pub allowed_origins: Vec<String>,
    pub response: Option<CustomResponse>,
    pub retry: RetryPolicy,
    /// `null` follows `HOOKSHELF_MAX_BODY_BYTES`, or else the provider.
    #[schema(minimum = 1, maximum = 67_108_864)]
    pub max_body_bytes: Option<usize>,
    /// `null` follows the provider.
    pub tolerance_seconds: Option<u32>,
    pub dedupe: Dedupe,
    /// Whose event it is: `/json/pointer` or `header:Name`, or a list, of which the first with a value counts. `null`
    /// follows the provider.
    #[schema(inline)]
    pub account: Option<OneOrMore>,
    /// What the event is about, in the same form.
    #[schema(inline)]
    pub subject: Option<OneOrMore>,
    /// When it happened, in the same form. The value is RFC 3339, or Unix seconds or milliseconds.
    #[schema(inline)]
    pub event_time: Option<OneOrMore>,
    #[schema(schema_with = Split::schema)]
    pub split: Split,
    /// The alert `silent` fires when no verified request has come for this long.
    #[schema(minimum = 1, maximum = 31_622_400)]
    pub expect_every_seconds: Option<u32>,
    /// How long finished deliveries are kept. `null` follows `HOOKSHELF_RETENTION_SECONDS`.
    #[schema(minimum = 1, maximum = 3_162_240_000_u32)]
    pub retention_seconds: Option<u32>,

    // The rest is stored with the options, and no request sets it directly.
    /// The secret came from `connect`, or in a handshake after which it must be pasted back, and has not been shown yet.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(ignore)]
    pub can_reveal_secret: bool,
    /// The secret has not changed since `connect` last ran, so the provider has it.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(ignore)]
    pub is_connected: bool,
    /// What the endpoint's fields have set for the destination `default`, while there is none to take it over.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(ignore)]
    pub for_default: DestinationSettings,
}

/// What to do with an event id that was seen before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dedupe {
    Always,
    #[default]
    UnlessFailed,
    Off,
}

/// The largest bodies that an endpoint keeps.
#[derive(Clone, Copy)]
pub struct BodyLimit {
    pub verified: usize,
    pub unverified: usize,
}

/// An endpoint's stored deliveries by status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub captured: i64,
    pub pending: i64,
    pub duplicate: i64,
    pub delivered: i64,
    pub failed: i64,
    pub dead: i64,
    /// Those among the failed and the dead that have not been replayed.
    pub unresolved: i64,
    /// Those among the captured whose sender got an error, and that have not been recovered.
    pub refused: i64,
    /// Requests that got a response but were not stored, because `HOOKSHELF_MAX_UNVERIFIED_BYTES` was used up.
    /// Deleting all the endpoint's deliveries resets the count.
    pub dropped: i64,
}

/// `refusing`: requests are being refused, and wait to be recovered. `failing`: an app is down, fails most attempts, or
/// has left dead letters. `idle`: nothing has happened for a day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EndpointHealth {
    Ok,
    #[default]
    Idle,
    Failing,
    Refusing,
}

impl Endpoint {
    /// Its id for metrics, alerts and monitors: the alias, if whoever knows the id can send to it or set its secret.
    pub fn label(&self) -> EndpointId {
        let is_guarded =
            self.settings.provider.is_some_and(|it| !(self.settings.awaiting_secret && it.learns_secret()));
        if is_guarded { self.id } else { self.id.alias() }
    }
}

impl EndpointSettings {
    /// `of_server` is `HOOKSHELF_MAX_BODY_BYTES`. Unless the user has set a limit, a provider may send its largest
    /// bodies, and a stranger may not.
    pub fn body_limit(&self, of_server: Option<usize>) -> BodyLimit {
        let chosen = self.max_body_bytes.or(of_server);
        let verified =
            chosen.or(self.provider.map(|provider| provider.largest_body)).unwrap_or(USUAL_BODY_LIMIT);
        BodyLimit { verified, unverified: chosen.unwrap_or(USUAL_BODY_LIMIT) }
    }

    /// What `Access-Control-Allow-Origin` is for a page of this origin, if it may post here.
    pub fn allowed_origin(&self, origin: &[u8]) -> Option<&str> {
        self.allowed_origins
            .iter()
            .map(String::as_str)
            .find(|allowed| *allowed == "*" || allowed.as_bytes() == origin)
    }

    /// The response to an accepted request, if it is not the usual JSON.
    pub fn reply(&self) -> Option<Reply> {
        self.response.as_ref().map(CustomResponse::reply).or_else(|| self.provider?.reply())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        self.retry.check()?;

        self.response.as_ref().map_or(Ok(()), CustomResponse::check)?;

        self.check_selectors()?;
        self.check_split()?;
        self.check_provider_api()?;
        self.check_verification()
    }

    /// Likely mistakes that do not stop the endpoint from being saved.
    pub fn warnings(&self, server_body_limit: Option<usize>) -> Vec<String> {
        let mut warnings = Vec::new();
        if let (Some(provider), Some(secret)) = (self.provider, &self.secret) {
            warnings.extend(provider.secret_warning(secret.expose()));
            let limit = self.body_limit(server_body_limit).verified;
            if provider.never_retries && limit < provider.largest_body {
                warnings.push(format!(
                    "{} sends bodies of up to 25 MB and does not retry, but this endpoint takes {limit} bytes. Unset \
                     maxBodyBytes and HOOKSHELF_MAX_BODY_BYTES so that none is lost.",
                    provider.name,
                ));
            }
        }
        warnings.extend(self.verification_warnings());
        warnings.extend(self.split_warning().into_iter().chain(self.catch_up_warning()));
        if let Some(response) = self.response.as_ref().filter(|response| response.status >= 300) {
            warnings.push(format!(
                "Senders get {} for requests that were accepted; clear response to end that.",
                response.status
            ));
        }
        warnings
    }
}

pub(super) fn check_name(name: &str) -> Result<(), Invalid> {
    if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(Invalid::new("name", format!("give one line of 1 to {MAX_NAME_CHARS} characters")));
    }
    Ok(())
}
