//! The API's objects, for people.

use std::collections::HashMap;

use anstyle::Style;
use hookshelf_base::{Reason, Signing, Status, Time, Verification};
use hookshelf_core::api::{CatchUpView, DestinationView, EndpointView};
use hookshelf_core::model::{
    Attempt, Concurrency, Delivery, DeliveryId, DestinationState, Details, EndpointId, LimitReason, Ordered,
    OrderedBy, Summary,
};
use hookshelf_signature::Diagnosis;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::api::Api;
use super::output::{BAD, BOLD, DIM, GOOD, WARN, as_json, escaped, escaped_lines, facts, paint, shown};

pub(super) fn style_of(status: Status) -> Style {
    match status {
        Status::Delivered => GOOD,
        Status::Pending => WARN,
        Status::Failed | Status::Dead => BAD,
        Status::Captured | Status::Duplicate | Status::Skipped => Style::new(),
    }
}

/// To the second, in this machine's time zone, in which `--since` and `--until` are read too.
pub(super) fn local_time(time: Time) -> String {
    let zoned = Timestamp::from_millisecond(time.0).unwrap_or_default().to_zoned_datetime(TimeZone::system());
    zoned.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// `refused` says more than `captured`.
fn outcome(delivery: &Summary, width: usize) -> String {
    let (style, word) = if delivery.was_refused() && !delivery.dismissed {
        (BAD, "refused")
    } else {
        (style_of(delivery.status), delivery.status.into())
    };
    paint(style, &format!("{word:width$}"))
}

fn request_line(Summary { method, path, query, .. }: &Summary) -> String {
    escaped(&format!(
        "{method} {}{}{query}",
        if path.is_empty() { "/" } else { path },
        if query.is_empty() { "" } else { "?" }
    ))
}

fn event_type(delivery: &Summary) -> Option<String> {
    let claimed = || Some(format!("{} (unverified)", delivery.claimed_event_type.as_ref()?));
    delivery.event_type.clone().or_else(claimed).map(|kind| escaped(&kind))
}

/// Whose event it is.
pub(super) fn labels(account: &Option<String>, subject: &Option<String>) -> Option<String> {
    let known = Vec::from_iter(account.iter().chain(subject).map(|label| escaped(label)));
    (!known.is_empty()).then(|| known.join(" "))
}

/// Where deliveries of all endpoints are listed, each line names its own.
pub(super) struct EndpointNames(Option<HashMap<EndpointId, String>>);

impl EndpointNames {
    pub(super) async fn unless_one(api: &Api, only: Option<EndpointId>) -> anyhow::Result<Self> {
        let all = if only.is_some() { None } else { Some(api.endpoints().await?) };
        Ok(Self(all.map(|all| all.into_iter().map(|it| (it.id, it.settings.name)).collect())))
    }

    pub(super) fn summary(&self, delivery: &Summary) -> String {
        let id = delivery.endpoint_id;
        summary_at(
            delivery,
            self.0.as_ref().map(|names| names.get(&id).map_or(id.to_string(), |name| escaped(name))),
        )
    }
}

pub(super) fn summary(delivery: &Summary) -> String {
    summary_at(delivery, None)
}

fn summary_at(delivery: &Summary, endpoint: Option<String>) -> String {
    let kind = event_type(delivery).unwrap_or_else(|| request_line(delivery));
    let what = Vec::from_iter(
        [endpoint, Some(kind), labels(&delivery.account, &delivery.subject)].into_iter().flatten(),
    );
    let why = match delivery.reason {
        Some(Reason::VerificationFailed) => delivery.verification.to_string(),
        reason => shown(reason),
    };
    // Without a status code, the request may never have been sent: a transform can fail or cancel it.
    let result = delivery.duration_ms.map(|ms| match delivery.status_code {
        Some(code) => format!("{code} in {ms} ms"),
        None if matches!(delivery.status, Status::Delivered | Status::Captured) => "not sent".into(),
        None => format!("no response after {ms} ms"),
    });
    let mut remarks = vec![
        format!("{} B", delivery.size),
        why,
        shown(result),
        shown(delivery.edited.then_some("edited")),
        shown(delivery.fetched.then_some("fetched")),
    ];
    remarks.extend(delivery.dismissed.then(|| "dismissed".into()));
    remarks.retain(|remark| !remark.is_empty());
    let snippet = delivery.snippet.as_ref().zip(delivery.match_text.as_ref()).map(|(snippet, matched)| {
        format!("\n    {}", escaped(snippet).replacen(&escaped(matched), &paint(BOLD, &escaped(matched)), 1))
    });
    format!(
        "{}  {}  {}  {}  {}{}",
        paint(DIM, &local_time(delivery.received_at)),
        delivery.id,
        outcome(delivery, 9),
        what.join("  "),
        paint(DIM, &remarks.join("  ")),
        snippet.unwrap_or_default(),
    )
}

pub(super) fn delivery(Delivery { details, body_text, .. }: &Delivery) -> String {
    let Details { summary, remote_address, headers, replays, attempt_history, .. } = details;
    let replays: Vec<String> = replays.iter().rev().take(5).rev().map(DeliveryId::to_string).collect();
    let mut blocks = vec![facts(&[
        ("Delivery", summary.id.to_string()),
        ("Status", outcome(summary, 0)),
        ("Reason", shown(summary.reason)),
        ("Dismissed", shown(summary.dismissed.then_some("yes; a replay sends it all the same"))),
        ("Signature", summary.verification.to_string()),
        ("Endpoint", summary.endpoint_id.to_string()),
        ("Received", local_time(summary.received_at)),
        (
            "First received",
            shown(
                Some(summary.first_received_at).filter(|first| *first != summary.received_at).map(local_time),
            ),
        ),
        ("Damaged", shown(summary.damaged.then_some("its request cannot be read"))),
        ("From", shown(remote_address.as_deref().or(summary.fetched.then_some("the provider's API")))),
        ("Event type", event_type(summary).unwrap_or_default()),
        ("Event id", shown(summary.event_id.as_ref())),
        ("Account", shown(summary.account.as_ref())),
        ("Subject", shown(summary.subject.as_ref())),
        (if summary.edited { "Edited from" } else { "Replay of" }, shown(summary.replay_of)),
        ("Replayed as", replays.join(", ")),
        ("Duplicate of", shown(summary.duplicate_of)),
        ("Item of", shown(summary.split_of)),
        ("Not split", shown(summary.not_split.as_ref())),
        ("Next attempt", shown(summary.next_attempt_at.map(local_time))),
    ])];
    let headers = headers
        .iter()
        .map(|[name, value]| format!("\n{} {}", paint(DIM, &format!("{}:", escaped(name))), escaped(value)));
    blocks.push(paint(BOLD, &request_line(summary)) + &headers.collect::<String>());
    blocks.push(match body_text {
        Some(body) => escaped_lines(body),
        None => paint(DIM, &format!("{} bytes that are not UTF-8; --body gives them", summary.size)),
    });
    blocks.extend(attempt_history.iter().map(attempt));
    if matches!(summary.reason, Some(Reason::VerificationFailed | Reason::KeyUnavailable)) {
        blocks.push(format!("To learn why it was refused: hookshelf explain {}", summary.id));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn attempt(attempt: &Attempt) -> String {
    let response = format!(
        "{} {}",
        shown(attempt.status_code),
        shown(attempt.message.as_ref().or(attempt.response_body.as_ref()))
    );
    facts(&[
        ("Attempt", format!("{} to {}", attempt.attempt, escaped(&attempt.url))),
        ("Started", local_time(attempt.started_at)),
        ("Took", shown(attempt.duration_ms.map(|ms| format!("{ms} ms")))),
        ("Response", response.trim().chars().take(300).collect()),
        ("Error", shown(attempt.error.as_ref())),
        ("Transformed", attempt.sent.as_ref().map(super::preview::request).unwrap_or_default()),
    ])
}

pub(super) fn endpoint(endpoint: &EndpointView) -> String {
    let (settings, counts) = (&endpoint.settings, json!(endpoint.counts));
    let counts = counts.as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    let mut lines = vec![
        ("Name", paint(BOLD, &escaped(&settings.name))),
        ("Id", endpoint.id.to_string()),
        ("Health", endpoint.health.to_string()),
        ("URL", escaped(&endpoint.url)),
        ("Provider", settings.provider.map_or("none: every request is accepted", |it| it.id).into()),
        ("Scheme", as_json(&settings.scheme)),
        ("Addresses", Vec::from(settings.allowed_addresses.clone()).join(", ")),
        ("Origins", escaped(&settings.allowed_origins.join(", "))),
        (
            "Secret",
            if endpoint.can_reveal_secret {
                "`hookshelf endpoints reveal-secret` shows it once".into()
            } else {
                String::new()
            },
        ),
        ("Provider's API", as_json(&settings.provider_api)),
        ("Catching up", endpoint.catch_up.as_ref().map(catch_up).unwrap_or_default()),
        ("Dedupe", as_json(settings.dedupe)),
        ("Account", as_json(&settings.account)),
        ("Subject", as_json(&settings.subject)),
        ("Event time", as_json(&settings.event_time)),
        ("Split", shown(settings.splits().then(|| json!(settings.split)))),
        ("Retry", as_json(settings.retry)),
        ("Largest body", shown(settings.max_body_bytes)),
        ("Tolerance", shown(settings.tolerance_seconds)),
        ("Expects every", shown(settings.expect_every_seconds.map(|seconds| format!("{seconds} s")))),
        ("Responds from", as_json(&endpoint.respond_from)),
        ("Retention", shown(settings.retention_seconds.map(|seconds| format!("{seconds} s")))),
        ("Response", as_json(&settings.response)),
        ("Deliveries", counts.map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")),
    ];
    for it in &endpoint.destinations {
        let url = it.settings.url.as_ref().map_or("pull".into(), |url| shown(Some(url)));
        let mut line = format!("{}  {url}  {}, {} waiting", escaped(&it.name), state(it), it.pending);
        line.extend(it.settings.hold_when_down.then_some(", holds when down"));
        line.extend((it.settings.signing == Signing::Refresh).then_some(", re-signs"));
        lines.push(("Destination", line));
    }
    lines.extend(endpoint.warnings.iter().map(|warning| ("Warning", paint(WARN, &escaped(warning)))));
    facts(&lines)
}

fn catch_up(CatchUpView { last_at, recovered, given_up, error }: &CatchUpView) -> String {
    let mut line = last_at
        .map_or("not yet".into(), |at| format!("last at {}, {recovered} recovered in all", local_time(at)));
    line.extend((*given_up > 0).then(|| paint(BAD, &format!(", {given_up} given up"))));
    line.extend(error.as_ref().map(|error| format!(". {}", paint(BAD, &escaped(error)))));
    line
}

fn concurrency(Concurrency { limit, reason }: Concurrency) -> String {
    let why = match reason {
        LimitReason::Start => "to start with",
        LimitReason::KeepsUp => "since the app keeps up",
        LimitReason::Slower => "since the app got slower with more",
        LimitReason::Overloaded => "since the app responded with 429 or 503",
        LimitReason::Timeouts => "since attempts timed out",
        LimitReason::Down => "while the app is down",
        LimitReason::Ordered => "since it is ordered",
        LimitReason::MaxConcurrency => "by maxConcurrency",
        LimitReason::BatchSize => "by HOOKSHELF_BATCH_SIZE",
    };
    format!("up to {limit}, {why}")
}

fn style_of_state(destination: &DestinationView) -> Style {
    match destination.state {
        DestinationState::Paused => WARN,
        _ if destination.online == Some(false) => WARN,
        DestinationState::Down => BAD,
        DestinationState::Active => GOOD,
    }
}

/// In plain text, with a listener that is offline shown as such.
pub(super) fn state_name(destination: &DestinationView) -> String {
    match (destination.online, destination.last_seen_at) {
        _ if destination.state == DestinationState::Paused => destination.state.to_string(),
        (Some(false), Some(seen_at)) => format!("offline since {}", local_time(seen_at)),
        (Some(false), None) => "offline".into(),
        _ => destination.state.to_string(),
    }
}

fn state(destination: &DestinationView) -> String {
    paint(style_of_state(destination), &state_name(destination))
}

pub(super) fn destination(destination: &DestinationView) -> String {
    let settings = &destination.settings;
    let order = match settings.ordered {
        Ordered::All(false) => "",
        Ordered::All(true) => "one at a time, as they arrived",
        Ordered::By(OrderedBy::Subject) => "one at a time for each subject",
        Ordered::By(OrderedBy::Account) => "one at a time for each account",
    };
    facts(&[
        ("Name", paint(BOLD, &escaped(&destination.name))),
        ("Id", destination.id.to_string()),
        ("URL", shown(settings.url.as_ref())),
        ("State", state(destination)),
        ("Waiting", destination.pending.to_string()),
        ("At once", shown(destination.concurrency.map(concurrency))),
        ("Last error", shown(destination.last_error.as_ref())),
        ("Filter", as_json(&settings.filter)),
        ("Headers", escaped(&settings.headers.keys().cloned().collect::<Vec<_>>().join(", "))),
        ("Retry", as_json(settings.retry)),
        ("Signing", settings.signing.to_string()),
        ("Auth", as_json(&settings.auth)),
        ("When down", shown(settings.hold_when_down.then_some("holds its deliveries"))),
        (
            "Dead letters",
            if destination.replays_by_itself {
                "are replayed once the app works"
            } else {
                "wait for a replay"
            }
            .into(),
        ),
        ("Order", order.into()),
        ("Fair", shown(settings.fair.then_some("accounts take turns"))),
        ("Delay", shown(settings.delay_ms.map(|millis| format!("{millis} ms")))),
        ("Debounce", as_json(settings.debounce)),
        ("Host", shown(settings.host.as_ref())),
        ("Timeout", shown(settings.timeout_ms.map(|millis| format!("{millis} ms")))),
        ("Also retries", as_json(Some(&settings.retry_on).filter(|statuses| !statuses.is_empty()))),
        ("TLS", settings.tls.as_ref().map(tls).unwrap_or_default()),
        (
            "Transform",
            shown(settings.transform.as_ref().map(|script| format!("{} lines", script.lines().count()))),
        ),
        ("At once", shown(settings.max_concurrency)),
        ("Each second", shown(settings.max_per_second.as_ref())),
    ])
}

fn tls(tls: &hookshelf_core::model::Tls) -> String {
    let parts = [
        tls.ca.as_ref().map(|_| "its own authority"),
        tls.client_key.as_ref().map(|_| "a client certificate"),
        tls.insecure.then_some("INSECURE: any certificate is accepted"),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) fn diagnosis(Diagnosis { result, findings }: &Diagnosis) -> String {
    let mut blocks = vec![match result {
        Verification::Valid => {
            format!(
                "{} under these settings. If it was refused, save them, then run `hookshelf recover`.",
                paint(GOOD, "valid")
            )
        }
        Verification::Skipped => "skipped: no signature was checked".into(),
        rejection => paint(BAD, &rejection.to_string()),
    }];
    for finding in findings {
        let proof = if finding.proven { paint(GOOD, " (proven)") } else { String::new() };
        blocks.push(format!("{}{proof}\n{}", paint(BOLD, &as_json(finding.code)), escaped(&finding.message)));
        let show = |scheme| format!("{}\nTo do both, run this command again with --save.", as_json(scheme));
        blocks.extend(finding.scheme.as_ref().map(show));
    }
    blocks.join("\n\n")
}
