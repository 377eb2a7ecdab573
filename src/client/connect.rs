//! `hookshelf connect` and `catch-up`.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use awc::http::Method;
use hookshelf_base::Time;
use hookshelf_core::api::{CaughtUp, Connected, EndpointView};
use hookshelf_core::model::Page;
use hookshelf_signature::Provider;
use serde_json::{Value, json};

use super::api::{Api, PATIENCE, deliveries_path, with_query};
use super::args::{CatchUp, Connect, Selection};
use super::bulk::report;
use super::json::{merged, without_nulls};
use super::output::{escaped, remark};
use super::{inspect, secrets, views};

/// A provider's rate limit can stretch a run far.
const LONGEST_RUN: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) async fn connect(api: &Api, args: Connect) -> anyhow::Result<()> {
    let endpoint = save_endpoint(api, &args).await?;
    let path = format!("endpoints/{}", endpoint.id);
    let before: Page =
        api.get(&with_query(&deliveries_path(Some(endpoint.id)), json!({ "limit": 1 }))).await?;
    let fields = json!({ "events": args.events });
    let connected: Connected =
        api.call(Method::POST, &format!("{path}/connect"), Some(&fields), 4 * PATIENCE).await?;
    let EndpointView { url, settings, can_reveal_secret, catch_up, .. } = api.get(&path).await?;
    let (provider, name) = (settings.provider.map_or("", |provider| provider.name), escaped(&settings.name));
    api.print(&connected, |Connected { hook_id, created }| {
        let done = if *created { "Created the webhook" } else { "Found the webhook" };
        let mut lines =
            vec![format!("{done} {} at {provider}. It sends to {}", escaped(hook_id), escaped(&url))];
        lines.extend(
            catch_up.map(|_| "From now on, an event that does not arrive is fetched by itself.".into()),
        );
        lines.extend(can_reveal_secret.then(|| {
            format!(
                "If your app verifies too, `hookshelf endpoints reveal-secret {name}` shows the secret once."
            )
        }));
        lines.join("\n")
    })?;
    if let Some(seconds) = args.wait {
        remark(&format!("Waiting for the first event. If none comes, cause one at {provider}."));
        let since = before.deliveries.first().map(|newest| Time(newest.received_at.0 + 1));
        let first =
            inspect::wait_for(api, &endpoint, seconds, &Selection { since, ..Selection::default() }).await?;
        remark(&format!("It has come, and is verified:\n{}", views::summary(&first)));
    }
    Ok(())
}

/// What the flags leave out stays as it is.
async fn save_endpoint(api: &Api, args: &Connect) -> anyhow::Result<EndpointView> {
    let known = api.find_endpoint(&args.endpoint).await?;
    let stored =
        known.as_ref().and_then(|it| it.settings.provider_api.as_ref()).map_or(json!({}), |it| json!(it));
    let provider =
        args.provider.clone().or_else(|| match known.as_ref().and_then(|it| it.settings.provider) {
            Some(provider) => Some(provider.id.into()),
            None => Provider::find(&args.endpoint).map(|provider| provider.id.into()),
        });
    ensure!(provider.is_some(), "give --provider, such as github or stripe");
    let mut token_file = args.token_file.clone();
    if stored == json!({}) && token_file.is_none() && args.token_env.is_none() && args.app_id.is_none() {
        if !stdin().is_terminal() {
            bail!(
                "the provider's API token is needed; give --token-env VAR, or --token-file FILE (- for standard input)"
            );
        }
        token_file = Some(PathBuf::from("-"));
    }
    let given = without_nulls(json!({
        "token": secrets::read("API token", token_file.as_deref(), args.token_env.as_deref())?,
        "target": args.target,
        "url": args.api_url.as_ref().map(|url| if url.contains("://") { url.clone() } else { format!("https://{url}") }),
        "appId": args.app_id,
        "privateKey": secrets::read_text("private key", args.private_key_file.as_deref(), None)?,
    }));
    // A token and an App rule each other out.
    let replaced = match (&given["token"], &given["appId"]) {
        (Value::Null, Value::Null) => json!({}),
        (Value::Null, _) => json!({ "token": null, "target": null }),
        _ => json!({ "appId": null, "privateKey": null }),
    };
    let fields = without_nulls(json!({
        "provider": provider,
        "providerApi": without_nulls(merged(merged(stored, replaced), given)),
        "secret": secrets::read("secret", args.secret_file.as_deref(), None)?,
        "forwardUrl": args.forward_url,
    }));
    Ok(match known {
        Some(endpoint) => api.patch(&format!("endpoints/{}", endpoint.id), &fields).await?,
        None => api.post("endpoints", &merged(fields, json!({ "name": args.endpoint }))).await?,
    })
}

pub(super) async fn catch_up(api: &Api, CatchUp { endpoint, since, dry_run }: CatchUp) -> anyhow::Result<()> {
    let path = format!("endpoints/{}/catch-up", api.endpoint(&endpoint).await?.id);
    let fields = json!({ "since": since, "dryRun": dry_run });
    api.print(&api.call(Method::POST, &path, Some(&fields), LONGEST_RUN).await?, |it: &CaughtUp| {
        let left = if dry_run { 0 } else { it.missing.saturating_sub(it.requested) };
        let advice =
            "could not be had now: the provider is still retrying them, or will not send them again.";
        report(
            &[("Listed", it.listed), ("Missing", it.missing), ("Requested", it.requested)],
            &[(left, advice)],
            dry_run,
        )
    })
}
