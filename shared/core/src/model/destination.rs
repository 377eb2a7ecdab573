//! A destination: an app that an endpoint's deliveries go to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hookshelf_base::{
    Invalid, Secret, Signing, check_header_name, check_header_value, check_range, is_hidden, is_relayed,
};
use hookshelf_signature::Verifier;
use serde::{Deserialize, Serialize};
use utoipa::{PartialSchema, ToSchema};

use super::endpoint::check_name;
use super::retry::shortest_number;
use super::{
    Activity, Auth, Debounce, DeliveryFilter, DestinationId, DestinationUrl, EndpointKey, EndpointSettings,
    Ordered, Owner, RetryPolicy, Tls,
};
use crate::outbound::standard_webhooks;

const MOST_HEADERS: usize = 32;

/// When a destination has its own `timeoutMs`, its lease outlasts that timeout by at least this much, which leaves
/// time to run a transform and to store the result.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// What a transform adds to a lease, so that even the slowest script leaves time for the attempt.
const SCRIPT_MARGIN: Duration = Duration::from_secs(2);
/// The name of the destination that `forwardUrl` stands for.
pub const DEFAULT_DESTINATION: &str = "default";

#[derive(Clone, Debug)]
pub struct Destination {
    pub id: DestinationId,
    pub endpoint: EndpointKey,
    /// `None` for the URL of a one-off replay, which gets nothing else and is not listed.
    pub name: Option<String>,
    pub kind: DestinationKind,
    pub deleted: bool,
    /// How many of its forwards are pending.
    pub pending: i64,
    pub activity: Activity,
    /// The error of the latest attempt, or `None` if that attempt was accepted.
    pub last_error: Option<String>,
    pub settings: DestinationSettings,
    /// The reason why this release cannot read the stored settings, if it cannot. `settings` is then empty, and the
    /// destination's forwards wait.
    pub set_aside: Option<String>,
}

/// A destination's options, each declared here alone. A request's fields, the API's view, the export, the audit log, the
/// OpenAPI document and the stored form all follow from this, and `minimum` and `maximum` are enforced.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct DestinationSettings {
    /// `null` for a pull destination.
    #[schema(inline)]
    pub url: Option<DestinationUrl>,
    pub filter: Option<DeliveryFilter>,
    /// Set on each attempt, in place of any of the same name that arrived. A request replaces the whole set, and each
    /// value shows as `***`.
    pub headers: BTreeMap<String, Secret>,
    /// `null` follows the endpoint.
    pub retry: Option<RetryPolicy>,
    pub signing: Signing,
    /// The key for new signatures, in place of the endpoint's secret.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(write_only)]
    pub signing_secret: Option<Secret>,
    /// With `standard-webhooks`, it makes a second signature while the app changes its secret.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(write_only)]
    pub previous_signing_secret: Option<Secret>,
    /// A request replaces it whole. Its secret shows as `***`.
    pub auth: Option<Auth>,
    pub paused: bool,
    #[schema(minimum = 1, maximum = 10_000)]
    pub max_concurrency: Option<usize>,
    #[serde(serialize_with = "shortest_number")]
    #[schema(minimum = 0.001, maximum = 100_000)]
    pub max_per_second: Option<f64>,
    #[schema(schema_with = Ordered::schema)]
    pub ordered: Ordered,
    /// Accounts take turns, so that one's flood does not delay another's next event.
    pub fair: bool,
    /// Each delivery waits this long after it arrived.
    #[schema(minimum = 0, maximum = 3_600_000)]
    pub delay_ms: Option<u32>,
    pub debounce: Option<Debounce>,
    /// Probe dead letters, and replay them once the app accepts one. `null` is on, unless the destination is `ordered`
    /// or has a `retry` policy other than the default.
    pub auto_replay: Option<bool>,
    pub hold_when_down: bool,
    /// A request replaces the whole set. Its `clientKey` shows as `***`.
    pub tls: Option<Tls>,
    /// The `Host` header, in place of the URL's. The connection and its certificate still go by the URL.
    pub host: Option<String>,
    /// `null` follows `HOOKSHELF_FORWARD_TIMEOUT_MS`.
    #[schema(minimum = 1, maximum = 3_600_000)]
    pub timeout_ms: Option<u32>,
    /// Further 4xx statuses to retry.
    pub retry_on: Vec<u16>,
    /// Sends `X-Event-Signature` in place of `x-event-signature`.
    pub title_case_headers: bool,
    /// JavaScript of up to 100 KB that defines `function handler(webhook)`.
    #[schema(value_type = Option<String>)]
    pub transform: Option<Arc<str>>,

    // The rest is stored with the options, and no request sets it directly.
    /// How long a sender waits for this destination's response. It is set only on the destination that the endpoint's
    /// `respondFrom` names. Storing it here makes the choice survive a rename and end with a deletion.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(ignore)]
    pub responds_within_ms: Option<u32>,
    /// A wait of 2,500 ms stands for the provider's default, unless this is set.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(ignore)]
    pub is_wait_chosen: bool,
    /// Set if a listener's token created it. It then gets no secret of the endpoint's, and nothing signed with one.
    #[serde(skip_serializing_if = "is_hidden")]
    #[schema(ignore)]
    pub owner: Option<Owner>,
}

/// Forwarders send to a `push` destination. `hookshelf listen` claims a `pull` one's forwards over the API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DestinationKind {
    #[default]
    Push,
    Pull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DestinationState {
    Active,
    Paused,
    Down,
}

impl DestinationSettings {
    /// Those that are set, each with its field. A URL's password is apart from these.
    pub fn secrets_mut(&mut self) -> Vec<(String, &mut Secret)> {
        let client_key = self.tls.as_mut().and_then(|tls| tls.client_key.as_mut());
        let own = [
            ("signingSecret", self.signing_secret.as_mut()),
            ("previousSigningSecret", self.previous_signing_secret.as_mut()),
            ("tls.clientKey", client_key),
        ];
        let own = own.into_iter().chain(self.auth.as_mut().map(Auth::secret_mut));
        let headers = self.headers.iter_mut().map(|(name, value)| (format!("headers.{name}"), value));
        own.filter_map(|(field, secret)| Some((field.into(), secret?))).chain(headers).collect()
    }

    pub(crate) fn secrets(&self) -> Vec<(String, Secret)> {
        self.clone().secrets_mut().into_iter().map(|(field, secret)| (field, secret.clone())).collect()
    }

    /// Whether a delivery that was held through an outage would reach the app with a signed time that is too old.
    pub(super) fn holds_past_signed_time(&self, endpoint: &EndpointSettings) -> bool {
        let ages = |verifier: Verifier<'_>| verifier.signs_time() && verifier.can_resign();
        self.hold_when_down && self.signing == Signing::Original && endpoint.verifier().is_some_and(ages)
    }

    pub fn new(url: DestinationUrl) -> Self {
        Self { url: Some(url), ..Self::default() }
    }

    pub fn kind(&self) -> DestinationKind {
        if self.url.is_some() { DestinationKind::Push } else { DestinationKind::Pull }
    }

    /// The timeout of one attempt: the destination's own, or else `usual`, which is `HOOKSHELF_FORWARD_TIMEOUT_MS`.
    pub fn timeout(&self, usual: Duration) -> Duration {
        self.timeout_ms.map_or(usual, |millis| Duration::from_millis(millis.into()))
    }

    /// The length of a lease: `usual`, which is `HOOKSHELF_LEASE_MS`, or longer if the destination's
    /// own timeout needs it.
    pub fn lease(&self, usual: Duration) -> Duration {
        let usual = if self.transform.is_some() { usual + SCRIPT_MARGIN } else { usual };
        self.timeout_ms.map_or(usual, |_| usual.max(self.timeout(usual).mul_f64(1.1) + LEASE_MARGIN))
    }

    /// Whoever has chosen when to give up has said that late deliveries are not wanted.
    fn has_usual_retries(&self, endpoint: &EndpointSettings) -> bool {
        self.retry.unwrap_or(endpoint.retry) == RetryPolicy::default()
    }

    /// Whether its dead letters are probed, and replayed once the app accepts one. A replay would break `ordered`.
    pub fn replays_by_itself(&self, endpoint: &EndpointSettings) -> bool {
        !self.ordered.is_on() && self.auto_replay.unwrap_or_else(|| self.has_usual_retries(endpoint))
    }

    /// An ordered destination is never replayed by itself, so it waits out an outage instead.
    pub(crate) fn holds_when_down(&self, endpoint: &EndpointSettings) -> bool {
        self.hold_when_down || (self.ordered.is_on() && self.has_usual_retries(endpoint))
    }

    /// The scheme and key that re-sign this destination's requests. A destination that a listener created has none
    /// unless it has its own `signingSecret`.
    pub(crate) fn signer<'a>(&'a self, endpoint: &'a EndpointSettings) -> Option<Verifier<'a>> {
        let verifier =
            endpoint.verifier().filter(|it| it.can_resign() && self.signing != Signing::StandardWebhooks)?;
        let secret = self.signing_secret.as_ref().map(Secret::expose);
        Some(Verifier { secret: secret.or(self.owner.is_none().then_some(verifier.secret))?, ..verifier })
    }

    pub fn check(&self, name: &str, endpoint: &EndpointSettings) -> Result<(), Invalid> {
        check_name(name)?;
        if name == DEFAULT_DESTINATION && self.url.is_none() {
            return Err(Invalid::new(
                "name",
                "default is the destination of forwardUrl, so it cannot be a pull one",
            ));
        }
        self.filter.as_ref().map_or(Ok(()), DeliveryFilter::check)?;
        self.retry.as_ref().map_or(Ok(()), RetryPolicy::check)?;
        self.tls.as_ref().map_or(Ok(()), Tls::check)?;
        self.retry_on.iter().try_for_each(|status| check_range("retryOn", Some(*status), 400..=499))?;
        self.host.as_deref().map_or(Ok(()), DestinationUrl::check_host)?;
        self.check_ordering()?;
        self.check_auth()?;
        if self.tls.is_some() && self.url.is_none() {
            return Err(Invalid::new(
                "tls",
                "a pull destination has none; give `hookshelf listen` --ca-file or --insecure",
            ));
        }
        if self.headers.len() > MOST_HEADERS {
            return Err(Invalid::new("headers", format!("give at most {MOST_HEADERS}")));
        }
        for (name, value) in &self.headers {
            check_header_name("headers", name)?;
            check_header_value(&format!("headers.{name}"), value.expose())?;
            if !is_relayed(&name.to_ascii_lowercase()) {
                return Err(Invalid::new(
                    format!("headers.{name}"),
                    if name.eq_ignore_ascii_case("host") {
                        "is set by the field host"
                    } else {
                        "is set by hookshelf for each attempt; leave it out"
                    },
                ));
            }
            if name.eq_ignore_ascii_case("authorization")
                && self.url.as_ref().is_some_and(|url| url.basic_authorization().is_some())
            {
                return Err(Invalid::new(
                    format!("headers.{name}"),
                    "the URL has credentials too; keep one of the two",
                ));
            }
        }
        self.check_signing(endpoint)
    }

    pub(crate) fn check_signing(&self, endpoint: &EndpointSettings) -> Result<(), Invalid> {
        if self.signing == Signing::StandardWebhooks {
            return standard_webhooks::check(self, endpoint);
        }
        if self.previous_signing_secret.is_some() {
            return Err(Invalid::new("previousSigningSecret", "is only for the signing standard-webhooks"));
        }
        endpoint.check_signing(Some(self.signing))?;
        self.signing_secret
            .as_ref()
            .map_or(Ok(()), |secret| endpoint.check_secret("signingSecret", secret))?;
        let problem = match self.signer(endpoint) {
            _ if self.signing != Signing::Refresh => return Ok(()),
            Some(signer) if signer.can_resign() => return Ok(()),
            Some(_) => "must be a shared secret, not a public key",
            None => "is needed with refresh, since a listener's destination never uses the endpoint's secret",
        };
        Err(Invalid::new("signingSecret", problem))
    }
}

impl Destination {
    /// Creates a destination that has had no delivery yet.
    pub fn new(
        id: DestinationId,
        endpoint: EndpointKey,
        name: Option<String>,
        settings: DestinationSettings,
    ) -> Self {
        let (kind, activity) = (settings.kind(), Activity::default());
        Self {
            id,
            endpoint,
            name,
            kind,
            deleted: false,
            pending: 0,
            activity,
            last_error: None,
            settings,
            set_aside: None,
        }
    }

    pub fn is_default(&self) -> bool {
        self.name.as_deref() == Some(DEFAULT_DESTINATION)
    }

    pub fn state(&self) -> DestinationState {
        if self.settings.paused {
            DestinationState::Paused
        } else if self.activity.is_down() {
            DestinationState::Down
        } else {
            DestinationState::Active
        }
    }

    /// The most attempts that may be in flight, over all forwarders.
    pub fn concurrency(&self) -> Option<usize> {
        if self.settings.ordered.is_one_at_a_time() || self.activity.is_down() {
            Some(1)
        } else {
            self.settings.max_concurrency
        }
    }

    /// Its URL for the history, without the password; empty for a pull destination.
    pub fn shown_url(&self) -> String {
        self.settings.url.as_ref().map(ToString::to_string).unwrap_or_default()
    }
}
