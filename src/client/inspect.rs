//! `hookshelf show`, `explain` and `wait`.

use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

use actix_rt::time::sleep;
use anyhow::bail;
use awc::http::Method;
use serde_json::json;

use super::api::{Api, PATIENCE, with_query};
use super::args::{Explain, Show, Wait};
use super::output::{inert_lines, list, print, text};
use super::{secrets, views};

/// Shorter than the time after which proxies commonly give up on an answer.
const LONGEST_HOLD_SECONDS: u64 = 25;

pub async fn show(api: &Api, Show { id, curl, body }: Show) -> anyhow::Result<()> {
    if !curl && !body {
        return api.print(&api.get(&format!("deliveries/{id}")).await?, views::delivery);
    }
    let bytes = api.bytes(&format!("deliveries/{id}/{}", if curl { "curl" } else { "body" })).await?;
    if stdout().is_terminal() {
        return Ok(print(&inert_lines(&String::from_utf8_lossy(&bytes)))?);
    }
    stdout().write_all(&bytes)?;
    Ok(stdout().flush()?)
}

pub async fn explain(
    api: &Api,
    Explain { id, provider, secret_file, secret_env }: Explain,
) -> anyhow::Result<()> {
    let secret = secrets::read("secret", secret_file.as_deref(), secret_env.as_deref())?;
    let trial = json!({ "provider": provider, "secret": secret });
    api.print(&api.post(&format!("deliveries/{id}/diagnosis"), &trial).await?, views::diagnosis)
}

/// A refused request or a handshake is no match: it is not the webhook that a test expects.
pub async fn wait(
    api: &Api,
    Wait { endpoint, event_type, status, contains, since, timeout }: Wait,
) -> anyhow::Result<()> {
    let found = api.endpoint(&endpoint).await?;
    if event_type.is_some() && found["provider"].is_null() {
        bail!("{endpoint} has no provider, so its deliveries have no event type; use --contains");
    }
    let path = format!("endpoints/{}/deliveries", text(&found["id"]));
    let deadline = Instant::now() + Duration::from_secs(timeout.into());
    let mut query = json!({ "limit": 20, "refused": false, "eventType": event_type, "status": status, "q": contains, "since": since });
    loop {
        let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u64;
        query["wait"] = left.min(LONGEST_HOLD_SECONDS).into();
        let page = api.call(Method::GET, &with_query(&path, query.clone()), None, PATIENCE * 2).await?;
        if let Some(found) = list(&page["deliveries"]).iter().find(|delivery| {
            matches!(delivery["reason"].as_str(), None | Some("no_destination" | "filtered"))
        }) {
            return api
                .print(&api.get(&format!("deliveries/{}", text(&found["id"]))).await?, views::delivery);
        }
        // With handshakes or recovered refusals stored, the server holds no answer.
        sleep(Duration::from_millis(50)).await;
        query["before"] = page["nextBefore"].clone();
        if Instant::now() >= deadline && page["nextBefore"].is_null() {
            bail!(
                "no matching delivery came to {endpoint} within {timeout} s; `hookshelf tail` shows what did, refused ones too"
            );
        }
    }
}
