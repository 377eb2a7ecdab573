//! Scripts that reshape a request.

use std::io::Write;

use crate::harness::*;

fn handler(statements: &str) -> String {
    format!("function handler(w) {{\n{statements};\nreturn w }}")
}

fn preview(rig: &Rig, id: &str, statements: &str) -> Value {
    rig.post(&format!("/api/deliveries/{id}/preview"), json!({ "transform": handler(statements) }))
        .expect(200)
}

fn header(request: &Value, name: &str) -> Value {
    request["headers"].list().iter().find(|pair| pair[0] == name).map_or(Value::Null, |pair| pair[1].clone())
}

#[test]
fn a_changed_payload_goes_as_json_and_an_unchanged_one_as_it_came() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    let send =
        |kind: &str, body: &[u8]| rig.send(&inbound(&endpoint).with("Content-Type", kind).body(body)).id();
    let original = r#"{ "id": 820982911946154508, "n": 1.0, "s": "é" }"#;
    let (json, form) = (
        send("text/plain", original.as_bytes()),
        send("application/x-www-form-urlencoded", b"a=1&b=x+y&a=2"),
    );
    for (id, statements, body, kind) in [
        (&json, "w.payload.n = 1; w.headers.a = 'b'", original, "text/plain"),
        (&json, "delete w.payload.s", r#"{"id":820982911946154508,"n":1.0}"#, "application/json"),
        (
            &json,
            "w.body = `${w.payload.id} ${JSON.stringify([w.payload.id])}`",
            "820982911946154508 [820982911946154508]",
            "text/plain",
        ),
        (&json, "w.payload = 1; w.body = 'wins'", "wins", "text/plain"),
        (&json, "w.payload = []; w.headers['Content-Type'] = 'a/b+json'", "[]", "a/b+json"),
        (&form, "", "a=1&b=x+y&a=2", "application/x-www-form-urlencoded"),
        (&form, "w.payload = { ...w.payload }", r#"{"a":["1","2"],"b":"x y"}"#, "application/json"),
    ] {
        let made = preview(&rig, id, statements);
        made.has(json!({ "bodyText": body, "error": null }));
        assert_eq!(header(&made, "content-type"), kind, "{statements}");
    }
    preview(&rig, &send("a/b", b"\xff"), "console.log(w.body, w.payload)")
        .has(json!({ "bodyText": null, "logs": ["null null"] }));

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"{}").unwrap();
    let packed =
        rig.send(&inbound(&endpoint).with("Content-Encoding", "gzip").body(gzip.finish().unwrap())).id();
    assert_eq!(header(&preview(&rig, &packed, ""), "content-encoding"), "gzip");
    let changed = preview(&rig, &packed, "w.payload.a = 1");
    assert_eq!(
        (&changed["bodyText"], header(&changed, "content-encoding")),
        (&json!(r#"{"a":1}"#), Value::Null)
    );
}

#[test]
fn a_script_stays_within_what_it_may_do() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "gitlab", "secret": SECRET }));
    let id = rig
        .send(
            &inbound(&format!("{endpoint}?hub.verify_token={SECRET}"))
                .with("X-Gitlab-Token", SECRET)
                .body("{}"),
        )
        .id();
    let seen = preview(&rig, &id, "w.body = JSON.stringify(w)");
    assert!(!seen.to_string().contains(SECRET) && header(&seen, "x-gitlab-token").is_null(), "{seen}");
    preview(&rig, &id, "w.path = '@evil.test/é?'; w.query = 'a=b c#'")
        .has(json!({ "path": "/@evil.test/%C3%A9%3F", "query": "a=b%20c%23" }));
    preview(
        &rig,
        &id,
        "console.log(typeof fetch, typeof require, typeof std, typeof os, globalThis.left); left = 1",
    );
    assert_eq!(
        preview(&rig, &id, "console.log(typeof fetch, typeof left)")["logs"],
        json!(["undefined undefined"])
    );
    for (statements, words) in [
        ("w.path = '/../admin'", "stay under"),
        ("w.path = '/%2e%2e/admin'", "stay under"),
        ("w.headers.Host = 'evil.test'", "set by hookshelf"),
        ("w.headers['x-hookshelf-attempt'] = 1", "set by hookshelf"),
        ("w.headers.a = 'b\\r\\nc: d'", "one line"),
        ("w.method = 'GET / HTTP/1.1'", "method must be"),
        ("w.body = {}", "must be a string"),
        ("w.payload.self = w.payload", "circular"),
        ("return", "must return"),
        ("\nthrow new Error('mine')", "line 3: Error: mine"),
        ("for (;;) try { for (;;); } catch {}", "limit of 1 s"),
        ("new Array(4e9).join('')", "limit of"),
        ("'a'.repeat(3e7).includes('a'.repeat(1e6) + 'b')", "limit of 1 s"),
        ("const all = []; for (;;) all.push(new Uint8Array(1e7))", "128 MiB"),
        ("handler(w)", "stack"),
    ] {
        preview(&rig, &id, statements)["error"].mentions(words);
    }
    assert_eq!(
        preview(&rig, &id, "for (let i = 0; i < 1e3; i++) console.log('x'.repeat(1e4))")["logs"]
            .to_string()
            .len(),
        100_301
    );
}

#[test]
fn a_script_that_does_not_load_is_refused_with_its_line() {
    let rig = Rig::with(0, &[]);
    let path = rig.destination(&rig.endpoint(json!({})), &App::always(200), json!({}));
    for (script, words) in [
        (handler("let = = 1"), "line 2"),
        ("const x = 1".into(), "function handler"),
        ("for (;;);".into(), "limit of 1 s"),
        (handler(&" ".repeat(200_000)), "at most"),
    ] {
        rig.patch(&path, json!({ "transform": script })).error(400).mentions(words);
    }
    rig.patch(&path, json!({ "transform": "\u{feff}const handler = async (w) => w\r\n" })).expect(200);

    std::fs::create_dir(rig.scratch.path("in")).unwrap();
    let manifest = format!(
        "[[endpoints]]\nname = 'test'\n[[endpoints.destinations]]\nname = 'app'\nurl = \
         '{NOWHERE}'\ntransformFile = 'a.js'"
    );
    std::fs::write(rig.scratch.path("in/all.toml"), manifest).unwrap();
    std::fs::write(rig.scratch.path("in/a.js"), handler(")")).unwrap();
    let message = rig.client("apply in/all.toml").failure();
    assert!(message.contains("line 6") && message.contains("line 2"), "{message}");
    std::fs::write(rig.scratch.path("in/a.js"), handler("w.body = `${w.method}`")).unwrap();
    rig.client("apply in/all.toml").success();
    std::fs::write(rig.scratch.path("again.toml"), rig.client("endpoints export").success()).unwrap();
    assert_eq!(rig.client_json("apply again.toml")["changes"], json!([]));
}

#[test]
fn forwarders_and_listeners_send_what_it_makes_and_the_history_shows_that() {
    let (rig, apps) = (Rig::new(), [App::always(200), App::always(200)]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let script = handler(
        "w.cancel = w.eventId === 'skip'; w.payload.type = w.eventType.toUpperCase(); w.method = 'put'; \
         w.path = '/new'",
    );
    rig.destination(
        &endpoint,
        &apps[0],
        json!({ "transform": script, "signing": "refresh", "headers": { "x-key": "hidden" } }),
    );
    rig.post(
        &format!("/api/endpoints/{endpoint}/destinations"),
        json!({ "name": "pc", "kind": "pull", "transform": script }),
    )
    .expect(201);
    let _listening = rig.client(&format!("listen test --to {} --name pc", apps[1].port));
    let skipped = rig.send(&github(&endpoint, SECRET, "skip", "{}")).id();
    let id = rig.send(&github(&endpoint, SECRET, "1", "{}").with("X-Hub-Signature", "sha1=old")).id();

    let (body, [pushed, pulled]) =
        (r#"{"type":"PUSH"}"#, apps.each_ref().map(|app| app.received(1).remove(0)));
    for received in [&pushed, &pulled] {
        assert_eq!(
            [&received.first_line, &received.text(), &received.id()],
            ["PUT /new HTTP/1.1", body, &id]
        );
    }
    assert_eq!(
        pushed.all("x-hub-signature-256"),
        [format!("sha256={}", hex_hmac(SECRET, &[body.as_bytes()]))]
    );
    assert_eq!(pulled.all("x-hub-signature-256"), pushed.all("x-hub-signature-256"));

    let delivery = rig.finished(&id);
    assert!(delivery["bodyText"] == "{}" && !delivery.to_string().contains("hidden"));
    for attempt in delivery["attemptHistory"].list() {
        attempt["sent"].has(json!({ "method": "PUT", "bodyText": body }));
        assert!(attempt["url"].text().ends_with("/new"));
    }
    assert!(rig.client(&format!("show {id}")).success().contains(body));
    let cancelled = rig.finished(&skipped);
    assert_eq!(
        (&cancelled["status"], cancelled["attemptHistory"].each("sent").each("cancelled")),
        (&json!("captured"), json!([true, true]))
    );
    assert_eq!(cancelled["reason"], "cancelled");
    assert_eq!(cancelled["forwards"].each("status"), json!(["skipped", "skipped"]));
    rig.post("/api/erase", json!({ "ids": [id, skipped] })).expect(200);
    assert_eq!(rig.rows("attachment"), 0);
}

#[test]
fn what_did_not_verify_is_never_signed() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    rig.destination(&endpoint, &app, json!({ "transform": handler("w.body += '!'"), "signing": "refresh" }));
    rig.replay(&rig.send(&github(&endpoint, "wrong", "1", "forged")).id(), json!({})).expect(201);
    let received = &app.received(1)[0];
    assert_eq!((received.text(), received.header("x-hub-signature-256")), ("forged!".into(), None));
}

#[test]
fn a_script_that_hangs_fails_alone_and_a_corrected_one_serves_the_replay() {
    let (rig, app) = (Rig::new(), App::always(200));
    let children = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", rig.forwarders[0].id())).unwrap();
        threads
            .map(|thread| {
                std::fs::read_to_string(thread.unwrap().path().join("children")).unwrap_or_default()
            })
            .collect::<String>()
    };
    rig.finished(&rig.deliver(&rig.relay(&app), "plain"));
    assert_eq!(children(), "");

    let [broken, healthy] = [(); 2].map(|()| rig.endpoint(json!({})));
    let path = rig.destination(&broken, &app, json!({ "transform": handler("new Array(4e9).join('')") }));
    rig.destination(&healthy, &app, json!({ "transform": handler("w.body = 'healthy'") }));
    let first = (0..6).map(|_| rig.deliver(&broken, "x")).min().unwrap();
    assert_eq!(rig.finished(&rig.deliver(&healthy, "x"))["status"], "delivered");
    assert!(rig.counts(&broken)["pending"].as_i64() > Some(0));
    assert_eq!(rig.drained(&broken)["failed"], 6);
    rig.delivery(&first)["attemptHistory"][0]["error"].mentions("The transform failed");

    rig.patch(&path, json!({ "transform": handler("w.body = 'corrected'") })).expect(200);
    rig.post(&format!("/api/endpoints/{broken}/replay"), json!({})).expect(200);
    assert_eq!(app.received(8)[7].text(), "corrected");
}

#[test]
fn the_guides_examples_do_what_it_says() {
    let (rig, guide) = (Rig::with(0, &[]), include_str!("../../docs/guides/transforms.md"));
    let blocks = |language: &str| -> Vec<&str> {
        guide.split(&format!("```{language}\n")).skip(1).map(|it| it.split("```").next().unwrap()).collect()
    };
    let (scripts, examples) = (blocks("js"), blocks("text"));
    assert_eq!((scripts.len(), examples.len()), (3, 3));
    let endpoint = rig.endpoint(json!({}));
    for (script, example) in scripts.iter().zip(examples) {
        std::fs::write(rig.scratch.path("script.js"), script).unwrap();
        let lines: Vec<&str> = example.lines().map(|line| line.split_once(':').unwrap().1.trim()).collect();
        for pair in lines.chunks(2) {
            let id = rig
                .send(
                    &inbound(&endpoint)
                        .with("Content-Type", "application/x-www-form-urlencoded")
                        .body(pair[0]),
                )
                .id();
            let made = rig.client_json(&format!("preview {id} --transform-file script.js"));
            assert_eq!(if made["cancelled"] == true { "nothing" } else { made["bodyText"].text() }, pair[1]);
        }
    }
}

#[test]
fn a_run_leaves_nothing_for_the_next() {
    let rig = Rig::with(0, &[]);
    let id = rig.deliver(&rig.endpoint(json!({})), "{}");
    for litter in [
        "left = 1; Object.prototype.left = 1; JSON.stringify = null",
        "Promise.resolve().then(() => { for (;;); })",
        "new FinalizationRegistry(() => { for (;;); }).register({}, 1)",
        "left = 'a'.repeat(100e6)",
        "const all = []; for (;;) all.push('a'.repeat(1e6))",
    ] {
        preview(&rig, &id, litter);
        let look = "console.log(typeof left, {}.left, JSON.stringify(1), 'b'.repeat(100e6).length)";
        preview(&rig, &id, &format!("{look}; return (async () => await w)()"))
            .has(json!({ "logs": ["undefined undefined 1 100000000"], "error": null }));
    }
}

#[test]
fn every_built_in_is_there_for_a_script_that_names_it() {
    let rig = Rig::with(0, &[]);
    let id = rig.deliver(&rig.endpoint(json!({})), "{}");
    let listed = preview(&rig, &id, "w.body = Object.getOwnPropertyNames(globalThis).join()");
    let names: Vec<&str> = listed["bodyText"].text().split(',').filter(|name| *name != "undefined").collect();
    assert!(names.contains(&"Uint8Array") && names.contains(&"atob"));
    for name in names {
        assert_eq!(preview(&rig, &id, name)["error"], Value::Null, "{name}");
    }
    // These make a promise, a generator or a group without naming its class.
    for (unnamed, text) in [
        ("Array.fromAsync([1])", "[object Promise]"),
        ("(async () => 1)()", "[object Promise]"),
        ("(function* () {})()", "[object Generator]"),
        ("Object.groupBy([1, 2], n => n % 2)[0]", "2"),
    ] {
        preview(&rig, &id, &format!("w.body = String({unnamed})")).has(json!({ "bodyText": text }));
    }
}
