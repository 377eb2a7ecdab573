//! `HOOKSHELF_ENCRYPTION_KEY`.

use super::*;

const KEYS: [&str; 2] = ["first-made-up-key-of-32-characters", "second-made-up-key-of-32-characters"];

/// An endpoint with every kind of secret, each with `hidden` in it.
fn with_secrets(rig: &Rig, app: &App) -> String {
    let url = format!("http://user:hidden-password@127.0.0.1:{}/", app.port);
    let endpoint =
        rig.endpoint(json!({ "provider": "github", "secret": "hidden-old".repeat(400), "forwardUrl": url }));
    rig.change(
        &endpoint,
        json!({ "secret": "hidden", "previousSecret": "hidden-previous", "verifyToken": "hidden-token" }),
    );
    let fields = json!({
        "headers": { "x-key": "hidden-header" }, "signing": "refresh", "signingSecret": "hidden-own",
    });
    rig.destination(&endpoint, app, fields);
    let oauth2 =
        json!({ "type": "oauth2", "tokenUrl": NOWHERE, "clientId": "a", "clientSecret": "hidden-client" });
    let aws = json!({ "type": "aws", "region": "eu-west-1", "service": "lambda", "accessKeyId": "a", "secretAccessKey": "hidden-aws" });
    let api = json!({ "token": "hidden-api", "target": "acme/shop", "url": NOWHERE });
    let idle =
        rig.endpoint(json!({ "name": "idle", "provider": "github", "secret": "hidden", "providerApi": api }));
    let signing = json!({ "signing": "standard-webhooks", "signingSecret": "whsec_hiddenhiddenhiddenhiddenhiddenAA", "previousSigningSecret": "whsec_hiddenhiddenhiddenhiddenhiddenBB" });
    for (name, mut fields) in
        [("a", json!({ "auth": oauth2 })), ("b", json!({ "auth": aws })), ("c", signing)]
    {
        fields["name"] = name.into();
        rig.destination(&idle, app, fields);
    }
    for shown in [
        rig.get("/api/endpoints").text(),
        rig.get("/api/audit").text(),
        rig.client("endpoints export").success(),
    ] {
        assert!(shown.contains("lambda") && !shown.contains("hidden"), "{shown}");
    }
    let id = assert_secrets_work(rig, app, &endpoint);
    (0..2).for_each(|_| {
        drop(rig.finished(rig.replay(&id, json!({ "forwardUrl": url })).expect(201)["id"].text()))
    });
    endpoint
}

fn assert_secrets_work(rig: &Rig, app: &App, endpoint: &str) -> String {
    let id = rig.send(&github(endpoint, "hidden", &rand::random::<u64>().to_string(), "{}")).id();
    assert_eq!(rig.finished(&id)["status"], "delivered");
    let has = |name: &str, value: &str| {
        app.seen().iter().any(|it| it.id() == id && it.header(name).as_deref() == Some(value))
    };
    assert!(has("x-key", "hidden-header") && has("authorization", "Basic dXNlcjpoaWRkZW4tcGFzc3dvcmQ="));
    id
}

/// Stops its processes, and gives what to start others with.
fn with_keys(rig: Rig, current: &str, previous: &str) -> Scratch {
    let mut scratch = { rig }.scratch;
    scratch.set("ENCRYPTION_KEY", current);
    scratch.set("PREVIOUS_ENCRYPTION_KEY", previous);
    scratch
}

fn assert_nothing_is_in_the_clear(rig: &Rig) {
    for table in ["endpoint", "destination"] {
        assert_eq!(
            rig.scratch
                .number(&format!("SELECT count(*) FROM {table} WHERE settings NOT LIKE '{{\"encrypted%'")),
            0
        );
    }
    until("the file to be wiped", || rig.scratch.schema.is_some() || !file_holds(&rig.scratch, "hidden"));
}

#[test]
fn a_key_encrypts_what_exists_is_needed_from_then_on_and_can_be_changed() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = with_secrets(&rig, &app);
    assert!(rig.scratch.schema.is_some() || file_holds(&rig.scratch, "hidden"));
    let rig = Rig::start(with_keys(rig, KEYS[0], ""), 1);
    assert_secrets_work(&rig, &app, &endpoint);
    with_secrets(&rig, &app);
    assert_nothing_is_in_the_clear(&rig);
    assert_eq!(rig.scratch.number("SELECT count(*) FROM destination WHERE name IS NULL"), 2);

    let mut scratch = with_keys(rig, "", "");
    for (key, words) in
        [("", "Set HOOKSHELF_ENCRYPTION_KEY"), (KEYS[1], "another key"), ("short", "at least 32")]
    {
        scratch.set("ENCRYPTION_KEY", key);
        for role in ["receiver", "forwarder", "up"] {
            let message = scratch.run(&[role]).failure();
            assert!(message.contains(words) && !message.contains("made-up-key"), "{message}");
        }
    }
    scratch.set("ENCRYPTION_KEY", KEYS[1]);
    scratch.set("PREVIOUS_ENCRYPTION_KEY", KEYS[0]);
    let rig = Rig::start(with_keys(Rig::start(scratch, 0), KEYS[1], ""), 1);
    assert_secrets_work(&rig, &app, &endpoint);

    rig.scratch.run(&["backup", "copy"]).success();
    let copy = rig.scratch.path("copy");
    assert!(memchr::memmem::find(&std::fs::read(&copy).unwrap(), b"hidden").is_none());
    let restored = Scratch::new(&[("ENCRYPTION_KEY", KEYS[1])]);
    restored.run(&["restore", copy.to_str().unwrap()]).success();
    assert_secrets_work(&Rig::start(restored, 1), &app, &endpoint);
}

#[test]
fn a_kill_during_encryption_or_rotation_loses_no_secret() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = with_secrets(&rig, &app);
    let many: Vec<Value> = (0..100)
        .map(|name| json!({ "name": name.to_string(), "provider": "github", "secret": "hidden" }))
        .collect();
    rig.post("/api/apply", json!({ "endpoints": many })).expect(200);
    let mut scratch = with_keys(rig, KEYS[0], KEYS[1]);
    for (round, millis) in (0..200).step_by(10).enumerate() {
        scratch.set("ENCRYPTION_KEY", KEYS[round % 2]);
        scratch.set("PREVIOUS_ENCRYPTION_KEY", KEYS[1 - round % 2]);
        let _killed = scratch.run(&["forwarder"]);
        std::thread::sleep(std::time::Duration::from_millis(millis));
    }
    let rig = Rig::start(with_keys(Rig::start(scratch, 0), KEYS[1], ""), 1);
    assert_eq!(rig.get("/api/endpoints").expect(200)["endpoints"].each("hasSecret"), json!(vec![true; 102]));
    assert_secrets_work(&rig, &app, &endpoint);
    assert_nothing_is_in_the_clear(&rig);
}

#[test]
fn a_process_that_was_given_the_next_key_goes_on_and_one_that_lacks_it_writes_nothing() {
    let (mut rig, app) = (Rig::with(1, &[("PREVIOUS_ENCRYPTION_KEY", KEYS[0])]), App::always(200));
    let endpoint = with_secrets(&rig, &app);
    rig.scratch.set("ENCRYPTION_KEY", KEYS[0]);
    rig.add_forwarder();
    assert_secrets_work(&rig, &app, &endpoint);
    with_secrets(&rig, &app);
    assert_nothing_is_in_the_clear(&rig);

    rig.scratch.set("ENCRYPTION_KEY", KEYS[1]);
    rig.add_forwarder();
    rig.post("/api/endpoints", json!({ "name": "late" })).error(409).mentions("restarted");
    rig.read_endpoint(&endpoint)["setAside"].mentions("HOOKSHELF_ENCRYPTION_KEY");
}

#[test]
fn settings_that_are_copied_to_another_row_cannot_be_read() {
    let rig = Rig::with(0, &[("ENCRYPTION_KEY", KEYS[0])]);
    let ids = [(); 3].map(|()| rig.relay_to(NOWHERE));
    rig.scratch
        .execute("UPDATE endpoint SET settings = (SELECT settings FROM endpoint WHERE id = 1) WHERE id = 2");
    rig.scratch.execute(
        "UPDATE destination SET settings = (SELECT settings FROM destination WHERE id = 1) WHERE id = 3",
    );
    assert_eq!(ids.map(|id| rig.read_endpoint(&id)["setAside"].is_string()), [false, true, true]);
}
