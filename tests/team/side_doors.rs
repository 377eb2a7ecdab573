//! The indirect ways to what a token may not see.

use data_encoding::BASE64;

use super::*;

const VIEWS: [&str; 13] = [
    "/api/endpoints",
    "/api/endpoints?limit=1",
    "/api/deliveries?limit=1",
    "/api/deliveries?search=salary",
    "/api/deliveries?q=salary&wait=1",
    "/api/deliveries?unresolved=true&limit=1",
    "/api/deliveries?eventId=1",
    "/api/failures",
    "/api/alerts",
    "/api/stats",
    "/api/traffic",
    "/api/status",
    "/metrics",
];

/// Without what time alone changes.
fn steady(value: &Value) -> Value {
    let is_steady = |name: &str| !["now", "lastSeenAt", "start", "since"].contains(&name);
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| is_steady(name))
            .map(|(name, it)| (name.clone(), steady(it)))
            .collect(),
        Value::Array(items) => items.iter().map(steady).collect(),
        other => other.clone(),
    }
}

#[test]
fn nothing_that_happens_on_another_endpoint_changes_what_a_token_sees() {
    let (rig, app) = (with_admin(1), App::new(|_| answer_with(400, "", "no salary")));
    let own = [rig.endpoint(json!({})), rig.endpoint(json!({}))];
    let viewer = Member::new(&rig, "v", "viewer", json!(own));
    let look = || {
        VIEWS
            .map(|view| viewer.get(view))
            .map(|it| serde_json::from_slice(&it.body).map_or(it.text().into(), |it| steady(&it)))
    };
    let (before, mut events) =
        (look(), Events::open(rig.port, &viewer.request("GET", "/api/events")).unwrap());

    let other = rig.endpoint(verified("github", &app));
    let failed = rig.send(&github(&other, SECRET, "1", "salary")).id();
    rig.finished(&failed);
    rig.destination(&other, &app, json!({ "paused": true }));
    rig.send(&github(&other, SECRET, "2", "salary")).expect(200);
    rig.delete(&format!("/api/deliveries/{}", rig.send(&github(&other, "wrong", "3", "salary")).id()))
        .expect(204);
    rig.delete(&format!("/api/endpoints/{other}/deliveries?eventId=9")).expect(204);
    assert_eq!(look(), before);

    let key = rig.get("/api/failures").expect(200)["failures"][0]["key"].clone();
    for query in [format!("failure={}", key.text()), format!("ids={failed}"), format!("search={failed}")] {
        assert_eq!(
            viewer.get(&format!("/api/deliveries?{query}")).expect(200),
            json!({ "deliveries": [], "nextBefore": null })
        );
    }
    viewer.get(&format!("/api/failures/{}/clues", key.text())).error(404);
    for view in ["failures", "alerts", "stats", "traffic", "events"] {
        viewer.get(&format!("/api/{view}?endpoint={other}")).error(404);
    }
    viewer.get(&format!("/api/endpoints?after={other}")).error(400);

    let ids = own.map(|endpoint| rig.deliver(&endpoint, "mine"));
    assert_eq!([events.event().1["id"].text(), events.event().1["id"].text()], ids);
    assert_eq!(viewer.get("/api/deliveries").expect(200)["deliveries"].each("id"), json!([ids[1], ids[0]]));
    let buckets = viewer.get("/api/stats").expect(200)["buckets"].each("captured");
    assert_eq!(buckets.list().iter().filter_map(Value::as_i64).sum::<i64>(), 2);
}

#[test]
fn a_monitor_gets_no_text_of_a_request_or_a_response() {
    let (rig, app) = (with_admin(1), App::new(|_| answer_with(400, "", "private response")));
    let endpoint = rig.endpoint(json!({ "forwardUrl": app.url("/?private=1") }));
    rig.destination(&endpoint, &app, json!({ "filter": { "headers": { "x-a": "private" } } }));
    rig.finished(
        &rig.send(&inbound(&format!("{endpoint}/private?private")).with("X-A", "private").body("private"))
            .id(),
    );
    let monitor = Member::new(&rig, "m", "monitor", Value::Null);
    for view in VIEWS {
        assert!(!monitor.get(view).text().contains("private"), "{view}");
    }
    monitor.get("/api/alerts").expect(200).mentions("missed");
    assert_eq!(monitor.get(&format!("/api/endpoints/{endpoint}")).expect(200)["counts"]["failed"], 1);
    assert!(monitor.client("status").failure().contains("alert"));
}

#[test]
fn a_diagnosis_tries_only_the_secrets_of_the_tokens_endpoints() {
    let rig = with_admin(0);
    let own = rig.endpoint(json!({ "provider": "github", "secret": "own" }));
    rig.endpoint(json!({ "name": "payroll", "provider": "github", "secret": SECRET }));
    let path = format!("/api/deliveries/{}/diagnosis", rig.send(&github(&own, SECRET, "1", "{}")).id());
    rig.get(&path).expect(200).mentions("payroll");
    assert_eq!(
        Member::new(&rig, "v", "viewer", json!([own])).get(&path).expect(200)["findings"].each("code"),
        json!(["unknown"])
    );
}

#[test]
fn a_listener_has_only_its_own_destinations() {
    let rig = with_admin(0);
    let endpoint = rig.endpoint(json!({}));
    let [first, second] = ["first", "second"].map(|name| Member::new(&rig, name, "listener", Value::Null));
    let admins = rig
        .post(&format!("/api/endpoints/{endpoint}/destinations"), json!({ "name": "old", "kind": "pull" }));
    let (own, id) = (first.listen(&endpoint, "pc"), rig.deliver(&endpoint, "x"));
    let claim = json!({ "url": NOWHERE });
    for path in [own.clone(), format!("/api/destinations/{}", admins.expect(201)["id"].text())] {
        second.call("POST", &format!("{path}/claim"), claim.clone()).error(403);
        second
            .call(
                "POST",
                &format!("{path}/settle"),
                json!({ "deliveryId": id, "attempt": 1, "result": "delivered" }),
            )
            .error(403);
        second.call("PATCH", &path, json!({ "paused": true })).error(403);
        second.call("DELETE", &path, json!({})).error(403);
    }
    assert!(second.client("listen test --to 1 --name pc").failure().contains("another --name"));
    let described =
        json!({ "endpoints": [{ "name": "test", "destinations": [{ "name": "pc", "kind": "pull" }] }] });
    rig.post("/api/apply", described).expect(200);
    assert_eq!(first.call("POST", &format!("{own}/claim"), claim).expect(200)["claim"]["deliveryId"], id);
}

#[test]
fn a_listeners_claims_keep_masked_values_masked() {
    let rig = with_admin(0);
    let endpoint = rig.endpoint(json!({ "provider": "gitlab", "secret": SECRET }));
    let listener = Member::new(&rig, "l", "listener", Value::Null);
    let path = listener.listen(&endpoint, "pc");
    rig.send(
        &inbound(&format!("{endpoint}?hub.verify_token={SECRET}")).with("X-Gitlab-Token", SECRET).body("{}"),
    )
    .expect(200);
    let claim =
        listener.call("POST", &format!("{path}/claim"), json!({ "url": NOWHERE })).expect(200)["claim"]
            .clone();
    claim["headersBase64"].mentions(&json!(["x-gitlab-token", BASE64.encode(b"***")]).to_string());
    assert!(claim["target"].text().ends_with("=***"));
}

#[test]
fn nothing_is_signed_for_a_listener_with_the_endpoints_secret() {
    let (rig, app) = (with_admin(0), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let listener = Member::new(&rig, "l", "listener", Value::Null);
    let path = listener.listen(&endpoint, "pc");
    listener.call("PATCH", &path, json!({ "signing": "refresh" })).error(400).mentions("signingSecret");
    let id = rig.send(&github(&endpoint, SECRET, "1", "original")).id();
    rig.replay(&id, json!({ "bodyBase64": BASE64.encode(b"edited"), "signing": "refresh" })).expect(201);
    let signature =
        |secret: &str, body: &str| Some(format!("sha256={}", hex_hmac(secret, &[body.as_bytes()])));

    let plain = listener.client(&format!("listen test --to {} --name pc", app.port));
    assert_eq!(app.received(2)[1].header("x-hub-signature-256"), signature(SECRET, "original"));
    drop(plain);

    let mut secrets = Vec::new();
    for flags in [" --signing refresh", ""] {
        let listening = listener.client(&format!("listen test --to {} --name pc{flags}", app.port));
        secrets.push(listening.logged("whsec_").split("this one: ").nth(1).unwrap().to_owned());
        let sent = rig.send(&github(&endpoint, SECRET, flags, "new")).id();
        let received = eventually("the delivery", || app.seen().into_iter().find(|it| it.id() == sent));
        assert_eq!(received.header("x-hub-signature-256"), signature(&secrets[0], "new"));
    }
    assert_eq!(secrets[0], secrets[1]);
}
