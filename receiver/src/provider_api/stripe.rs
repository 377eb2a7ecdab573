//! Stripe: an account's webhook endpoint. Its API lists the account's events, not what went to one URL.

use std::time::Duration;

use async_trait::async_trait;
use hookshelf_base::{Secret, Time};
use hookshelf_core::api::Connected;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    Adapter, Allowance, Api, Hook, Id, Page, Recovery, Result, Sent, Wanted, connected, form, id_of, items,
    text, texts,
};
use crate::error::ApiError;

const HOOKS: &str = "/v1/webhook_endpoints";
const MOST_TYPES_IN_FILTER: usize = 20;

pub(super) struct Stripe;

#[derive(Deserialize)]
struct List<T> {
    data: Vec<T>,
    has_more: bool,
}

#[derive(Deserialize)]
struct Event {
    id: Id,
    created: i64,
    #[serde(rename = "type")]
    kind: String,
}

async fn post(api: &Api<'_>, path: &str, fields: &[(&str, &str)], events: &[String]) -> Result<Value> {
    let body =
        form(fields.iter().copied().chain(events.iter().map(|event| ("enabled_events[]", event.as_str()))));
    api.parse(&api.call("POST", path, Some(("application/x-www-form-urlencoded", body))).await?)
}

#[async_trait(?Send)]
impl Adapter for Stripe {
    fn allowance(&self) -> Allowance {
        Allowance { points: 20, window: Duration::from_secs(1), ..Allowance::UNKNOWN }
    }

    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>> {
        let page = async |after: &str| {
            let List::<Value> { data, has_more } = api.get(&format!("{HOOKS}?limit=100{after}")).await?;
            let last = data.last().filter(|_| has_more).map(|last| id_of(api, last)).transpose()?;
            Ok((data, last.map(|id| format!("&starting_after={id}"))))
        };
        let hook = |fields: Value| {
            Ok(Hook {
                id: id_of(api, &fields)?,
                url: text(&fields["url"]),
                is_active: fields["status"] != "disabled",
                created_at: fields["created"].as_i64().map(Time::from_seconds),
                events: texts(items(&fields["enabled_events"])),
                fields,
            })
        };
        api.all_pages("", page).await?.into_iter().map(hook).collect()
    }

    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)> {
        let own = wanted.own(all).next();
        let events = wanted.events_or(own, &["*"]);
        let Some(hook) = own else {
            let created =
                post(api, HOOKS, &[("url", wanted.url), ("description", "hookshelf")], &events).await?;
            let secret = created["secret"].as_str().ok_or_else(|| api.unexpected())?;
            return Ok((connected(api, &created, true)?, Some(Secret::new(secret))));
        };
        if wanted.secret.is_none() {
            let message = "Stripe has a webhook with this URL, and its API shows the secret only at creation. Copy the \
                           secret from Stripe's dashboard to this endpoint, or delete that webhook and connect again.";
            return Err(ApiError::conflict("secret_unknown", message).into());
        }
        if !wanted.is_met_by(hook) {
            post(api, &format!("{HOOKS}/{}", hook.id), &[("disabled", "false")], &events).await?;
        }
        Ok((connected(api, &hook.fields, false)?, None))
    }

    async fn list(&self, api: &Api<'_>, hook: &Hook, since: Time, after: Option<&str>) -> Result<Page> {
        if !hook.fields["application"].is_null() {
            let message = "The webhook is for connected accounts, whose events Stripe does not list. Remove providerApi.";
            return Err(ApiError::conflict("cannot_catch_up", message).into());
        }
        let takes_all = hook.events.iter().any(|kind| kind == "*");
        let since = since.max(hook.created_at.unwrap_or_default()).seconds().to_string();
        let types = hook.events.iter().filter(|_| !takes_all && hook.events.len() <= MOST_TYPES_IN_FILTER);
        let fields = [("limit", "100"), ("created[gte]", &since)]
            .into_iter()
            .chain(after.map(|id| ("starting_after", id)));
        let query = form(fields.chain(types.map(|kind| ("types[]", kind.as_str()))));
        let list: List<Box<RawValue>> = api.get(&format!("/v1/events?{query}")).await?;
        let mut page = Page { sent: Vec::new(), oldest: None, next: None };
        for body in list.data {
            let Event { id, created, kind } =
                serde_json::from_str(body.get()).map_err(|_| api.unexpected())?;
            let at = Time::from_seconds(created);
            (page.oldest, page.next) = (Some(at), list.has_more.then(|| id.0.clone()));
            if takes_all || hook.events.contains(&kind) {
                page.sent.push(Sent {
                    reference: Some(id.0.clone()),
                    event_id: id.0,
                    at,
                    body: Some(body.get().into()),
                });
            }
        }
        Ok(page)
    }

    async fn recover(&self, api: &Api<'_>, _hook: &Hook, reference: &str) -> Result<Recovery> {
        let body: Box<RawValue> = api.get(&format!("/v1/events/{reference}")).await?;
        match serde_json::from_str(body.get()) {
            Ok(Event { id, .. }) if id.0 == reference => Ok(Recovery::Fetched(body.get().into())),
            _ => Err(api.unexpected()),
        }
    }
}
