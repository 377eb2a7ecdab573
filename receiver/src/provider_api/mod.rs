//! Providers' APIs, each behind the trait [`Adapter`].

mod client;
mod gitea;
mod github;
mod gitlab;
mod pace;
mod paddle;
mod shopify;
mod stripe;

use async_trait::async_trait;
use hookshelf_base::{Invalid, Secret, Time};
use hookshelf_core::api::Connected;
use hookshelf_core::model::ProviderApi;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(crate) use self::client::{Api, CallError};
use self::pace::Allowance;
pub(crate) use self::pace::Paces;

type Result<T, E = CallError> = std::result::Result<T, E>;

/// A webhook at the provider.
#[derive(Default)]
pub(crate) struct Hook {
    pub id: String,
    pub url: String,
    pub is_active: bool,
    pub created_at: Option<Time>,
    pub events: Vec<String>,
    /// All that the provider says of it.
    pub fields: Value,
}

/// How the webhook should be.
pub(crate) struct Wanted<'a> {
    pub url: &'a str,
    /// `None` keeps those of a webhook that exists, and gives a new one all.
    pub events: Option<&'a [String]>,
    pub secret: Option<&'a Secret>,
    /// Whether the provider is known to have that secret.
    pub is_connected: bool,
}

/// An event that the provider says it has sent.
pub(crate) struct Sent {
    pub event_id: String,
    pub at: Time,
    /// What [`Adapter::recover`] takes. `None` while the provider would refuse that.
    pub reference: Option<String>,
    /// Where the list has the event itself, and it cannot be sent again.
    pub body: Option<String>,
}

pub(crate) struct Page {
    /// Newest first.
    pub sent: Vec<Sent>,
    /// Of all its rows, even those that are left out of `sent`.
    pub oldest: Option<Time>,
    /// The next page's query.
    pub next: Option<String>,
}

pub(crate) enum Recovery {
    WillBeSent,
    Fetched(String),
}

#[async_trait(?Send)]
pub(crate) trait Adapter: Sync {
    /// The headers of each call.
    fn headers(&self, settings: &ProviderApi) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("authorization", format!("Bearer {}", token(settings)))])
    }

    fn allowance(&self) -> Allowance {
        Allowance::UNKNOWN
    }

    /// Whether whoever creates the webhook chooses its secret.
    fn takes_secret(&self) -> bool {
        false
    }

    /// Every webhook that the token can see there.
    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>>;

    /// Creates the webhook or updates it, and gives its secret if the provider chose and shows that. `all` is from
    /// [`Self::hooks`].
    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)>;

    /// The first page if there is no `query`. Only a provider that catches up has this and `recover`.
    async fn list(&self, _api: &Api<'_>, _hook: &Hook, _since: Time, _query: Option<&str>) -> Result<Page> {
        Err(cannot_catch_up().into())
    }

    async fn recover(&self, _api: &Api<'_>, _hook: &Hook, _reference: &str) -> Result<Recovery> {
        Err(cannot_catch_up().into())
    }
}

fn adapter_of(provider: &str) -> Option<&'static dyn Adapter> {
    Some(match provider {
        "github" => &github::GitHub,
        "gitlab" => &gitlab::GitLab,
        "gitea" | "forgejo" => &gitea::Gitea,
        "stripe" => &stripe::Stripe,
        "paddle" => &paddle::Paddle,
        "shopify" => &shopify::Shopify,
        _ => return None,
    })
}

pub(crate) fn cannot_catch_up() -> Invalid {
    Invalid::new(
        "provider",
        "cannot catch up: that takes GitHub, Paddle or Stripe, with its own event ids and no split",
    )
}

fn token(settings: &ProviderApi) -> &str {
    settings.token.as_ref().map_or("", Secret::expose)
}

impl Wanted<'_> {
    /// The webhooks that have its URL. No other may be touched.
    fn own<'h>(&self, all: &'h [Hook]) -> impl Iterator<Item = &'h Hook> {
        all.iter().filter(|hook| hook.url.trim_end_matches('/') == self.url)
    }

    fn secret(&self) -> &str {
        self.secret.map_or("", Secret::expose)
    }

    fn events_or(&self, hook: Option<&Hook>, all: &[&str]) -> Vec<String> {
        let chosen = self.events.or(hook.map(|hook| &hook.events[..]));
        chosen.map_or_else(|| all.iter().map(|event| (*event).into()).collect(), <[String]>::to_vec)
    }

    fn is_met_by(&self, hook: &Hook) -> bool {
        let has_all = |one: &[String], other: &[String]| one.iter().all(|event| other.contains(event));
        hook.is_active
            && self.events.is_none_or(|events| has_all(events, &hook.events) && has_all(&hook.events, events))
    }

    /// For a provider that would ignore an event which it does not know.
    fn check_events(&self, known: &[&str]) -> Result<()> {
        match self.events.into_iter().flatten().find(|event| !known.contains(&event.as_str())) {
            Some(unknown) => {
                Err(Invalid::new("events", format!("{unknown} is none of {}", known.join(", "))).into())
            }
            None => Ok(()),
        }
    }
}

/// An id that is safe in a URL's path and in the database. A number keeps every digit.
struct Id(String);

impl Id {
    fn of(value: &Value) -> Option<Self> {
        let text = value.as_str().map(String::from).or_else(|| Some(value.as_number()?.to_string()))?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ((1..=255).contains(&text.len()) && text.bytes().all(is_allowed)).then_some(Self(text))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&Value::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not an id"))
    }
}

fn id_of(api: &Api<'_>, hook: &Value) -> Result<String> {
    Id::of(&hook["id"]).map(|id| id.0).ok_or_else(|| api.unexpected())
}

fn connected(api: &Api<'_>, hook: &Value, created: bool) -> Result<Connected> {
    Ok(Connected { hook_id: id_of(api, hook)?, created })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn texts<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<String> {
    values.into_iter().map(text).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn form<'f>(fields: impl IntoIterator<Item = (&'f str, &'f str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

/// Of a link to a next page only the query is used, so no link can lead the token elsewhere.
fn query_of(link: &str) -> Option<String> {
    Some(link.split_once('?')?.1.into())
}
