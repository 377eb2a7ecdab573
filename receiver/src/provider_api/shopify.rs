//! Shopify: an app's subscriptions in one shop. There is one for each topic.

use async_trait::async_trait;
use hookshelf_base::{Invalid, Secret};
use hookshelf_core::api::Connected;
use hookshelf_core::model::ProviderApi;
use serde_json::{Value, json};

use super::{Adapter, Api, Hook, Result, Wanted, items, text, token};

/// Once Shopify drops it, the oldest that is left is used.
const VERSION: &str = "2026-10";
const LIST: &str = "query($after: String) { webhookSubscriptions(first: 250, after: $after) {
    nodes { id topic uri } pageInfo { hasNextPage endCursor } } }";
const CREATE: &str =
    "mutation($topic: WebhookSubscriptionTopic!, $webhookSubscription: WebhookSubscriptionInput!) {
    webhookSubscriptionCreate(topic: $topic, webhookSubscription: $webhookSubscription) {
    webhookSubscription { id } userErrors { message } } }";
const DELETE: &str = "mutation($id: ID!) { webhookSubscriptionDelete(id: $id) { userErrors { message } } }";

pub(super) struct Shopify;

/// Gives the one field of the result. Shopify responds with 200 to most calls that fail.
async fn graphql(api: &Api<'_>, query: &str, variables: Value) -> Result<Value> {
    let version =
        if api.base.contains("/admin/api/") { String::new() } else { format!("/admin/api/{VERSION}") };
    let fields = json!({ "query": query, "variables": variables });
    let response = api.send_json("POST", &format!("{version}/graphql.json"), &fields).await?;
    let result =
        response["data"].as_object().and_then(|data| data.values().next()).cloned().unwrap_or_default();
    match items(&response["errors"]).iter().chain(items(&result["userErrors"])).next() {
        Some(error) => {
            Err(api.error(&format!("Shopify refused it{}.", api.quoted(&text(&error["message"])))))
        }
        None if result.is_object() => Ok(result),
        None => Err(api.unexpected()),
    }
}

#[async_trait(?Send)]
impl Adapter for Shopify {
    fn headers(&self, settings: &ProviderApi) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("x-shopify-access-token", token(settings).into())])
    }

    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>> {
        let page = async |after: &str| {
            let found =
                graphql(api, LIST, json!({ "after": Some(after).filter(|after| !after.is_empty()) })).await?;
            let next =
                (found["pageInfo"]["hasNextPage"] == true).then(|| text(&found["pageInfo"]["endCursor"]));
            Ok((items(&found["nodes"]).to_vec(), next))
        };
        let hook = |it: &Value| Hook {
            id: text(&it["id"]),
            url: text(&it["uri"]),
            events: vec![text(&it["topic"])],
            ..Hook::default()
        };
        Ok(api.all_pages("", page).await?.iter().map(hook).collect())
    }

    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)> {
        if wanted.secret.is_none() {
            return Err(Invalid::new(
                "secret",
                "is needed first: Shopify signs with your app's client secret",
            )
            .into());
        }
        let own = Vec::from_iter(wanted.own(all));
        let mut topics = match wanted.events {
            Some(events) => {
                events.iter().map(|event| event.to_ascii_uppercase().replace(['/', '.'], "_")).collect()
            }
            None => Vec::from_iter(own.iter().map(|hook| hook.events.concat())),
        };
        topics.sort();
        topics.dedup();
        let mut ids = Vec::new();
        for topic in &topics {
            ids.push(match own.iter().find(|hook| hook.events.contains(topic)) {
                Some(hook) => hook.id.clone(),
                None => {
                    let variables = json!({ "topic": topic, "webhookSubscription": { "uri": wanted.url, "format": "JSON" } });
                    text(&graphql(api, CREATE, variables).await?["webhookSubscription"]["id"])
                }
            });
        }
        for unwanted in own.iter().filter(|hook| !ids.contains(&hook.id)) {
            graphql(api, DELETE, json!({ "id": unwanted.id })).await?;
        }
        let no_topic =
            || Invalid::new("events", "are needed for Shopify: give its topics, such as orders/create");
        Ok((
            Connected { hook_id: ids.into_iter().next().ok_or_else(no_topic)?, created: own.is_empty() },
            None,
        ))
    }
}
