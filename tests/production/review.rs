//! `apply` as a check of a pull request, and `login`.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

const FILE: &str = r#"[[endpoints]]
name = "${NAME:-shop}"
secret = "${NUMBER:-1}"
provider = "github"
retry.maxAttempts = "${NUMBER:-5}"
destinations = [{ name = "app", url = "http://127.0.0.1:1/${EMPTY:-}", maxPerSecond = "${RATE:-0.5}", retryOn = ["${CODE:-404}"] }]
"#;

fn apply(rig: &Rig, flags: &str, number: &str) -> Process {
    std::fs::write(rig.scratch.path("hooks.toml"), FILE).unwrap();
    let mut command = rig.client_command(format!("apply hooks.toml {flags}").trim());
    command.env("NUMBER", number);
    Process::spawn(command)
}

#[test]
fn check_exits_3_for_a_difference_and_a_variable_may_be_a_number() {
    let rig = Rig::with(0, &[]);
    let code = |number: &str| apply(&rig, "--check", number).exit().code();
    assert_eq!([code(""), code("many")], [Some(3), Some(1)]);
    assert_eq!(rig.rows("endpoint"), 0);
    apply(&rig, "", "").success();
    assert_eq!([code(""), code("7")], [Some(0), Some(3)]);
    apply(&rig, "", "7\r").success();
    let endpoint = &rig.get("/api/endpoints").expect(200)["endpoints"][0];
    assert_eq!((&endpoint["name"], &endpoint["retry"]["maxAttempts"]), (&json!("shop"), &json!(7)));
    endpoint["destinations"][0].has(json!({ "url": NOWHERE, "maxPerSecond": 0.5, "retryOn": [404] }));
}

#[test]
fn prune_needs_force_to_lose_what_an_app_has_not_got() {
    let rig = Rig::with(0, &[]);
    let (idle, busy) = (
        rig.endpoint(json!({ "name": "idle" })),
        rig.endpoint(json!({ "name": "busy", "forwardUrl": NOWHERE })),
    );
    rig.deliver(&busy, "x");
    let names = || rig.get("/api/endpoints").expect(200)["endpoints"].each("name");
    assert!(apply(&rig, "--prune --dry-run", "").success().contains("- delete endpoint idle"));
    assert_eq!(apply(&rig, "--prune --check", "").exit().code(), Some(1));
    assert!(apply(&rig, "--prune", "").failure().contains("busy is left out"));
    assert_eq!(names(), json!(["idle", "busy"]));
    apply(&rig, "--prune --force", "").success();
    assert_eq!(names(), json!(["shop"]));
    rig.send(&inbound(&idle)).expect(404);
    assert_eq!(rig.get("/api/audit").text().matches("endpoint.delete").count(), 2);
}

#[test]
fn a_saved_token_is_private_and_goes_to_its_own_server_alone() {
    const ADMIN: &str = "made-up-admin-token-for-tests";
    let (rig, other) = (Rig::with(0, &[("ADMIN_TOKEN", ADMIN)]), App::always(500));
    let run = |line: &str, input: &str| {
        std::fs::write(rig.scratch.path("input"), input).unwrap();
        let mut command = rig.client_command(line);
        command
            .env_clear()
            .env("HOME", rig.scratch.path("home"))
            .stdin(std::fs::File::open(rig.scratch.path("input")).unwrap());
        Process::spawn(command)
    };
    let (login, file) =
        (format!("login 127.0.0.1:{}", rig.port), rig.scratch.path("home/.config/hookshelf/login.json"));
    assert!(run(&login, "a wrong token").failure().contains("does not take the token") && !file.exists());
    assert!(run(&login, &format!("{ADMIN}\r\n")).success().contains("role admin"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    run("endpoints add shop", "").success();
    run(&format!("endpoints list --server http://127.0.0.1:{}/", rig.port), "").success();
    run(&format!("endpoints list --server {}", other.url("")), "").failure();
    assert_eq!(other.received(1)[0].header("authorization"), None);
    run("logout", "").success();
    assert!(!file.exists());
}
