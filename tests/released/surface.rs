//! The released routes, fields, flags, settings and metrics are all still there.

use super::recorded;
use crate::harness::*;

const SETTINGS: [(&str, &str); 24] = [
    ("HOST", "127.0.0.1"),
    ("PORT", "0"),
    ("INGEST_HOST", "127.0.0.1"),
    ("INGEST_PORT", "0"),
    ("PUBLIC_URL", "https://hooks.example.com"),
    ("DB_PATH", "elsewhere.sqlite"),
    ("ADMIN_TOKEN", "made-up-admin-token-for-tests"),
    ("ADMIN_TOKEN_FILE", ""),
    ("ALLOWED_HOSTS", "*"),
    ("FORWARD_DENY", "private"),
    ("FORWARD_ALLOW", "loopback"),
    ("MAX_BODY_BYTES", "67108864"),
    ("MAX_UNVERIFIED_BYTES", "0"),
    ("RETENTION_SECONDS", "60"),
    ("DEDUPE_TTL_SECONDS", "60"),
    ("FORWARD_TIMEOUT_MS", "1"),
    ("LEASE_MS", "86400000"),
    ("BATCH_SIZE", "10000"),
    ("POLL_INTERVAL_MS", "1"),
    ("MAX_EVENT_STREAMS", "0"),
    ("LOG_LEVEL", "info"),
    ("LOG_FORMAT", "json"),
    ("PUBLIC_DIR", concat!(env!("CARGO_MANIFEST_DIR"), "/public")),
    ("URL", "http://127.0.0.1:3000"),
];

/// Whether all that the released part of the OpenAPI document says is still said, apart from its prose.
fn is_kept(released: &Value, present: &Value) -> bool {
    match (released, present) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| {
            (["description", "summary"].contains(&name.as_str()) && value.is_string())
                || is_kept(value, &present[name])
        }),
        (Value::Array(items), Value::Array(now)) => {
            items.iter().all(|item| now.iter().any(|candidate| is_kept(item, candidate)))
        }
        _ => released == present,
    }
}

#[test]
fn routes_fields_and_metrics() {
    let (rig, mut surface) = (Rig::with(0, &[]), recorded("surface.json"));
    // A scheme in the released form still has its header. Only that of a later provider or option can lack one.
    let scheme = surface.pointer_mut("/openapi/components/schemas/CustomScheme").unwrap();
    assert_eq!(scheme.as_object_mut().unwrap().remove("required"), Some(json!(["header"])));
    let document = rig.get("/api/openapi.json").expect(200);
    for part in ["/paths", "/components/schemas"] {
        for (name, released) in surface["openapi"].pointer(part).unwrap().as_object().unwrap() {
            let present = &document.pointer(part).unwrap()[name];
            assert!(is_kept(released, present), "{name} was {released}, and is {present}");
            if name.ends_with("Fields") || name == "PullReport" {
                assert_eq!(released["required"], present["required"], "a request to {name} needs more");
            }
        }
    }
    let metrics = rig.get("/metrics").text();
    for metric in surface["metrics"].list() {
        assert!(metrics.contains(&format!("# TYPE {}\n", metric.text())), "{metric}");
    }
}

#[test]
fn commands_and_flags() {
    let scratch = Scratch::new(&[]);
    for (command, flags) in recorded("surface.json")["flags"].as_object().unwrap() {
        let arguments: Vec<&str> = command.split_whitespace().chain(["-h"]).collect();
        let help = scratch.run(&arguments).success();
        let words: Vec<&str> = help.split([' ', ',', '\n', '[']).collect();
        for flag in flags.list() {
            assert!(words.contains(&flag.text()), "{command} {flag}");
        }
    }
}

#[test]
fn settings() {
    let mut rig = Rig::start(Scratch::on_sqlite(&SETTINGS), 0);
    rig.receiver.signal(Signal::TERM);
    assert!(rig.receiver.exit().success());
    assert!(!rig.receiver.log().contains("not a setting"), "{}", rig.receiver.log());
    assert!(rig.scratch.path("elsewhere.sqlite").exists());
}
