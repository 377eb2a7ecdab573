//! Paddle Billing: a notification destination.

use std::time::Duration;

use async_trait::async_trait;
use hookshelf_base::{Secret, Time};
use hookshelf_core::api::Connected;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Adapter, Allowance, Api, Hook, Id, Page, Recovery, Result, Sent, Wanted, connected, form, id_of, items,
    query_of, text, texts,
};

const HOOKS: &str = "/notification-settings";

pub(super) struct Paddle;

#[derive(Deserialize)]
struct List<T> {
    data: Vec<T>,
    #[serde(default)]
    meta: Value,
}

#[derive(Deserialize)]
struct Notification {
    id: Id,
    status: String,
    origin: String,
    occurred_at: Time,
    payload: Event,
}

#[derive(Deserialize)]
struct Event {
    event_id: Id,
}

impl<T> List<T> {
    fn with_next(self) -> (Vec<T>, Option<String>) {
        let pages = &self.meta["pagination"];
        (self.data, pages["next"].as_str().filter(|_| pages["has_more"] == true).and_then(query_of))
    }
}

fn names(event_types: &[Value]) -> Vec<String> {
    texts(event_types.iter().map(|it| &it["name"]))
}

#[async_trait(?Send)]
impl Adapter for Paddle {
    fn allowance(&self) -> Allowance {
        Allowance { points: 220, window: Duration::from_secs(60), ..Allowance::UNKNOWN }
    }

    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>> {
        let page =
            async |query: &str| Ok(api.get::<List<Value>>(&format!("{HOOKS}?{query}")).await?.with_next());
        let hook = |fields: Value| {
            Ok(Hook {
                id: id_of(api, &fields)?,
                url: text(&fields["destination"]),
                is_active: fields["active"] != false,
                created_at: None,
                events: names(items(&fields["subscribed_events"])),
                fields,
            })
        };
        api.all_pages("per_page=200", page).await?.into_iter().map(hook).collect()
    }

    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)> {
        let own = wanted.own(all).next();
        let events = match (wanted.events, own) {
            (None, None) => names(&api.get::<List<Value>>("/event-types").await?.data),
            _ => wanted.events_or(own, &[]),
        };
        let saved = match own {
            Some(hook) if wanted.is_met_by(hook) => hook.fields.clone(),
            Some(hook) => {
                let fields = json!({ "active": true, "subscribed_events": events });
                api.send_json("PATCH", &format!("{HOOKS}/{}", hook.id), &fields).await?["data"].clone()
            }
            None => {
                let fields = json!({ "description": "hookshelf", "type": "url", "destination": wanted.url, "subscribed_events": events });
                api.send_json("POST", HOOKS, &fields).await?["data"].clone()
            }
        };
        let secret = saved["endpoint_secret_key"].as_str().ok_or_else(|| api.unexpected())?;
        Ok((connected(api, &saved, own.is_none())?, Some(Secret::new(secret))))
    }

    /// A replay is a notification of its own, and is left out. Paddle replays nothing that it is still retrying.
    async fn list(&self, api: &Api<'_>, hook: &Hook, since: Time, query: Option<&str>) -> Result<Page> {
        let since = since.to_string();
        let first =
            [("notification_setting_id", hook.id.as_str()), ("from", &since), ("order_by", "id[DESC]")];
        let query = query.map_or_else(|| form(first.into_iter().chain([("per_page", "200")])), String::from);
        let (rows, next) =
            api.get::<List<Notification>>(&format!("/notifications?{query}")).await?.with_next();
        let oldest = rows.last().map(|row| row.occurred_at);
        let sent = |row: Notification| Sent {
            event_id: row.payload.event_id.0,
            at: row.occurred_at,
            reference: matches!(row.status.as_str(), "delivered" | "failed").then_some(row.id.0),
            body: None,
        };
        Ok(Page {
            sent: rows.into_iter().filter(|row| row.origin == "event").map(sent).collect(),
            oldest,
            next,
        })
    }

    async fn recover(&self, api: &Api<'_>, _hook: &Hook, reference: &str) -> Result<Recovery> {
        api.call("POST", &format!("/notifications/{reference}/replay"), None).await?;
        Ok(Recovery::WillBeSent)
    }
}
