//! The API's objects, for people.

use anstyle::Style;
use serde_json::Value;

use super::output::{BAD, BOLD, DIM, GOOD, WARN, facts, inert_lines, list, paint, shown, text};

pub fn status(word: &str) -> String {
    let style = match word.trim_end() {
        "delivered" | "active" | "valid" => GOOD,
        "pending" | "paused" => WARN,
        "failed" | "dead" | "refused" | "down" => BAD,
        _ => Style::new(),
    };
    paint(style, word)
}

/// `refused` says more than `captured`.
fn outcome(delivery: &Value) -> String {
    let is_refused =
        ["verification_failed", "body_too_large", "loop"].iter().any(|reason| delivery["reason"] == *reason);
    if is_refused && delivery["recovered"] != true { "refused".into() } else { shown(&delivery["status"]) }
}

fn request_line(delivery: &Value) -> String {
    let (path, query) = (shown(&delivery["path"]), shown(&delivery["query"]));
    format!(
        "{} {}{}{query}",
        shown(&delivery["method"]),
        if path.is_empty() { "/" } else { &path },
        if query.is_empty() { "" } else { "?" }
    )
}

pub fn summary(delivery: &Value) -> String {
    let title =
        if delivery["eventType"].is_null() { request_line(delivery) } else { shown(&delivery["eventType"]) };
    let why =
        shown(&delivery[if delivery["reason"] == "verification_failed" { "verification" } else { "reason" }]);
    format!(
        "{}  {}  {}  {title}  {}",
        paint(DIM, &shown(&delivery["receivedAt"])),
        shown(&delivery["id"]),
        status(&format!("{:9}", outcome(delivery))),
        paint(DIM, format!("{} B  {why}", shown(&delivery["size"])).trim_end())
    )
}

pub fn delivery(delivery: &Value) -> String {
    let field = |name: &str| shown(&delivery[name]);
    let mut blocks = vec![facts(&[
        ("Delivery", field("id")),
        ("Status", status(&outcome(delivery))),
        ("Reason", field("reason")),
        ("Signature", field("verification")),
        ("Endpoint", field("endpointId")),
        ("Received", field("receivedAt")),
        (
            "First received",
            if delivery["replayOf"].is_null() { String::new() } else { field("firstReceivedAt") },
        ),
        (
            "Damaged",
            if delivery["damaged"] == true { "its request cannot be read".into() } else { String::new() },
        ),
        ("From", field("remoteAddress")),
        ("Event type", field("eventType")),
        ("Event id", field("eventId")),
        ("Replay of", field("replayOf")),
        ("Duplicate of", field("duplicateOf")),
        ("Next attempt", field("nextAttemptAt")),
    ])];
    let headers = list(&delivery["headers"])
        .iter()
        .map(|pair| format!("\n{} {}", paint(DIM, &format!("{}:", shown(&pair[0]))), shown(&pair[1])));
    blocks.push(paint(BOLD, &request_line(delivery)) + &headers.collect::<String>());
    blocks.push(match delivery["bodyText"].as_str() {
        Some(body) => inert_lines(body),
        None => paint(DIM, &format!("{} bytes that are not UTF-8; --body gives them", field("size"))),
    });
    blocks.extend(list(&delivery["attemptHistory"]).iter().map(attempt));
    if delivery["reason"] == "verification_failed" {
        blocks.push(format!("To learn why it was refused: hookshelf explain {}", field("id")));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn attempt(attempt: &Value) -> String {
    let field = |name: &str| shown(&attempt[name]);
    let took =
        if attempt["durationMs"].is_null() { String::new() } else { format!("{} ms", field("durationMs")) };
    facts(&[
        ("Attempt", format!("{} to {}", field("attempt"), field("url"))),
        ("Started", field("startedAt")),
        ("Took", took),
        (
            "Answer",
            format!("{} {}", field("statusCode"), field("responseBody")).trim().chars().take(300).collect(),
        ),
        ("Error", field("error")),
    ])
}

pub fn endpoint(endpoint: &Value) -> String {
    let field = |name: &str| shown(&endpoint[name]);
    let counts = endpoint["counts"].as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    let mut lines = vec![
        ("Name", paint(BOLD, &field("name"))),
        ("Id", field("id")),
        ("URL", field("url")),
        (
            "Provider",
            endpoint["provider"]
                .as_str()
                .map_or("none: every request is accepted".into(), |_| field("provider")),
        ),
        ("Scheme", field("scheme")),
        ("Dedupe", field("dedupe")),
        ("Retry", field("retry")),
        ("Largest body", field("maxBodyBytes")),
        ("Tolerance", field("toleranceSeconds")),
        ("Response", field("response")),
        ("Deliveries", counts.map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")),
    ];
    for destination in list(&endpoint["destinations"]) {
        let [name, state, pending] = ["name", "state", "pending"].map(|name| shown(&destination[name]));
        let url = shown(&destination[if destination["url"].is_null() { "kind" } else { "url" }]);
        lines.push(("Destination", format!("{name}  {url}  {}, {pending} waiting", status(&state))));
    }
    lines.extend(list(&endpoint["warnings"]).iter().map(|warning| ("Warning", paint(WARN, &shown(warning)))));
    facts(&lines)
}

pub fn diagnosis(diagnosis: &Value) -> String {
    let mut blocks = vec![match text(&diagnosis["result"]).as_str() {
        "valid" => format!(
            "{} under these settings. If it was refused, save them, then run `hookshelf recover`.",
            status("valid")
        ),
        "skipped" => "skipped: no signature was checked".into(),
        _ => paint(BAD, &shown(&diagnosis["result"])),
    }];
    for finding in list(&diagnosis["findings"]) {
        let proof = if finding["proven"] == true { paint(GOOD, " (proven)") } else { String::new() };
        blocks.push(format!(
            "{}{proof}\n{}",
            paint(BOLD, &shown(&finding["code"])),
            shown(&finding["message"])
        ));
    }
    blocks.join("\n\n")
}
