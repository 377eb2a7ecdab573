//! `hookshelf tail`: follows the event stream, and reads the list to make up for any gap in it.

use std::collections::BTreeMap;
use std::time::Duration;

use actix_rt::time::sleep;
use awc::http::Method;
use serde_json::{Value, json};

use super::api::{Api, ApiError, PATIENCE, with_query};
use super::output::{DIM, list, paint, remark, shown, text};
use super::views;

const MOST_REMEMBERED: usize = 10_000;
const BEFORE_RETRY: Duration = Duration::from_secs(1);

struct Tail<'a> {
    api: &'a Api,
    endpoint: Option<String>,
    /// The status that was last printed for each delivery. Ids sort in order of arrival.
    printed: BTreeMap<String, Value>,
    /// The newest delivery that has been seen; empty if there was none, and `None` before the first look.
    newest: Option<String>,
    is_connected: bool,
}

pub async fn run(api: &Api, endpoint: Option<&str>, lines: u16) -> anyhow::Result<()> {
    let endpoint = match endpoint {
        Some(wanted) => Some(text(&api.endpoint(wanted).await?["id"])),
        None => None,
    };
    let mut tail = Tail { api, endpoint, printed: BTreeMap::new(), newest: None, is_connected: false };
    loop {
        if let Err(error) = tail.follow(lines.into()).await
            && !(tail.newest.is_some() && error.downcast_ref().is_some_and(ApiError::is_passing))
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
        let mut stream = self.api.open(Method::GET, &path, None, PATIENCE).await?;
        self.is_connected = true;
        remark("Watching. Ctrl-C ends it.");
        self.catch_up(lines).await?;
        let mut unread = Vec::new();
        while let Some(piece) = self.api.next_piece(&mut stream).await? {
            unread.extend_from_slice(&piece);
            let whole = unread.windows(2).rposition(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
            let frames: Vec<u8> = unread.drain(..whole).collect();
            for frame in String::from_utf8_lossy(&frames).split("\n\n") {
                match frame.split_once("\ndata: ") {
                    Some(("event: delivery", data)) => self.print(&serde_json::from_str(data)?)?,
                    Some(("event: resync", _)) => self.catch_up(lines).await?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Prints what arrived since the newest that was seen; at the start, the last `lines`.
    async fn catch_up(&mut self, lines: usize) -> anyhow::Result<()> {
        let path =
            self.endpoint.as_ref().map_or("deliveries".into(), |id| format!("endpoints/{id}/deliveries"));
        let (mut missed, mut before) = (Vec::new(), Value::Null);
        loop {
            let page = self.api.get(&with_query(&path, json!({ "limit": 500, "before": before }))).await?;
            missed.extend_from_slice(list(&page["deliveries"]));
            before = page["nextBefore"].clone();
            if self.newest.as_ref().is_none_or(|newest| text(&before) <= *newest) {
                break;
            }
            if missed.len() >= MOST_REMEMBERED {
                remark("More arrived than can be shown; the oldest of them are left out.");
                break;
            }
        }
        let last_seen =
            self.newest.replace(missed.first().map(|newest| text(&newest["id"])).unwrap_or_default());
        match last_seen {
            Some(last) => {
                missed.retain(|it| text(&it["id"]) > last || self.printed.contains_key(&text(&it["id"])))
            }
            None => missed.truncate(lines),
        }
        missed.iter().rev().try_for_each(|delivery| self.print(delivery))
    }

    fn print(&mut self, delivery: &Value) -> anyhow::Result<()> {
        let id = text(&delivery["id"]);
        self.newest = self.newest.take().max(Some(id.clone()));
        if self.printed.insert(id, delivery["status"].clone()).as_ref() == Some(&delivery["status"]) {
            return Ok(());
        }
        if self.printed.len() > MOST_REMEMBERED {
            self.printed.pop_first();
        }
        let place = if self.endpoint.is_none() {
            paint(DIM, &format!("  in {}", shown(&delivery["endpointId"])))
        } else {
            String::new()
        };
        self.api.print(delivery, |delivery| views::summary(delivery) + &place)
    }
}
