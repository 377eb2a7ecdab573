//! `hookshelf status`, `failures` and `stats`.

use anyhow::{bail, ensure};
use hookshelf_core::api::{AlertList, AlertTest, CertificateStatus, ClueList, EndpointView, FailureList};
use hookshelf_core::model::{
    Alert, AlertKind, Blocked, Clue, DestinationId, Failure, Stats, StatsRange, TrafficMinute,
};
use hookshelf_store::ServiceStatus;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Api, ClientError, with_query};
use super::output::{BAD, GOOD, WARN, escaped, facts, paint, shown, table};
use super::views::{labels, local_time};

/// Of the largest failure groups.
const GROUPS_WITH_CLUES: usize = 10;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Serialize, Deserialize)]
struct Health {
    #[serde(flatten)]
    status: ServiceStatus,
    certificate: Option<CertificateStatus>,
    #[serde(default)]
    alerts: Vec<Alert>,
}

fn describe_certificate(CertificateStatus { expires_at, error, next_try_at }: &CertificateStatus) -> String {
    let mut text = expires_at.map_or("none".into(), |end| format!("valid until {}", local_time(end)));
    text.extend(error.as_ref().map(|error| format!(". {}", paint(BAD, &escaped(error)))));
    text.extend(next_try_at.map(|at| format!(" The next try is at {}.", local_time(at))));
    text
}

pub(super) async fn status(api: &Api) -> anyhow::Result<()> {
    let health = Health { alerts: api.get::<AlertList>("alerts").await?.alerts, ..api.get("status").await? };
    api.print(&health, |Health { status, certificate, alerts }| {
        let mut lines = vec![facts(&[
            ("Database", format!("{}, {:.1} MB", status.database, status.database_bytes as f64 / 1e6)),
            (
                "Receivers",
                match status.receivers.iter().map(|receiver| receiver.spooled).sum::<usize>() {
                    0 => status.receivers.len().to_string(),
                    spooled => format!("{}, with {spooled} spooled", status.receivers.len()),
                },
            ),
            ("Forwarders", status.forwarders.len().to_string()),
            ("Certificate", certificate.as_ref().map(describe_certificate).unwrap_or_default()),
            ("Pending", status.pending.to_string()),
            ("Due since", shown(status.oldest_due_at.map(local_time))),
            ("Alerts", if alerts.is_empty() { paint(GOOD, "none") } else { alerts.len().to_string() }),
        ])];
        lines.extend(alerts.iter().map(describe_alert));
        lines.join("\n\n")
    })?;
    ensure!(
        health.alerts.is_empty(),
        "{} firing",
        if health.alerts.len() == 1 { "an alert is" } else { "alerts are" }
    );
    Ok(())
}

fn describe_alert(alert: &Alert) -> String {
    let next = match (alert.kind, alert.endpoint_id, alert.destination_id) {
        (AlertKind::Missed | AlertKind::Blocked, Some(id), _) => format!("\n  hookshelf failures {id}"),
        (AlertKind::Refused, Some(id), _) => format!("\n  hookshelf search {id} --refused"),
        (AlertKind::Failing, Some(id), _) => format!("\n  hookshelf search {id} --status pending"),
        (AlertKind::Down, _, Some(id)) => format!("\n  hookshelf destinations retry {id}"),
        _ => String::new(),
    };
    format!(
        "{} since {}\n{}{next}",
        paint(BAD, &alert.kind.to_string()),
        local_time(alert.since),
        escaped(&alert.text)
    )
}

pub(super) async fn test_alert(api: &Api) -> anyhow::Result<()> {
    match api.post("alerts/test", &json!({})).await? {
        AlertTest { error: Some(error), .. } => bail!(error),
        sent => api.print(&sent, |_| "Each URL took the test message.".into()),
    }
}

/// Such as `payments`, or `payments → audit`.
fn destination_name(endpoints: &[EndpointView], id: DestinationId) -> Option<String> {
    endpoints.iter().find_map(|endpoint| {
        let name = &endpoint.destinations.iter().find(|destination| destination.id == id)?.name;
        Some(escaped(&if endpoint.destinations.len() == 1 {
            endpoint.settings.name.clone()
        } else {
            format!("{} → {name}", endpoint.settings.name)
        }))
    })
}

#[derive(Serialize)]
pub(super) struct FailuresWithClues {
    failures: Vec<ClueGroup>,
    blocked: Vec<Blocked>,
}

#[derive(Serialize)]
struct ClueGroup {
    #[serde(flatten)]
    failure: Failure,
    /// `None` where they were not looked for.
    clues: Option<Vec<Clue>>,
}

pub(super) async fn failures_with_clues(
    api: &Api,
    endpoint: Option<&str>,
) -> anyhow::Result<FailuresWithClues> {
    let path = with_query("failures", json!({ "endpoint": api.endpoint_id(endpoint).await? }));
    let (FailureList { failures, blocked }, mut groups) = (api.get(&path).await?, Vec::new());
    for failure in failures {
        let mut clues = None;
        if groups.len() < GROUPS_WITH_CLUES {
            clues = match api.get(&format!("failures/{}/clues", failure.key)).await {
                Ok(ClueList { clues }) => Some(clues),
                // It was replayed meanwhile.
                Err(ClientError::Refused { status: 404, .. }) => None,
                Err(error) => return Err(error.into()),
            };
        }
        groups.push(ClueGroup { failure, clues });
    }
    Ok(FailuresWithClues { failures: groups, blocked })
}

pub(super) async fn failures(api: &Api, endpoint: Option<&str>) -> anyhow::Result<()> {
    let (list, endpoints) = (failures_with_clues(api, endpoint).await?, api.endpoints().await?);
    api.print(&list, |FailuresWithClues { failures, blocked }| {
        let parts = [failure_groups(failures, &endpoints), blocked_subjects(blocked, &endpoints)];
        let text = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        if text.is_empty() { "There are no dead letters.".into() } else { text }
    })
}

fn blocked_subjects(blocked: &[Blocked], endpoints: &[EndpointView]) -> Option<String> {
    let Blocked { endpoint_id, destination_id, delivery_id, .. } = blocked.first()?;
    let mut rows =
        vec![["BLOCKED", "WAITING", "WHERE", "BY", "EVENT TYPE", "STATUS", "NEXT ATTEMPT"].map(String::from)];
    rows.extend(blocked.iter().map(|it| {
        [
            labels(&it.account, &it.subject).unwrap_or("everything".into()),
            it.waiting.to_string(),
            shown(destination_name(endpoints, it.destination_id)),
            it.delivery_id.to_string(),
            shown(it.event_type.as_ref()),
            shown(it.status_code),
            local_time(it.next_attempt_at),
        ]
    }));
    Some(format!(
        "{}\n\nTo retry now:            hookshelf destinations retry {destination_id}\n\
         To let the first row go: hookshelf cancel {endpoint_id} --destination {destination_id} --ids {delivery_id}",
        table(&rows)
    ))
}

fn failure_groups(failures: &[ClueGroup], endpoints: &[EndpointView]) -> Option<String> {
    let largest = &failures.first()?.failure;
    let mut rows =
        vec![["KEY", "COUNT", "WHERE", "EVENT TYPE", "STATUS", "SINCE", "MESSAGE"].map(String::from)];
    for group in failures {
        let Failure { key, count, destination_id, event_types, status_code, first_at, message, .. } =
            &group.failure;
        let others =
            if event_types.len() > 1 { format!(" +{}", event_types.len() - 1) } else { String::new() };
        let name =
            destination_name(endpoints, *destination_id).unwrap_or_else(|| "a deleted destination".into());
        rows.push([
            key.to_string(),
            count.to_string(),
            name,
            shown(event_types.first()) + &others,
            shown(*status_code),
            local_time(*first_at),
            escaped(message),
        ]);
    }
    let Failure { sample_id, endpoint_id, key, destination_id, next_probe_at, .. } = largest;
    let mut replay = format!("hookshelf replay {endpoint_id} --failure {key} --wait");
    if destination_name(endpoints, *destination_id).is_none() {
        // Their own destination is gone, so the command must name another.
        let others = endpoints.iter().filter(|it| it.id == *endpoint_id).flat_map(|it| &it.destinations);
        let other = others.map(|it| it.id.to_string()).next();
        replay += &format!(" --destination {}", other.as_deref().unwrap_or("NAME"));
    }
    let probe = next_probe_at.map(|at| {
            format!("\nOr just wait: hookshelf tries one of that row at {}, and replays the rest once the app accepts it.", local_time(at))
        });
    let (table, mut lines) = (table(&rows), Vec::new());
    for (row, line) in table.lines().enumerate() {
        lines.push(line.to_owned());
        let clues = row.checked_sub(1).and_then(|at| failures[at].clues.as_ref()).into_iter().flatten();
        lines.extend(clues.map(|clue| format!("  {} {}", paint(WARN, "Clue:"), escaped(&clue.text))));
    }
    Some(format!(
        "{}\n\nTo see one of the first row: hookshelf show {sample_id}\nOnce that cause is fixed:    {replay}{}",
        lines.join("\n"),
        probe.unwrap_or_default(),
    ))
}

pub(super) async fn stats(api: &Api, endpoint: Option<&str>, range: StatsRange) -> anyhow::Result<()> {
    let stats: Stats = api
        .get(&with_query("stats", json!({ "endpoint": api.endpoint_id(endpoint).await?, "range": range })))
        .await?;
    let endpoints = api.endpoints().await?;
    api.print(&stats, |Stats { buckets, destinations }| {
        let line = |name: &str, count: fn(&TrafficMinute) -> i64| {
            let counts: Vec<i64> = buckets.iter().map(count).collect();
            [name.into(), counts.iter().sum::<i64>().to_string(), bars(&counts)]
        };
        let traffic = table(&[
            [
                "DELIVERIES".into(),
                "COUNT".into(),
                format!("SINCE {}", shown(buckets.first().map(|first| local_time(first.start)))),
            ],
            line("delivered", |it| it.delivered),
            line("pending", |it| it.pending),
            line("failed", |it| it.failed),
            line("dead", |it| it.dead),
            line("refused", |it| it.refused),
            line("duplicate", |it| it.duplicate),
            line("captured", |it| it.captured),
        ]);
        let mut rows = vec![
            ["DESTINATION", "ATTEMPTS", "ACCEPTED", "P50 MS", "P95 MS", "P95 WAIT MS"].map(String::from),
        ];
        rows.extend(destinations.iter().map(|it| {
            let total = &it.total;
            let name = destination_name(&endpoints, it.id).unwrap_or_else(|| it.id.to_string());
            [
                name,
                total.attempts.to_string(),
                total.accepted.to_string(),
                shown(total.p50_ms),
                shown(total.p95_ms),
                shown(total.wait_p95_ms),
            ]
        }));
        if rows.len() > 1 { format!("{traffic}\n\n{}", table(&rows)) } else { traffic }
    })
}

/// Any count above zero shows.
fn bars(counts: &[i64]) -> String {
    let tallest = counts.iter().copied().max().unwrap_or(0).max(1) as u64;
    counts.iter().map(|count| BARS[(*count.max(&0) as u64 * 8).div_ceil(tallest) as usize]).collect()
}
