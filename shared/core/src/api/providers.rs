//! The providers as the API shows them.

use hookshelf_base::Time;
use hookshelf_signature::{Provider, Setting, SettingKind, UsualSelectors};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::ApiProfile;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Provider)]
pub struct ProviderView {
    pub id: String,
    pub name: String,
    /// Where the provider shows the secret.
    pub secret_hint: String,
    pub signs_url: bool,
    pub signs_time: bool,
    /// Whether it tests the URL with a request that hookshelf responds to.
    pub handshake: bool,
    /// Whether `signing: refresh` is possible.
    pub can_resign: bool,
    /// Whether a sample can be sent.
    pub can_sample: bool,
    /// False where no official source backs the scheme.
    pub confirmed: bool,
    /// A detail of a confirmed scheme that only third parties describe.
    pub unconfirmed_detail: Option<String>,
    /// Whether its events have an id, by which duplicates are recognised.
    pub has_event_id: bool,
    /// Other names that are taken in place of its id.
    pub aliases: Vec<String>,
    /// False if it signs with a key of its own.
    pub needs_secret: bool,
    /// Whether it tests the URL before it shows the secret, so that an endpoint starts with `awaitingSecret`.
    pub secret_comes_later: bool,
    /// Whether its handshake hands over the secret.
    pub learns_secret: bool,
    /// Whether the receiver must reach the provider for its key.
    pub fetches_key: bool,
    /// Whether its proof covers the body, or fields of it.
    pub signs_body: bool,
    /// The fields of `scheme` that it takes.
    pub settings: Vec<SettingView>,
    /// This and the next two are the selectors of an endpoint that sets none.
    pub account: Vec<String>,
    pub subject: Vec<String>,
    pub event_time: Vec<String>,
    /// The pointer that `split: true` stands for; `null` if no batches of it are known.
    pub split: Option<String>,
    /// `null` unless it can have `providerApi`.
    pub api: Option<ApiView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ProviderApiNeeds)]
pub struct ApiView {
    /// What `target` names; `null` if it takes none.
    pub target: Option<String>,
    pub needs_url: bool,
    /// What the token must be allowed to do.
    pub rights: String,
    pub catches_up: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connected {
    /// The provider's id for the webhook. Shopify has one for each topic, and this is the first.
    pub hook_id: String,
    pub created: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct CaughtUp {
    /// The events that the provider listed in this run.
    pub listed: u64,
    /// Those that have not arrived, from earlier runs too.
    pub missing: u64,
    /// Those that the provider has agreed to send again, or that were fetched.
    pub requested: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = CatchUp)]
pub struct CatchUpView {
    /// When it last worked.
    pub last_at: Option<Time>,
    /// How many events have come in all after being asked for.
    pub recovered: i64,
    /// How many were asked for five times, and have not come.
    pub given_up: i64,
    /// Why the latest run failed.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProviderList {
    pub providers: Vec<ProviderView>,
}

/// A field of `scheme` that a provider takes.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ProviderSetting)]
pub struct SettingView {
    pub name: String,
    pub label: String,
    /// What to enter, or where to find it.
    pub hint: String,
    pub required: bool,
    pub kind: SettingKind,
    /// Empty unless it must be one of these.
    pub choices: Vec<String>,
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).into()).collect()
}

impl From<&Setting> for SettingView {
    fn from(&Setting { name, label, hint, required, kind, choices }: &Setting) -> Self {
        Self {
            name: name.into(),
            label: label.into(),
            hint: hint.into(),
            required,
            kind,
            choices: owned(choices),
        }
    }
}

impl From<&Provider> for ProviderView {
    fn from(provider: &Provider) -> Self {
        let UsualSelectors { account, subject, event_time } = provider.usual_selectors();
        Self {
            account: owned(account),
            subject: owned(subject),
            event_time: owned(event_time),
            split: provider.batch().map(|batch| batch.array.into()),
            api: ApiProfile::of(provider).map(|profile| ApiView {
                target: profile.target.map(String::from),
                needs_url: profile.needs_url(),
                rights: profile.rights.into(),
                catches_up: profile.catches_up,
            }),
            id: provider.id.into(),
            name: provider.name.into(),
            secret_hint: provider.secret_hint.into(),
            signs_url: provider.signs_url(),
            signs_time: provider.signs_time(),
            handshake: provider.has_handshake(),
            can_resign: provider.can_resign(),
            can_sample: provider.can_sample(),
            confirmed: provider.confirmed,
            unconfirmed_detail: provider.unconfirmed_detail.map(String::from),
            has_event_id: provider.has_event_id(),
            aliases: owned(provider.aliases),
            needs_secret: provider.needs_secret(),
            secret_comes_later: provider.secret_comes_later,
            learns_secret: provider.learns_secret(),
            fetches_key: provider.fetches_key(),
            signs_body: provider.signs_body(),
            settings: provider.settings.iter().map(SettingView::from).collect(),
        }
    }
}
