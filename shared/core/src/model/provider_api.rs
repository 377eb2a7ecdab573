//! The endpoint option `providerApi`, and the providers whose APIs hookshelf can use.

use hookshelf_base::{Invalid, Secret};
use hookshelf_signature::Provider;
use rustls::SignatureScheme;
use rustls::sign::Signer;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DestinationUrl, EndpointSettings, has_dot_segment, tls};

const LONGEST_TOKEN: usize = 4096;
const LONGEST_TARGET: usize = 500;

/// Lets hookshelf create the webhook at the provider, and get the events that never arrived.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProviderApi {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Password)]
    pub token: Option<Secret>,
    /// Whose webhook it is, such as `owner/repo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The API's base, for a server of your own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub url: Option<DestinationUrl>,
    /// A GitHub App gives this and `privateKey` in place of `token` and `target`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "text_or_number")]
    pub app_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Password)]
    pub private_key: Option<Secret>,
}

/// What the rules and the forms need to know of one provider's API.
#[derive(Clone, Copy, Debug)]
pub struct ApiProfile {
    provider: &'static str,
    usual_url: Option<&'static str>,
    /// Added to a `url` that does not have it.
    path: &'static str,
    /// What `target` names, if it takes one.
    pub target: Option<&'static str>,
    pub rights: &'static str,
    pub catches_up: bool,
}

const GITEA: ApiProfile = ApiProfile {
    provider: "gitea",
    usual_url: None,
    path: "/api/v1",
    target: Some("owner/repo, or an organisation"),
    rights: "The scope write:repository, or write:organization for an organisation.",
    catches_up: false,
};

const PROFILES: [ApiProfile; 7] = [
    ApiProfile {
        provider: "github",
        usual_url: Some("https://api.github.com"),
        path: "",
        rights: "Read and write access to Webhooks. A classic token needs repo, or admin:org_hook for an organisation.",
        catches_up: true,
        ..GITEA
    },
    ApiProfile {
        provider: "gitlab",
        usual_url: Some("https://gitlab.com"),
        path: "/api/v4",
        target: Some("a project or a group, by its path or its id"),
        rights: "The scope api, and the role Maintainer for a project or Owner for a group.",
        catches_up: false,
    },
    ApiProfile {
        provider: "stripe",
        usual_url: Some("https://api.stripe.com"),
        path: "",
        target: None,
        rights: "A secret key, or a restricted key that may write Webhook Endpoints and read Events.",
        catches_up: true,
    },
    ApiProfile {
        provider: "paddle",
        usual_url: Some("https://api.paddle.com"),
        path: "",
        target: None,
        rights: "An API key that may write Notification settings and Notifications.",
        catches_up: true,
    },
    ApiProfile {
        provider: "shopify",
        usual_url: None,
        path: "",
        target: Some("the shop, as in example.myshopify.com"),
        rights: "An Admin API access token with the scope of each topic, such as read_orders.",
        catches_up: false,
    },
    GITEA,
    ApiProfile { provider: "forgejo", ..GITEA },
];

/// GitHub shows an App's id as a number.
fn text_or_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Null => Ok(None),
        serde_json::Value::String(text) => Ok(Some(text)),
        serde_json::Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(serde::de::Error::custom("expected text or a number")),
    }
}

fn invalid(field: &str, problem: impl Into<String>) -> Invalid {
    Invalid::new(format!("providerApi.{field}"), problem.into())
}

impl ApiProfile {
    pub fn of(provider: &Provider) -> Option<Self> {
        PROFILES.into_iter().find(|profile| profile.provider == provider.id)
    }

    /// Whether every server of it is someone's own.
    pub fn needs_url(self) -> bool {
        self.usual_url.is_none() && self.provider != "shopify"
    }
}

impl ProviderApi {
    /// Takes values as people copy them: with white space, or a repository as its address.
    pub(crate) fn tidy(&mut self) {
        self.token = self.token.take().map(|token| Secret::new(token.expose().trim()));
        self.target = self.target.take().map(|target| {
            let target = target.trim().trim_start_matches("https://");
            let path = ["github.com/", "gitlab.com/"].iter().find_map(|host| target.strip_prefix(host));
            path.unwrap_or(target).trim_matches('/').trim_end_matches(".git").to_owned()
        });
    }

    /// Without a final slash. The token is sent nowhere else.
    pub fn base_url(&self, profile: ApiProfile) -> Option<String> {
        let is_sandbox = self.token.as_ref().is_some_and(|token| token.expose().starts_with("pdl_sdbx_"));
        let base = match (&self.url, profile.provider) {
            (Some(url), _) => url.to_string(),
            (None, "paddle") if is_sandbox => "https://sandbox-api.paddle.com".into(),
            (None, "shopify") => {
                format!("https://{}.myshopify.com", self.target.as_ref()?.trim_end_matches(".myshopify.com"))
            }
            (None, _) => profile.usual_url?.into(),
        };
        Some(format!("{}{}", base.trim_end_matches('/').trim_end_matches(profile.path), profile.path))
    }

    /// For a GitHub App.
    pub fn app_signer(&self) -> Result<Option<Box<dyn Signer>>, Invalid> {
        let Some(key) = &self.private_key else { return Ok(None) };
        let key = tls::private_key("providerApi.privateKey", key)?;
        let signer = key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256]);
        signer.map(Some).ok_or_else(|| invalid("privateKey", "must be the App's RSA key"))
    }

    fn check(&self, profile: ApiProfile) -> Result<(), Invalid> {
        let is_token = |text: &str| {
            (1..=LONGEST_TOKEN).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_graphic())
        };
        let is_app = self.app_id.is_some() || self.private_key.is_some();
        match (&self.token, &self.app_id, self.app_signer()?) {
            _ if is_app && profile.provider != "github" => Err(invalid("appId", "is only for a GitHub App")),
            (Some(token), None, None) if is_token(token.expose()) => Ok(()),
            (None, Some(id), Some(_)) if is_token(id) => Ok(()),
            _ if is_app => Err(invalid("appId", "give appId and privateKey together, and no token")),
            _ => Err(invalid("token", format!("is needed, as one word of ASCII. {}", profile.rights))),
        }?;
        let is_step = |step: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            !step.is_empty() && step.bytes().all(is_allowed) && !has_dot_segment(step)
        };
        let most_steps = match profile.provider {
            "gitlab" => usize::MAX,
            "shopify" => 1,
            _ => 2,
        };
        let is_target = |target: &str| {
            target.len() <= LONGEST_TARGET
                && target.split('/').all(is_step)
                && target.split('/').count() <= most_steps
        };
        match (self.target.as_deref(), profile.target.filter(|_| !is_app)) {
            (Some(_), None) => Err(invalid("target", "has no use here; leave it out")),
            (Some(target), Some(_)) if is_target(target) => Ok(()),
            (None, Some(_)) if profile.provider == "shopify" && self.url.is_some() => Ok(()),
            (_, Some(what)) => Err(invalid("target", format!("must be {what}"))),
            (None, None) => Ok(()),
        }?;
        if self
            .url
            .as_ref()
            .is_some_and(|url| url.basic_authorization().is_some() || url.path_and_query().contains('?'))
        {
            return Err(invalid("url", "must have no credentials and no query"));
        }
        self.base_url(profile)
            .map(drop)
            .ok_or_else(|| invalid("url", "is needed: it is your server's address"))
    }
}

impl EndpointSettings {
    pub fn api(&self) -> Option<(&ProviderApi, ApiProfile)> {
        self.provider_api.as_deref().zip(self.provider.and_then(ApiProfile::of))
    }

    pub fn catches_up(&self) -> bool {
        self.api().is_some_and(|(_, profile)| profile.catches_up) && !self.hides_event_ids()
    }

    /// What has arrived is then not known by the ids that the provider lists.
    fn hides_event_ids(&self) -> bool {
        self.splits()
            || self
                .scheme
                .as_ref()
                .is_some_and(|it| it.event_id_header.is_some() || it.event_id_pointer.is_some())
    }

    pub(super) fn catch_up_warning(&self) -> Option<String> {
        let is_off = self.api().is_some_and(|(_, profile)| profile.catches_up) && self.hides_event_ids();
        is_off
            .then(|| "It does not catch up, since split or scheme replaces the provider's event ids.".into())
    }

    pub(super) fn check_provider_api(&self) -> Result<(), Invalid> {
        match self.api() {
            None if self.provider_api.is_some() => {
                let known = PROFILES.map(|profile| profile.provider).join(", ");
                Err(Invalid::new("providerApi", format!("needs one of these providers: {known}")))
            }
            found => found.map_or(Ok(()), |(api, profile)| api.check(profile)),
        }
    }

    /// Whoever may change the settings must still not be able to have a stored token sent elsewhere.
    pub(crate) fn check_token_stays(&self, before: &Self) -> Result<(), Invalid> {
        let Some((api, _)) = self.api() else { return Ok(()) };
        let is_kept = [&api.token, &api.private_key].into_iter().flatten().any(Secret::is_mask);
        let server = |settings: &Self| {
            let (api, profile) = settings.api()?;
            let without_token = ProviderApi { token: None, ..api.clone() };
            Some(DestinationUrl::parse(&without_token.base_url(profile)?).ok()?.origin())
        };
        if is_kept && before.provider_api.is_some() && server(self) != server(before) {
            return Err(invalid("token", "must be given again, since it would go to another server"));
        }
        Ok(())
    }
}
