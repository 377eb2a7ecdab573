//! Managing endpoints, and the API's rules for input and errors.

use crate::harness::*;

#[test]
fn a_provider_api_is_checked_and_its_token_is_never_shown_or_sent_elsewhere() {
    let rig = Rig::with(0, &[]);
    let api = json!({ "token": "made-up-token", "target": "acme/shop", "url": NOWHERE });
    let create = |provider: &str, api: Value| {
        rig.post("/api/endpoints", json!({ "name": "a", "provider": provider, "providerApi": api }))
    };
    for (provider, api, field) in [
        ("slack", api.clone(), "providerApi"),
        ("stripe", api.clone(), "providerApi.target"),
        ("github", json!({ "token": "t" }), "providerApi.target"),
        ("github", json!({ "token": "t", "target": "acme/../user" }), "providerApi.target"),
        ("github", json!({ "token": "two words", "target": "acme" }), "providerApi.token"),
        ("github", json!({ "appId": 1, "privateKey": "none" }), "providerApi.privateKey"),
        ("gitea", json!({ "token": "t", "target": "acme" }), "providerApi.url"),
        ("shopify", json!({ "token": "t", "target": "evil.example/x" }), "providerApi.target"),
    ] {
        create(provider, api).error(400).has(json!({ "field": field }));
    }
    let created = create("github", api).expect(201);
    created["providerApi"].has(json!({ "token": "***" }));
    created.has(json!({ "awaitingSecret": true }));
    let (id, path) = (created["id"].text(), format!("/api/endpoints/{}", created["id"].text()));
    rig.patch(&path, created.clone()).expect(200);
    let moved =
        json!({ "providerApi": { "token": "***", "target": "acme/shop", "url": "http://127.0.0.1:2" } });
    rig.patch(&path, moved).error(400).has(json!({ "field": "providerApi.token" }));
    rig.change(id, json!({ "provider": "gitlab" })).has(json!({ "providerApi": null, "catchUp": null }));
    rig.post(&format!("{path}/connect"), json!({})).error(400).has(json!({ "field": "providerApi" }));
}

#[test]
fn what_a_get_gave_can_be_edited_and_sent_back() {
    let rig = Rig::with(0, &[]);
    let fields = json!({
        "name": "a",
        "provider": "github",
        "secret": SECRET,
        "forwardUrl": NOWHERE,
        "retry": { "baseMs": 5 },
    });
    let mut shown = rig.post("/api/endpoints", fields).expect(201);
    let id = shown["id"].text().to_owned();
    shown.has(json!({
        "url": format!("http://127.0.0.1:{}/in/{id}", rig.port), "hasSecret": true, "dedupe": "unless-failed",
        "retry": { "maxAttempts": 8, "baseMs": 5, "factor": 5, "maxDelayMs": 300_000 },
    }));
    assert!(!shown.to_string().contains(SECRET));
    shown["name"] = "b".into();
    assert_eq!(rig.change(&id, shown.clone()), shown);
    assert_eq!(rig.change(&id, json!({ "secret": "***" })), shown);
    assert_eq!(rig.get("/api/endpoints").expect(200), json!({ "endpoints": [shown] }));

    rig.send(&github(&id, SECRET, "1", "")).expect(200);
    rig.change(&id, json!({ "secret": "new" }));
    rig.send(&github(&id, SECRET, "2", "")).error(401);
    rig.send(&github(&id, "new", "2", "")).expect(200);
}

#[test]
fn a_bad_field_is_named_and_nothing_is_saved() {
    let rig = Rig::with(0, &[]);
    for (field, mut fields) in [
        ("name", json!({ "name": " " })),
        ("name", json!({ "name": 1 })),
        ("provider", json!({ "provider": "githib", "secret": "s" })),
        ("provider", json!({ "secret": "s" })),
        ("secret", json!({ "provider": "github" })),
        ("secret", json!({ "provider": "github", "secret": "" })),
        ("secret", json!({ "provider": "github", "secret": "***" })),
        ("secret", json!({ "provider": "standard-webhooks", "secret": "whsec_!" })),
        ("forwardUrl", json!({ "forwardUrl": "localhost:4000" })),
        ("forwardUrl", json!({ "forwardUrl": "http://me:***@h" })),
        ("forwardURL", json!({ "forwardURL": NOWHERE })),
        ("retry.maxAttempts", json!({ "retry": { "maxAttempts": 0 } })),
        ("retry.baseMs", json!({ "retry": { "baseMs": -1 } })),
        ("maxBodyBytes", json!({ "maxBodyBytes": 67_108_865 })),
        ("dedupe", json!({ "dedupe": "never" })),
        ("id", json!({ "id": "short" })),
    ] {
        fields.as_object_mut().unwrap().entry("name").or_insert("a".into());
        let error = rig.post("/api/endpoints", fields).error(400);
        assert_eq!(error["field"], field);
        error["message"].mentions(field);
    }
    for body in ["{", "[]", "{\"name\":\"a\"} x"] {
        assert_eq!(
            rig.send(&Message::request("POST", "/api/endpoints").body(body)).error(400)["code"],
            "invalid_json"
        );
    }
    rig.send(&Message::request("POST", "/api/endpoints").body(" ".repeat(2 << 20))).error(413);
    assert_eq!(rig.rows("endpoint"), 0);
    rig.send(&Message::request("POST", "/api/endpoints").body("\u{feff}{\"name\":\"saved on Windows\"}\r\n"))
        .expect(201);
}

#[test]
fn likely_mistakes_are_warnings() {
    let rig = Rig::with(0, &[]);
    let created =
        rig.post("/api/endpoints", json!({ "name": "a", "provider": "github", "secret": "s\n" })).expect(201);
    created["warnings"][0].mentions("white space");
    rig.change(created["id"].text(), json!({ "maxBodyBytes": 1000 }))["warnings"][1].mentions("25 MB");
    let mended = rig.change(created["id"].text(), json!({ "secret": "s", "maxBodyBytes": null }));
    assert_eq!(mended["warnings"], json!([]));
    let misplaced = json!({ "name": "b", "url": NOWHERE, "destinations": [{ "name": "a", "url": NOWHERE }] });
    let created = rig.post("/api/endpoints", misplaced).expect(201);
    created["warnings"][0].mentions("forwardUrl");
    created["warnings"][1].mentions("/destinations");
}

#[test]
fn a_deleted_endpoint_is_gone_at_once_and_its_id_can_start_afresh() {
    let mut rig = Rig::with(0, &[]);
    let fields = json!({ "name": "a", "id": "0123456789abcdef", "forwardUrl": NOWHERE });
    let endpoint = rig.endpoint(fields.clone());
    rig.post("/api/endpoints", fields.clone()).error(409);
    rig.flood(&endpoint, 2000);
    let id = rig.deliver(&endpoint, "x");

    rig.delete(&format!("/api/endpoints/{endpoint}")).expect(204);
    rig.send(&inbound(&endpoint)).error(404);
    rig.get(&format!("/api/deliveries/{id}")).error(404);
    rig.restart_receiver(Signal::KILL);
    assert_eq!(rig.endpoint(fields), endpoint);
    assert_eq!(rig.list(&endpoint, ""), json!([]));
    until("the rows to go", || rig.rows("payload") + rig.rows("forward") == 0);
}

#[test]
fn every_documented_route_is_served_and_every_error_is_json() {
    let rig = Rig::with(0, &[]);
    let document = rig.get("/api/openapi.json").expect(200);
    assert_eq!(document["openapi"], "3.1.0");
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{id}", "x");
        for method in methods.as_object().unwrap().keys() {
            let reply = rig.send(&Message::request(&method.to_uppercase(), &format!("{path}?unknown=1")));
            assert!(
                reply.status() != 405
                    && !reply
                        .text()
                        .starts_with(r#"{"error":{"code":"not_found","message":"There is no such route"#)
            );
        }
        let refusal = rig.send(&Message::request("PUT", &path));
        refusal.error(405);
        assert!(refusal.header("allow").is_some());
    }
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
    rig.get("/api/nothing").error(404);
    rig.get("/healthz").expect(200)["providers"].mentions("stripe");
}
