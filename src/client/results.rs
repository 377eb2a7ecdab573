//! `--wait`: follows what was sent until the app has given its final result.

use std::time::{Duration, Instant};

use actix_rt::time::sleep;
use anyhow::{bail, ensure};
use hookshelf_base::Status;
use hookshelf_core::model::{Attempt, DeliveryId, Details, EndpointId, Page, Summary};
use hookshelf_store::Replayed;
use serde_json::json;

use super::api::{Api, deliveries_path, with_query};
use super::args::WaitForApp;
use super::output::remark;
use super::views;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
const BETWEEN_REPORTS: Duration = Duration::from_secs(2);

fn deadline(options: &WaitForApp) -> Instant {
    Instant::now() + Duration::from_secs(options.timeout.into())
}

pub(super) async fn print_one(api: &Api, sent: Summary, options: &WaitForApp) -> anyhow::Result<()> {
    if !options.wait {
        return api.print(&sent, views::summary);
    }
    let tell = |Attempt { attempt, error, message, .. }: &Attempt| {
        let [error, message] = [error, message].map(|it| it.as_deref().unwrap_or_default());
        remark(format!("Attempt {attempt}: {error} {message}").trim_end());
        true
    };
    let ended = follow_one(api, sent.id, options, tell).await?.summary;
    api.print(&ended, views::summary)?;
    match ended.status {
        Status::Delivered => Ok(()),
        Status::Pending => bail!("it is still pending after {} s; hookshelf goes on trying", options.timeout),
        Status::Failed | Status::Dead => {
            bail!("it was not delivered; `hookshelf show {}` says why", ended.id)
        }
        Status::Captured | Status::Duplicate | Status::Skipped => bail!("it went to no app"),
    }
}

/// `goes_on` is asked once about each attempt that fails.
pub(super) async fn follow_one(
    api: &Api,
    id: DeliveryId,
    options: &WaitForApp,
    goes_on: impl Fn(&Attempt) -> bool,
) -> anyhow::Result<Details> {
    let (deadline, mut told) = (deadline(options), 0);
    loop {
        let details: Details = api.get(&format!("deliveries/{id}/details")).await?;
        let failed = Vec::from_iter(details.attempt_history.iter().filter(|attempt| attempt.error.is_some()));
        let is_wanted = failed.iter().skip(std::mem::replace(&mut told, failed.len())).all(|it| goes_on(it));
        if !is_wanted || details.summary.status != Status::Pending || Instant::now() >= deadline {
            return Ok(details);
        }
        sleep(BETWEEN_LOOKS).await;
    }
}

pub(super) async fn follow_replays(
    api: &Api,
    endpoint: EndpointId,
    replayed: Replayed,
    options: &WaitForApp,
) -> anyhow::Result<()> {
    if !options.wait || replayed.queued == 0 {
        return Ok(());
    }
    let (deadline, mut reported_at, total) = (deadline(options), Instant::now(), replayed.queued);
    // Looking for one is cheap however many there are, and counting is done only for a report.
    while count_copies(api, endpoint, replayed, Status::Pending, 1).await? > 0 {
        ensure!(
            Instant::now() < deadline,
            "some are still pending after {} s; hookshelf goes on trying",
            options.timeout
        );
        if reported_at.elapsed() > BETWEEN_REPORTS {
            remark(&format!(
                "{} of {total} to go",
                count_copies(api, endpoint, replayed, Status::Pending, total).await?
            ));
            reported_at = Instant::now();
        }
        sleep(BETWEEN_LOOKS).await;
    }
    let mut missed = 0;
    for status in [Status::Failed, Status::Dead] {
        missed += count_copies(api, endpoint, replayed, status, total).await?;
    }
    ensure!(missed == 0, "{missed} of {total} failed again; `hookshelf failures` says why");
    match count_copies(api, endpoint, replayed, Status::Captured, total).await? {
        0 => remark(&format!("The app accepted all {total}.")),
        skipped => remark(&format!("{skipped} of {total} were skipped, and the app accepted the rest.")),
    }
    Ok(())
}

/// Counts the copies with this status that were queued during the replay. It stops once it has found `enough`.
async fn count_copies(
    api: &Api,
    endpoint: EndpointId,
    replayed: Replayed,
    status: Status,
    enough: u64,
) -> anyhow::Result<u64> {
    let limit = enough.clamp(20, 500);
    let mut query = json!({
        "status": status,
        "since": replayed.queued_since,
        "until": replayed.queued_until,
        "limit": limit,
    });
    let mut count = 0;
    loop {
        let page: Page = api.get(&with_query(&deliveries_path(Some(endpoint)), query.clone())).await?;
        count += page.deliveries.iter().filter(|delivery| delivery.replay_of.is_some()).count() as u64;
        if count >= enough || page.next_before.is_none() {
            return Ok(count);
        }
        query["before"] = json!(page.next_before);
    }
}
