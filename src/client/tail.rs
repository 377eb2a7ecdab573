//! `hookshelf tail`: follows the event stream, and reads the list to make up for any gap in it.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use actix_rt::time::sleep;
use awc::http::Method;
use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{StreamExt, stream};
use hookshelf_base::Status;
use hookshelf_core::model::{DeliveryId, EndpointId, Page, Summary};
use serde_json::{Value, json};

use super::api::{Api, ClientError, PATIENCE, deliveries_path, with_query};
use super::args::{self, Selection};
use super::json::merged;
use super::output::remark;
use super::views;

const MOST_REMEMBERED: usize = 10_000;
const BEFORE_RETRY: Duration = Duration::from_secs(1);

struct Tail<'a> {
    api: &'a Api,
    endpoint: Option<EndpointId>,
    names: views::EndpointNames,
    selection: Selection,
    /// The status that was last printed for each delivery. Ids sort in order of arrival.
    printed: BTreeMap<DeliveryId, Status>,
    /// The newest delivery that has been seen; `None` before the first look.
    newest: Option<DeliveryId>,
    is_connected: bool,
}

pub(super) async fn run(
    api: &Api,
    args::Tail { endpoint, lines, selection }: args::Tail,
) -> anyhow::Result<()> {
    let endpoint = api.endpoint_id(endpoint.as_deref()).await?;
    let names = views::EndpointNames::unless_one(api, endpoint).await?;
    let mut tail =
        Tail { api, endpoint, names, selection, printed: BTreeMap::new(), newest: None, is_connected: false };
    loop {
        if let Err(error) = tail.follow(lines.into()).await
            && !(tail.newest.is_some() && error.downcast_ref().is_some_and(ClientError::is_transient))
        {
            return Err(error);
        }
        if std::mem::take(&mut tail.is_connected) {
            remark("The connection is lost; reconnecting.");
        }
        sleep(BEFORE_RETRY).await;
    }
}

impl Tail<'_> {
    async fn follow(&mut self, lines: usize) -> anyhow::Result<()> {
        let path = with_query("events", json!({ "endpoint": self.endpoint }));
        let (_, body) = self.api.open(Method::GET, &path, None, PATIENCE).await?;
        self.is_connected = true;
        remark("Watching. Ctrl-C ends it.");
        self.catch_up(lines).await?;
        let api = self.api;
        let pieces = stream::try_unfold(body, move |mut body| async move {
            Ok::<_, ClientError>(api.next_piece(&mut body).await?.map(|piece| (piece, body)))
        });
        // What has arrived together is looked up together.
        let mut batches = pin!(pieces.eventsource().ready_chunks(500));
        while let Some(events) = batches.next().await {
            let mut changed = Vec::new();
            for event in events {
                match event {
                    Ok(event) if event.event == "delivery" => {
                        changed.push(serde_json::from_str(&event.data)?)
                    }
                    Ok(event) if event.event == "resync" => {
                        self.print_selected(std::mem::take(&mut changed)).await?;
                        self.catch_up(lines).await?;
                    }
                    Ok(_) => {}
                    Err(EventStreamError::Transport(error)) => {
                        return self.print_selected(changed).await.and(Err(error.into()));
                    }
                    Err(error) => anyhow::bail!("the event stream cannot be read: {error}"),
                }
            }
            self.print_selected(changed).await?;
        }
        Ok(())
    }

    async fn page(&self, more: Value) -> Result<Page, ClientError> {
        let query = merged(merged(self.selection.fields(), json!({ "limit": 500 })), more);
        self.api.get(&with_query(&deliveries_path(self.endpoint), query)).await
    }

    /// The stream has every change, so the server is asked which of them the selection takes.
    async fn print_selected(&mut self, mut changed: Vec<Summary>) -> anyhow::Result<()> {
        if self.selection == Selection::default() {
            return changed.iter().try_for_each(|delivery| self.print(delivery));
        }
        changed.retain(|it| self.selection.ids.is_empty() || self.selection.ids.contains(&it.id));
        for deliveries in changed.chunks(500) {
            let ids: Vec<DeliveryId> = deliveries.iter().map(|delivery| delivery.id).collect();
            let mut page = self.page(json!({ "ids": ids })).await?;
            while let Some(before) = page.next_before {
                let older = self.page(json!({ "ids": ids, "before": before })).await?;
                page = Page { deliveries: [page.deliveries, older.deliveries].concat(), ..older };
            }
            page.deliveries.iter().rev().try_for_each(|delivery| self.print(delivery))?;
        }
        Ok(())
    }

    /// Prints what arrived since the newest that was seen; at the start, the last `lines`.
    async fn catch_up(&mut self, lines: usize) -> anyhow::Result<()> {
        let (mut missed, mut before) = (Vec::new(), None);
        loop {
            let page = self.page(json!({ "before": before })).await?;
            missed.extend(page.deliveries);
            before = page.next_before;
            if before.is_none() || self.newest.is_none() || before <= self.newest {
                break;
            }
            if missed.len() >= MOST_REMEMBERED {
                remark("More arrived than can be shown; the oldest of them are left out.");
                break;
            }
        }
        let newest = missed.first().map(|newest| newest.id).or(before).max(self.newest);
        match self.newest.replace(newest.unwrap_or_default()) {
            Some(last) => missed.retain(|it| it.id > last || self.printed.contains_key(&it.id)),
            None => missed.truncate(lines),
        }
        missed.iter().rev().try_for_each(|delivery| self.print(delivery))
    }

    fn print(&mut self, delivery: &Summary) -> anyhow::Result<()> {
        self.newest = self.newest.max(Some(delivery.id));
        if self.printed.insert(delivery.id, delivery.status) == Some(delivery.status) {
            return Ok(());
        }
        if self.printed.len() > MOST_REMEMBERED {
            self.printed.pop_first();
        }
        self.api.print(delivery, |delivery| self.names.summary(delivery))
    }
}
