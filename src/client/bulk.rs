//! `hookshelf replay`, `recover`, `cancel`, `dismiss` and `delete` on many deliveries.

use std::pin::pin;
use std::time::{Duration, Instant};

use actix_rt::time::timeout;
use anyhow::{Context, bail, ensure};
use awc::http::Method;
use hookshelf_core::api::{Cancelled, DELETED_HEADER, Dismissed, EndpointView, Matched};
use hookshelf_core::model::{Counts, EndpointId, EndpointSettings};
use hookshelf_store::{Recovered, Replayed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, ClientError, deliveries_path, destination_of, with_query};
use super::args::{Delete, Recover, Replay, Withdraw};
use super::json::merged;
use super::output::{check_can_ask, confirm, facts, remark};
use super::results;

const BETWEEN_REPORTS: Duration = Duration::from_secs(2);
const LONGEST_JOB: Duration = Duration::from_secs(24 * 60 * 60);
pub(super) const DRY_RUN: &str = "This was a dry run: nothing was changed.";
const STALE: &str =
    "have a signature that an app would find too old. --signing auto renews it, where the scheme allows.";
const STRANDED: &str = "belong to a deleted destination; name another with --destination.";

pub(super) async fn replay(api: &Api, endpoint: &EndpointView, args: Replay) -> anyhow::Result<()> {
    let Replay { to, destination, body_file, signing, again, dry_run, result, selection, .. } = args;
    ensure!(
        to.is_none(),
        "--to takes one delivery; to send many to a new URL, add a destination and name it with --destination"
    );
    ensure!(body_file.is_none(), "--body-file takes one delivery, not an endpoint");
    let destination =
        destination.map(|wanted| destination_of(endpoint, &wanted).map(|it| it.id)).transpose()?;
    let fields =
        json!({ "destinationId": destination, "signing": signing, "again": again, "dryRun": dry_run });
    let (path, fields) = (format!("endpoints/{}/replay", endpoint.id), merged(selection.fields(), fields));
    let work = api.call(Method::POST, &path, Some(&fields), LONGEST_JOB);
    let replayed: Replayed =
        with_progress(api, endpoint.id, work, |counts| format!("{} dead letters left", counts.unresolved))
            .await?;
    api.print(&replayed, |it| {
        report(
            &[("Matched", it.matched), ("Queued", it.queued)],
            &[(it.stale_signatures, STALE), (it.stranded, STRANDED)],
            dry_run,
        )
    })?;
    results::follow_replays(api, endpoint.id, replayed, &result).await?;
    ensure!(dry_run || replayed.stranded == 0, "{} were not replayed", replayed.stranded);
    Ok(())
}

pub(super) async fn recover(
    api: &Api,
    Recover { endpoint, signing, dry_run, selection }: Recover,
) -> anyhow::Result<()> {
    let id = api.endpoint(&endpoint).await?.id;
    recover_with(api, id, merged(selection.fields(), json!({ "signing": signing })), dry_run).await
}

pub(super) async fn recover_all(api: &Api, id: EndpointId) -> anyhow::Result<()> {
    recover_with(api, id, json!({}), false).await
}

async fn recover_with(api: &Api, id: EndpointId, fields: Value, dry_run: bool) -> anyhow::Result<()> {
    let (path, fields) = (format!("endpoints/{id}/recover"), merged(fields, json!({ "dryRun": dry_run })));
    let work = api.call(Method::POST, &path, Some(&fields), LONGEST_JOB);
    let recovered: Recovered =
        with_progress(api, id, work, |counts| format!("{} refused left", counts.refused)).await?;
    api.print(&recovered, |it| {
        let counts = [
            ("Checked", it.checked),
            ("Recovered", it.released),
            ("Duplicates", it.duplicates),
            ("Still failing", it.still_failing),
        ];
        report(&counts, &[(it.stale_signatures, STALE)], dry_run)
    })
}

pub(super) async fn cancel(api: &Api, args: Withdraw) -> anyhow::Result<()> {
    let counts: Cancelled = withdraw(api, "cancel", &args, |counts| counts.pending).await?;
    api.print(&counts, |it| {
        report(&[("Matched", it.matched), ("Cancelled", it.cancelled)], &[], args.dry_run)
    })
}

pub(super) async fn dismiss(api: &Api, args: Withdraw) -> anyhow::Result<()> {
    let counts: Dismissed =
        withdraw(api, "dismiss", &args, |counts| counts.unresolved + counts.refused).await?;
    api.print(&counts, |it| {
        report(&[("Matched", it.matched), ("Dismissed", it.dismissed)], &[], args.dry_run)
    })
}

async fn withdraw<T: DeserializeOwned>(
    api: &Api,
    action: &str,
    Withdraw { endpoint, destination, dry_run, selection }: &Withdraw,
    left: fn(Counts) -> i64,
) -> anyhow::Result<T> {
    let endpoint = api.endpoint(endpoint).await?;
    let destination =
        destination.as_ref().map(|wanted| destination_of(&endpoint, wanted).map(|it| it.id)).transpose()?;
    let fields = merged(selection.fields(), json!({ "destinationId": destination, "dryRun": dry_run }));
    let path = format!("endpoints/{}/{action}", endpoint.id);
    let work = api.call(Method::POST, &path, Some(&fields), LONGEST_JOB);
    with_progress(api, endpoint.id, work, |counts| format!("{} left", left(counts))).await
}

pub(super) async fn delete(
    api: &Api,
    Delete { endpoint, dry_run, yes, selection }: Delete,
) -> anyhow::Result<()> {
    let EndpointView { id, settings: EndpointSettings { name, .. }, .. } = api.endpoint(&endpoint).await?;
    let path = |dry_run: bool| {
        with_query(&deliveries_path(Some(id)), merged(selection.fields(), json!({ "dryRun": dry_run })))
    };
    let (counting, deleting) = (path(true), path(false));
    if !dry_run && !yes {
        check_can_ask()?;
    }
    if dry_run || !yes {
        let found: Matched =
            with_progress(api, id, api.call(Method::DELETE, &counting, None, LONGEST_JOB), |_| {
                "counting".into()
            })
            .await?;
        if dry_run {
            return api.print(&found, |it| report(&[("Matched", it.matched)], &[], dry_run));
        }
        confirm(&format!("Delete {} of the deliveries of {name}?", found.matched))?;
    }
    let left = |it: Counts| {
        format!("{} stored", it.captured + it.duplicate + it.delivered + it.failed + it.dead + it.pending)
    };
    let (headers, _) =
        with_progress(api, id, api.open(Method::DELETE, &deleting, None, LONGEST_JOB), left).await?;
    let deleted = headers.get(DELETED_HEADER).and_then(|count| count.to_str().ok()?.parse::<u64>().ok());
    let deleted = deleted.context("they are deleted, but the server did not say how many")?;
    api.print(&json!({ "deleted": deleted }), |_| report(&[("Deleted", deleted)], &[], dry_run))
}

/// Reports progress from the endpoint's counts while a long call runs.
async fn with_progress<T>(
    api: &Api,
    endpoint: EndpointId,
    work: impl Future<Output = Result<T, ClientError>>,
    describe: impl Fn(Counts) -> String,
) -> anyhow::Result<T> {
    let (mut work, started) = (pin!(work), Instant::now());
    loop {
        match timeout(BETWEEN_REPORTS, &mut work).await {
            Ok(Err(error)) if error.is_transient() => {
                bail!("{error}. Run the command again to resume; nothing is sent twice")
            }
            Ok(result) => return Ok(result?),
            Err(_) => {
                let now = api.get::<EndpointView>(&format!("endpoints/{endpoint}")).await;
                let progress = now.map(|now| format!(", {}", describe(now.counts))).unwrap_or_default();
                remark(&format!("Working: {} s{progress}", started.elapsed().as_secs()));
            }
        }
    }
}

/// A piece of advice is given only if its count is not zero.
pub(super) fn report(counts: &[(&str, u64)], advice: &[(u64, &str)], is_dry_run: bool) -> String {
    let mut lines =
        vec![facts(&counts.iter().map(|(label, count)| (*label, count.to_string())).collect::<Vec<_>>())];
    lines.extend(
        advice.iter().filter(|(count, _)| *count > 0).map(|(count, advice)| format!("{count} {advice}")),
    );
    lines.extend(is_dry_run.then(|| DRY_RUN.into()));
    lines.join("\n")
}
