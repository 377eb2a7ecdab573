//! The client commands against real daemons.

use std::process::{Command, Stdio};

use crate::harness::*;

#[test]
fn endpoints_are_managed_by_name_or_id() {
    let (rig, app) = (Rig::new(), App::always(200));
    std::fs::write(rig.scratch.path("secret"), format!("\u{feff}{SECRET}\r\n")).unwrap();
    let added = rig.client_json(&format!(
        "endpoints add shop --provider github --secret-file secret --forward-url {}/hook",
        app.port
    ));
    let id = added["id"].text();
    rig.send(&github(id, SECRET, "1", "")).expect(200);
    assert_eq!(rig.client_json("send shop --event-type issues --body {}")["eventType"], "issues");
    assert_eq!(app.received(2)[1].target(), "/hook");
    let listed = rig.client("endpoints list").success();
    assert!(listed.contains(added["url"].text()) && !listed.contains('\x1b'));
    rig.client_json("endpoints set shop --hold-when-down --unset provider")
        .has(json!({ "holdWhenDown": true, "hasSecret": false }));

    let mut adding = rig.client("endpoints add shop --json");
    assert!(adding.exit().success() && adding.log().contains("Another endpoint has this name"));
    let twin = serde_json::from_str::<Value>(&adding.output()).unwrap()["id"].text().to_owned();
    let ambiguous = rig.client("endpoints show shop").failure();
    assert!(ambiguous.contains(id) && ambiguous.contains(&twin));
    assert!(rig.client(&format!("endpoints remove {twin}")).failure().contains("--yes"));
    rig.client(&format!("endpoints remove {twin} --yes")).success();
    assert!(rig.client("endpoints show Shop").success().contains(id));
    assert!(rig.client("endpoints add x --provider stripe").failure().contains("--secret-env"));
}

#[test]
fn a_server_that_is_away_or_wants_a_token_gets_one_line() {
    let mut rig = Rig::with(0, &[("ADMIN_TOKEN", "made-up-token-for-the-tests")]);
    rig.client("endpoints list").success();
    rig.scratch.set("ADMIN_TOKEN", "");
    for (line, advice) in [
        ("endpoints list", "HOOKSHELF_ADMIN_TOKEN"),
        ("--server 127.0.0.1:1 tail", "--server"),
        ("endpoints list --server 127.0.0.1:1/hooks/in/0123456789ABCDEF/", "an endpoint's URL"),
        ("listen a --to 1 --server 127.0.0.1:1", "Start it"),
    ] {
        let message = rig.client(line).failure();
        assert!(message.contains(advice) && message.lines().count() == 1, "{message}");
    }
}

#[test]
fn a_deliverys_text_cannot_drive_the_terminal() {
    let (rig, app) = (Rig::new(), App::new(|_| answer_with(400, "", "\x1b[2J")));
    let endpoint = rig.endpoint(verified("stripe", &app));
    let hostile = "\x1b]0;title\x07\u{9b}2J\u{202e}\r";
    let body = format!("{}\x20", json!({ "id": hostile, "type": hostile }));
    let id = rig.send(&stripe(&endpoint, SECRET, 0, &body).with("X-A", "\u{9b}2J")).id();
    rig.finished(&id);
    for line in [
        format!("show {id}"),
        format!("show {id} --json"),
        format!("replay {id}"),
        "wait test".into(),
        "export test".into(),
    ] {
        let shown = rig.client(&line).success();
        assert!(
            shown.contains("title") && !shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}', '\r']),
            "{shown:?}"
        );
    }
    assert_eq!(rig.client_json(&format!("show {id}"))["eventType"], hostile);
}

#[test]
fn show_gives_the_bytes_and_a_command_that_quotes_them() {
    let rig = Rig::with(0, &[]);
    let body: Vec<u8> =
        b"-'$(touch pwned)`touch pwned`\\%s".iter().copied().chain(0..=255).cycle().take(300_000).collect();
    let id = rig
        .send(
            &inbound(&format!("{}/'$(a)", rig.endpoint(json!({}))))
                .with("X-A", "'; touch pwned #")
                .body(&body),
        )
        .id();
    let output = |line: String| rig.client_command(&line).output().unwrap().stdout;
    assert_eq!(output(format!("show {id} --body")), body);
    // A function stands in for curl, and shows what the shell gives it.
    let script = [
        b"curl() { printf '%s\\n' \"$@\" >arguments; cat; }\n".to_vec(),
        output(format!("show {id} --curl")),
    ]
    .concat();
    std::fs::write(rig.scratch.path("script"), script).unwrap();
    assert_eq!(
        Command::new("sh").arg("script").current_dir(rig.scratch.path("")).output().unwrap().stdout,
        body
    );
    let arguments = std::fs::read_to_string(rig.scratch.path("arguments")).unwrap();
    assert!(
        arguments.contains("/'$(a)\n")
            && arguments.contains("\nx-a: '; touch pwned #\n")
            && !rig.scratch.path("pwned").exists()
    );
}

#[test]
fn a_refusal_is_explained_recovered_and_replayed() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(
        json!({ "provider": "github", "secret": format!("{SECRET} "), "forwardUrl": app.url("/") }),
    );
    let id = rig.send(&github(&endpoint, SECRET, "1", "a")).id();
    assert!(rig.client(&format!("explain {id}")).success().contains("secret_whitespace (proven)"));
    assert_eq!(rig.client_json(&format!("explain {id} --secret-env SECRET"))["result"], "valid");
    rig.client("endpoints set test --secret-env SECRET").success();
    assert!(rig.client("recover test --dry-run").success().contains("dry run"));
    assert_eq!(rig.client_json("export test --status refused")["id"], id);
    assert_eq!(rig.client_json("recover test --since 1h")["released"], 1);
    assert!(rig.client("wait test --status captured --timeout 0").failure().contains("no matching"));
    rig.drained(&endpoint);
    app.answer_from_now_on(200);
    assert_eq!(rig.client_json("replay test --destination default")["queued"], 1);
    let elsewhere = format!("replay {id} --to 127.0.0.1:{}/other", app.port);
    assert!(rig.client(&elsewhere).failure().contains("may be forged"));
    rig.client(&format!("{elsewhere} --yes")).success();
    assert_eq!(app.received(3).iter().filter(|request| request.target() == "/other").count(), 1);
    assert!(rig.client(&format!("replay {id} --dry-run")).failure().contains("take an endpoint"));
}

#[test]
fn wait_takes_what_is_stored_or_arrives_and_nothing_refused() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    rig.send(&github(&endpoint, "forged", "1", "needle"));
    assert!(rig.client("wait test --timeout 1").failure().contains("within 1 s"));
    let waiting = rig.client("wait test --event-type push --contains needle --json");
    let mut held = Connection::open(rig.port);
    held.start(&Message::request("GET", "/api/deliveries?wait=50&eventId=3"));
    rig.send(&github(&endpoint, SECRET, "2", "hay"));
    let id = rig.send(&github(&endpoint, SECRET, "3", "a needle")).id();
    assert!(waiting.success().contains(&id));
    assert_eq!(held.answer().unwrap().expect(200)["deliveries"].each("id"), json!([id]));
    assert_eq!(rig.client_json("wait test --timeout 0 --since 1m")["bodyText"], "a needle");
}

#[test]
fn wait_looks_past_pages_of_handshakes_and_comes_back_to_the_newest() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "allowedOrigins": ["*"] }));
    let preflight = Message::request("OPTIONS", &format!("/in/{endpoint}"))
        .with("Origin", "https://app.example")
        .with("Access-Control-Request-Method", "POST");
    let two_pages = || (0..40).for_each(|_| assert_eq!(rig.send(&preflight).status(), 204));
    two_pages();
    let waiting = rig.client("wait test --timeout 3000");
    let id = rig.deliver(&endpoint, "x");
    assert!(waiting.success().contains(&id));
    two_pages();
    assert_eq!(rig.client_json("wait test --timeout 0")["id"], id);
}

#[test]
fn tail_misses_nothing_across_a_restart() {
    let mut rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    let mut ids = vec![rig.deliver(&endpoint, "before")];
    let tail = rig.client("tail test");
    until("the earlier one", || tail.output().contains(&ids[0]));
    ids.push(rig.deliver(&endpoint, "live"));
    rig.scratch.set("PORT", &rig.port.to_string());
    rig.restart_receiver(Signal::KILL);
    ids.push(rig.deliver(&endpoint, "meanwhile"));
    until("the last one", || tail.output().contains(&ids[2]));
    assert_eq!(
        tail.output().lines().map(|line| line.split_whitespace().nth(2).unwrap()).collect::<Vec<_>>(),
        ids
    );
}

#[test]
fn export_gives_all_oldest_first_and_a_closed_pipe_is_no_error() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    let first = rig.deliver(&endpoint, "first");
    rig.flood(&endpoint, 510);
    let exported: Vec<Value> =
        rig.client("export test").success().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((exported.len(), &exported[0]), (511, &rig.delivery(&first)));
    assert!(rig.client("completions zsh").success().contains("listen"));
    for line in ["export test", "completions bash", "tail", "endpoints list"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(
            rig.client_command(line).stdout(writer).stderr(Stdio::null()).status().unwrap().success(),
            "{line}"
        );
    }
}
