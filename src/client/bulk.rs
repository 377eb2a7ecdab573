//! `hookshelf replay`, `recover` and `export`.

use std::pin::pin;
use std::time::{Duration, Instant};

use actix_rt::time::timeout;
use anyhow::{Context, bail};
use awc::http::Method;
use hookshelf_shared::model::DeliveryId;
use memchr::{memchr, memchr_iter, memrchr};
use serde_json::{Value, json};

use super::api::{Api, PATIENCE, with_query};
use super::args::{Export, Recover, Replay};
use super::output::{facts, list, print_json_lines, remark, shown, text};
use super::views;

const BETWEEN_REPORTS: Duration = Duration::from_secs(2);
const LONGEST_JOB: Duration = Duration::from_secs(24 * 60 * 60);

pub async fn replay(api: &Api, args: Replay) -> anyhow::Result<()> {
    let Some(endpoint) = api.find_endpoint(&args.target).await? else { return replay_one(api, args).await };
    let Replay { to: None, destination, signing, status, span, again, dry_run, .. } = args else {
        bail!(
            "--to takes one delivery; to send many to a new URL, add a destination and name it with --destination"
        );
    };
    let fields = json!({
        "destinationId": destination_id(&endpoint, destination)?, "signing": signing, "status": status,
        "since": span.since, "until": span.until, "again": again, "dryRun": dry_run,
    });
    let counts = long_job(api, &endpoint, "replay", "unresolved", &fields).await?;
    api.print(&counts, |counts| report(counts, &[("Matched", "matched"), ("Queued", "queued")], dry_run))
}

async fn replay_one(
    api: &Api,
    Replay { target, to, destination, signing, status, span, again, dry_run }: Replay,
) -> anyhow::Result<()> {
    let id: DeliveryId = target
        .parse()
        .ok()
        .with_context(|| format!("{target} is no delivery's id, and no endpoint's id or name"))?;
    if status.is_some() || span.since.or(span.until).is_some() || again || dry_run {
        bail!("--status, --since, --until, --again and --dry-run take an endpoint, not one delivery");
    }
    let endpoint =
        api.endpoint(&text(&api.get(&format!("deliveries/{id}/details")).await?["endpointId"])).await?;
    let fields = json!({ "forwardUrl": to, "destinationId": destination_id(&endpoint, destination)?, "signing": signing });
    api.print(&api.post(&format!("deliveries/{id}/replay"), &fields).await?, views::summary)
}

fn destination_id(endpoint: &Value, wanted: Option<String>) -> anyhow::Result<Value> {
    let Some(wanted) = wanted else { return Ok(Value::Null) };
    let found = list(&endpoint["destinations"]).iter().find(|it| it["id"] == wanted || it["name"] == wanted);
    Ok(found.with_context(|| {
        format!("the endpoint has no destination {wanted}; see `hookshelf endpoints show`")
    })?["id"]
        .clone())
}

pub async fn recover(api: &Api, Recover { endpoint, signing, span, dry_run }: Recover) -> anyhow::Result<()> {
    let fields = json!({ "signing": signing, "since": span.since, "until": span.until, "dryRun": dry_run });
    let counts = long_job(api, &api.endpoint(&endpoint).await?, "recover", "refused", &fields).await?;
    let labels = [
        ("Checked", "checked"),
        ("Released", "released"),
        ("Duplicates", "duplicates"),
        ("Still failing", "stillFailing"),
    ];
    api.print(&counts, |counts| report(counts, &labels, dry_run))
}

/// Reports progress as the endpoint's count that the job brings down.
async fn long_job(
    api: &Api,
    endpoint: &Value,
    job: &str,
    count: &str,
    fields: &Value,
) -> anyhow::Result<Value> {
    let (path, started) = (format!("endpoints/{}", text(&endpoint["id"])), Instant::now());
    let job = format!("{path}/{job}");
    let mut work = pin!(api.call(Method::POST, &job, Some(fields), LONGEST_JOB));
    loop {
        match timeout(BETWEEN_REPORTS, &mut work).await {
            Ok(Err(error)) if error.is_passing() => {
                bail!("{error}. Run the command again to resume; nothing is sent twice")
            }
            Ok(result) => return Ok(result?),
            Err(_) => {
                let left =
                    api.get(&path).await.map(|now| format!(", {} {count} left", text(&now["counts"][count])));
                remark(&format!("Working: {} s{}", started.elapsed().as_secs(), left.unwrap_or_default()));
            }
        }
    }
}

fn report(counts: &Value, labels: &[(&str, &str)], is_dry_run: bool) -> String {
    let mut lines =
        vec![facts(&labels.iter().map(|(label, name)| (*label, shown(&counts[name]))).collect::<Vec<_>>())];
    for (name, advice) in [
        (
            "staleSignatures",
            "have a signature that an app would find too old; --signing refresh renews it, where the scheme allows.",
        ),
        ("stranded", "belong to a deleted destination; name another with --destination."),
    ] {
        lines.extend(
            counts[name].as_u64().filter(|count| *count > 0).map(|count| format!("{count} {advice}")),
        );
    }
    lines.extend(is_dry_run.then(|| "This was a dry run: nothing was changed.".into()));
    lines.join("\n")
}

pub async fn export(api: &Api, Export { endpoint, status, span }: Export) -> anyhow::Result<()> {
    let path = format!("{}/export", api.endpoint_path(&endpoint).await?);
    let mut query = json!({ "since": span.since, "until": span.until });
    match status.as_deref() {
        Some("refused") => query["refused"] = true.into(),
        status => query["status"] = status.into(),
    }
    let mut body = api.open(Method::GET, &with_query(&path, query), None, PATIENCE).await?;
    let (mut unfinished, mut exported, mut reported) = (Vec::new(), 0, Instant::now());
    let broke_off =
        |exported: usize| format!("the export broke off after {exported} deliveries; run it again");
    while let Some(piece) = api.next_piece(&mut body).await.with_context(|| broke_off(exported))? {
        // Only whole lines are printed, so that what was printed is valid whatever happens next.
        let (ended, rest) = piece.split_at(memrchr(b'\n', &piece).map_or(0, |at| at + 1));
        if !ended.is_empty() {
            let (end_of_first, others) = ended.split_at(memchr(b'\n', ended).map_or(0, |at| at + 1));
            unfinished.extend_from_slice(end_of_first);
            print_json_lines(&unfinished).and_then(|()| print_json_lines(others))?;
            unfinished.clear();
            exported += memchr_iter(b'\n', ended).count();
        }
        unfinished.extend_from_slice(rest);
        if reported.elapsed() > BETWEEN_REPORTS {
            remark(&format!("Exported {exported}"));
            reported = Instant::now();
        }
    }
    if !unfinished.is_empty() {
        bail!(broke_off(exported));
    }
    Ok(())
}
