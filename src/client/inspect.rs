//! `hookshelf search`, `show`, `explain` and `wait`.

use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

use actix_rt::time::sleep;
use anyhow::bail;
use awc::http::Method;
use hookshelf_base::{Reason, Verification};
use hookshelf_core::api::EndpointView;
use hookshelf_core::model::{Details, Page, Summary};
use hookshelf_signature::Diagnosis;
use serde_json::json;

use super::api::{Api, PATIENCE, deliveries_path, with_query};
use super::args::{Explain, Search, Selection, Show, Wait};
use super::json::{merged, without_nulls};
use super::output::{escaped_lines, print, remark};
use super::{bulk, secrets, views};

/// Shorter than the time after which proxies commonly give up on a response.
const LONGEST_HOLD_SECONDS: u64 = 25;

pub(super) async fn search(api: &Api, Search { endpoint, limit, selection }: Search) -> anyhow::Result<()> {
    let endpoint = api.endpoint_id(endpoint.as_deref()).await?;
    let (path, names) = (deliveries_path(endpoint), views::EndpointNames::unless_one(api, endpoint).await?);
    let (mut left, mut before) = (limit as usize, None);
    loop {
        let query = merged(selection.fields(), json!({ "limit": left.min(500), "before": before }));
        let page: Page = api.get(&with_query(&path, query)).await?;
        if before.is_none() && page.deliveries.len() > 1 && !api.prints_json {
            offer_exact_value(api, &path, &selection, &page).await?;
        }
        page.deliveries.iter().try_for_each(|delivery| api.print(delivery, |it| names.summary(it)))?;
        (left, before) = (left.saturating_sub(page.deliveries.len()), page.next_before);
        match (left, before) {
            (0, Some(_)) => remark(&format!("These are the newest {limit}; --limit shows more.")),
            (_, Some(_)) => continue,
            (_, None) if left == limit as usize => remark("No delivery matches."),
            (_, None) => {}
        }
        return Ok(());
    }
}

/// A search for a word finds it inside longer ones too, which can bury the delivery that was meant.
async fn offer_exact_value(api: &Api, path: &str, selection: &Selection, shown: &Page) -> anyhow::Result<()> {
    let is_word = |text: &&str| {
        !text.starts_with('/') && text.chars().all(|c| c.is_alphanumeric() || "_-.@".contains(c))
    };
    let Some(word) = selection.search.as_deref().map(str::trim).filter(is_word) else { return Ok(()) };
    let query = merged(
        selection.fields(),
        json!({ "search": format!("/**={word}"), "limit": shown.deliveries.len() }),
    );
    let exact: Page = api.get(&with_query(path, query)).await?;
    if let Some(first) = exact.deliveries.first().filter(|_| exact.deliveries.len() < shown.deliveries.len())
    {
        remark(&format!("{} has exactly this value. For all such: --search '/**={word}'", first.id));
    }
    Ok(())
}

pub(super) async fn show(api: &Api, Show { id, curl, body }: Show) -> anyhow::Result<()> {
    if !curl && !body {
        return api.print(&api.get(&format!("deliveries/{id}")).await?, views::delivery);
    }
    let bytes = api.bytes(&format!("deliveries/{id}/{}", if curl { "curl" } else { "body" })).await?;
    if stdout().is_terminal() {
        return Ok(print(&escaped_lines(&String::from_utf8_lossy(&bytes)))?);
    }
    stdout().write_all(&bytes)?;
    Ok(stdout().flush()?)
}

pub(super) async fn explain(
    api: &Api,
    Explain { id, provider, secret_file, secret_env, save }: Explain,
) -> anyhow::Result<()> {
    let secret = secrets::read("secret", secret_file.as_deref(), secret_env.as_deref())?;
    let mut trial = without_nulls(json!({ "provider": provider, "secret": secret }));
    let diagnosis: Diagnosis = api.post(&format!("deliveries/{id}/diagnosis"), &trial).await?;
    if !save {
        return api.print(&diagnosis, views::diagnosis);
    }
    let Details { summary, .. } = api.get(&format!("deliveries/{id}/details")).await?;
    let endpoint = api.endpoint(&summary.endpoint_id.to_string()).await?;
    if let Some(found) = diagnosis.findings.iter().find_map(|finding| finding.scheme.as_deref()) {
        trial = merged(trial, json!({ "provider": "hmac", "scheme": found }));
    } else if diagnosis.result != Verification::Valid {
        api.print(&diagnosis, views::diagnosis)?;
        bail!("it does not verify, and no scheme was found, so nothing was saved");
    } else if endpoint.settings.provider.is_none() && provider.is_none() {
        // The diagnosis tries this first, where there is no provider.
        trial = merged(trial, json!({ "provider": "hmac", "scheme": { "header": "X-Signature" } }));
    }
    let saved: EndpointView = api.patch(&format!("endpoints/{}", endpoint.id), &trial).await?;
    remark(&format!("Saved the settings of {}.", saved.settings.name));
    bulk::recover_all(api, endpoint.id).await
}

pub(super) async fn wait(api: &Api, Wait { endpoint, timeout, selection }: Wait) -> anyhow::Result<()> {
    let found = api.endpoint(&endpoint).await?;
    if selection.event_type.is_some() && found.settings.provider.is_none() {
        bail!("{endpoint} has no provider, so its deliveries have no event type; use --search");
    }
    let delivery = wait_for(api, &found, timeout, &selection).await?;
    api.print(&api.get(&format!("deliveries/{}", delivery.id)).await?, views::delivery)
}

/// Unless they are asked for, a refused request and a handshake are no match: neither is the webhook that a
/// test expects.
pub(super) async fn wait_for(
    api: &Api,
    endpoint: &EndpointView,
    timeout: u32,
    selection: &Selection,
) -> anyhow::Result<Summary> {
    let (path, endpoint) = (deliveries_path(Some(endpoint.id)), &endpoint.settings.name);
    let is_wanted = |it: &&Summary| {
        selection.wants_refused()
            || matches!(it.reason, None | Some(Reason::NoDestination | Reason::Filtered))
    };
    let deadline = Instant::now() + Duration::from_secs(timeout.into());
    let mut query = merged(json!({ "limit": 20, "refused": false }), selection.fields());
    loop {
        let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u64;
        // Nothing new can arrive on an older page, so only the call for the newest one waits.
        query["wait"] = if query["before"].is_null() { left.min(LONGEST_HOLD_SECONDS) } else { 0 }.into();
        let page: Page = api.call(Method::GET, &with_query(&path, query.clone()), None, PATIENCE * 2).await?;
        if let Some(found) = page.deliveries.iter().find(is_wanted) {
            return Ok(found.clone());
        }
        // The server responds at once if it has matches that are not wanted here, such as handshakes, so pause between
        // calls.
        sleep(Duration::from_millis(50)).await;
        query["before"] = json!(page.next_before);
        if Instant::now() >= deadline && page.next_before.is_none() {
            bail!(
                "no matching delivery came to {endpoint} within {timeout} s; `hookshelf tail` shows what \
                 did, refused ones too"
            );
        }
    }
}
