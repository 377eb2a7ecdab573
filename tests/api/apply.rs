//! Endpoints kept in a file.

use crate::harness::*;

const FILE: &str = r#"[[endpoints]]
name = "shop"
provider = "github"
secret = "${SECRET}"
forwardUrl = "http://127.0.0.1:1/?key=${SECRET}"
hold_when_down = true

[[endpoints.destinations]]
name = "audit"
url = "http://127.0.0.1:1/"
maxPerSecond = 0.5
headers = { X_Key = "$${literal}" }
filter.body."/is_live" = true

[[endpoints]]
name = "scratch"
retry.maxAttempts = 1_000
"#;

fn apply(rig: &Rig, file: impl AsRef<[u8]>, flags: &str) -> Process {
    std::fs::write(rig.scratch.path("hooks.toml"), file).unwrap();
    rig.client(format!("apply hooks.toml {flags}").trim())
}

#[test]
fn it_shows_the_difference_and_a_second_run_changes_nothing() {
    let rig = Rig::with(0, &[]);
    let unlisted = rig.endpoint(json!({}));
    let endpoints = || rig.get("/api/endpoints").expect(200)["endpoints"].clone();
    let plan = apply(&rig, FILE, "--dry-run").success();
    assert!(
        plan.contains("+ create destination audit of shop")
            && plan.contains("key=${SECRET}")
            && !plan.contains(SECRET),
        "{plan}"
    );
    assert_eq!(endpoints().each("id"), json!([unlisted]));
    assert_eq!(apply(&rig, FILE, "--dry-run").success(), plan);

    apply(&rig, FILE, "").success();
    let first = endpoints();
    first[1].has(json!({ "name": "shop", "holdWhenDown": true }));
    first[1]["destinations"][1]
        .has(json!({ "headers": { "X_Key": "***" }, "filter": { "body": { "/is_live": true } } }));
    let saved_on_windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    assert!(apply(&rig, saved_on_windows, "").success().starts_with("No changes"));
    assert_eq!(endpoints(), first);

    let shop = first[1]["id"].text();
    rig.send(&github(shop, SECRET, "1", "")).expect(200);
    rig.post(&format!("/api/endpoints/{shop}/destinations"), json!({ "name": "me", "kind": "pull" }))
        .expect(201);
    rig.patch(
        &format!("/api/destinations/{}", first[1]["destinations"][0]["id"].text()),
        json!({ "paused": true }),
    )
    .expect(200);
    let changes = apply(&rig, &FILE[..FILE.find("hold_when").unwrap()], "").success();
    assert!(
        changes.contains("holdWhenDown: true -> false") && changes.contains("- delete destination audit"),
        "{changes}"
    );
    let left = endpoints()[1]["destinations"].clone();
    assert_eq!((left.each("name"), left.each("paused")), (json!(["default", "me"]), json!([true, false])));
}

#[test]
fn a_bad_file_names_its_line_and_changes_nothing() {
    let rig = Rig::with(0, &[]);
    for (from, to, line, cause) in [
        ("1_000", "0", 17, "maxAttempts: must be from 1"),
        ("\"scratch\"", "\"shop\"", 16, "used twice"),
        ("0.5", "\"fast\"", 11, "expected a number"),
        ("\"${SECRET}\"", "\"${ABSENT}\"", 4, "ABSENT is not set"),
        ("\"${SECRET}\"", "\"hunter2", 4, "string"),
        ("forwardUrl = \"http://", "forwardUrl = \"", 5, "forwardUrl: must start with"),
        ("endpoints.destinations", "endpoints.destination", 8, "named destinations"),
        ("forwardUrl", "url", 5, "unknown field"),
        ("url = \"http://127.0.0.1:1/\"", "", 8, "url: is needed"),
        ("[[endpoints]]\nname = \"scratch\"", "[[endpoint]]", 15, "[[endpoints]]"),
    ] {
        let message = apply(&rig, FILE.replacen(from, to, 1), "").failure();
        assert!(
            message.contains(&format!("hooks.toml, line {line}: ")) && message.contains(cause),
            "{message}"
        );
        assert!(!message.contains("hunter2") && !message.contains(SECRET));
    }
    assert!(apply(&rig, b"\xff\xfe[\0", "").failure().contains("UTF-8"));
    assert_eq!(rig.rows("endpoint"), 0);
}
