//! GitHub: the webhook of a repository, an organisation or an App.

use std::time::Duration;

use async_trait::async_trait;
use data_encoding::BASE64URL_NOPAD;
use hookshelf_base::{Invalid, Secret, Time};
use hookshelf_core::api::Connected;
use hookshelf_core::model::ProviderApi;
use hookshelf_process::clock;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Adapter, Allowance, Api, Hook, Id, Page, Recovery, Result, Sent, Wanted, connected, id_of, items, text,
    texts, token,
};
use crate::error::ApiError;

/// An App has one webhook, and that has no id.
const APP_HOOK: &str = "app";
const APP_CONFIG: &str = "/app/hook/config";

pub(super) struct GitHub;

#[derive(Deserialize)]
struct Attempt {
    id: Id,
    guid: Id,
    delivered_at: Time,
    #[serde(default)]
    redelivery: bool,
}

/// Gitea has the same paths and the same fields.
pub(super) fn hooks_path(api: &Api<'_>) -> String {
    format!("/{}/{}/hooks", if api.target().contains('/') { "repos" } else { "orgs" }, api.target())
}

pub(super) async fn hooks_of_target(api: &Api<'_>, first_query: &str) -> Result<Vec<Hook>> {
    let all = api.all_pages(first_query, async |query| api.get_linked(&hooks_path(api), query).await).await?;
    let hook = |fields: Value| {
        Ok(Hook {
            id: id_of(api, &fields)?,
            url: text(&fields["config"]["url"]),
            is_active: fields["active"] != false,
            created_at: text(&fields["created_at"]).parse().ok(),
            events: texts(items(&fields["events"])),
            fields,
        })
    };
    all.into_iter().map(hook).collect()
}

fn is_app(api: &Api<'_>) -> bool {
    api.settings.app_id.is_some()
}

fn deliveries_path(api: &Api<'_>, hook: &Hook) -> String {
    if is_app(api) {
        "/app/hook/deliveries".into()
    } else {
        format!("{}/{}/deliveries", hooks_path(api), hook.id)
    }
}

/// It starts a minute ago and lasts nine, in case the clocks differ: GitHub allows ten.
fn app_token(settings: &ProviderApi) -> Result<Option<String>> {
    let Some(signer) = settings.app_signer()? else { return Ok(None) };
    let now = clock::now().seconds();
    let parts = [
        json!({ "alg": "RS256", "typ": "JWT" }),
        json!({ "iat": now - 60, "exp": now + 480, "iss": settings.app_id }),
    ];
    let signed = parts.map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    let signature = signer.sign(signed.as_bytes()).map_err(ApiError::internal)?;
    Ok(Some(format!("{signed}.{}", BASE64URL_NOPAD.encode(&signature))))
}

#[async_trait(?Send)]
impl Adapter for GitHub {
    fn headers(&self, settings: &ProviderApi) -> Result<Vec<(&'static str, String)>> {
        let token = app_token(settings)?.unwrap_or_else(|| token(settings).into());
        Ok(vec![
            ("authorization", format!("Bearer {token}")),
            ("accept", "application/vnd.github+json".into()),
        ])
    }

    fn allowance(&self) -> Allowance {
        Allowance {
            points: 850,
            window: Duration::from_secs(60),
            points_of_write: 5,
            only_with: Some("x-ratelimit-limit"),
        }
    }

    fn takes_secret(&self) -> bool {
        true
    }

    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>> {
        if !is_app(api) {
            return hooks_of_target(api, "per_page=100").await;
        }
        let config: Value = api.get(APP_CONFIG).await?;
        let (url, fields) = (text(&config["url"]), json!({ "config": config }));
        Ok(vec![Hook { id: APP_HOOK.into(), url, is_active: true, fields, ..Hook::default() }])
    }

    /// GitHub never shows the secret, so it is set each time.
    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)> {
        let own = wanted.own(all).next();
        let mut config = own.map_or(json!({ "url": wanted.url, "content_type": "json" }), |hook| {
            hook.fields["config"].clone()
        });
        config["secret"] = wanted.secret().into();
        if is_app(api) {
            if wanted.events.is_some() {
                return Err(Invalid::new(
                    "events",
                    "are chosen in the App's settings on GitHub; leave them out",
                )
                .into());
            }
            if own.is_none() && all.iter().any(|hook| !hook.url.is_empty()) {
                let message = "The App's one webhook has another URL. Put this endpoint's in its settings on GitHub, \
                               and connect again.";
                return Err(ApiError::conflict("hook_in_use", message).into());
            }
            api.send_json("PATCH", APP_CONFIG, &config).await?;
            return Ok((Connected { hook_id: APP_HOOK.into(), created: own.is_none() }, None));
        }
        let mut fields = json!({ "active": true, "events": wanted.events_or(own, &["*"]), "config": config });
        let saved = match own {
            Some(hook) => {
                api.send_json("PATCH", &format!("{}/{}", hooks_path(api), hook.id), &fields).await?
            }
            None => {
                fields["name"] = "web".into();
                api.send_json("POST", &hooks_path(api), &fields).await?
            }
        };
        Ok((connected(api, &saved, own.is_none())?, None))
    }

    /// A redelivery is a row of its own. It is left out, since its event may be older than ids are remembered.
    async fn list(&self, api: &Api<'_>, hook: &Hook, _since: Time, query: Option<&str>) -> Result<Page> {
        let (rows, next) =
            api.get_linked::<Attempt>(&deliveries_path(api, hook), query.unwrap_or("per_page=100")).await?;
        let oldest = rows.last().map(|row| row.delivered_at);
        let sent = |row: Attempt| Sent {
            event_id: row.guid.0,
            at: row.delivered_at,
            reference: Some(row.id.0),
            body: None,
        };
        Ok(Page { sent: rows.into_iter().filter(|row| !row.redelivery).map(sent).collect(), oldest, next })
    }

    async fn recover(&self, api: &Api<'_>, hook: &Hook, reference: &str) -> Result<Recovery> {
        api.call("POST", &format!("{}/{reference}/attempts", deliveries_path(api, hook)), None).await?;
        Ok(Recovery::WillBeSent)
    }
}
