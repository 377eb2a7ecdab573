//! Credentials that arrive with a request or a response, and who may see them.

use super::*;

#[test]
fn hookshelfs_own_cookie_and_tokens_are_neither_stored_nor_forwarded() {
    let (rig, app) = (with_admin(1), App::always(200));
    let signed_in = rig.post("/api/session", json!({ "token": ADMIN }));
    let set_cookie = signed_in.header("set-cookie").unwrap();
    assert!(set_cookie.contains("Path=/api"), "{set_cookie}");
    let cookie = set_cookie.split(';').next().unwrap();
    let (endpoint, viewer) = (rig.relay(&app), Member::new(&rig, "v", "viewer", Value::Null));
    let request = inbound(&endpoint)
        .with("Cookie", format!("a=b; {cookie}"))
        .bearer(ADMIN)
        .with("X-Key", &viewer.token);
    rig.finished(&rig.send(&request).id());
    let seen = &app.seen()[0];
    assert_eq!(["cookie", "authorization", "x-key"].map(|name| seen.all(name).concat()), ["a=b", "", ""]);
    for secret in [cookie, ADMIN, &viewer.token] {
        assert!(!file_holds(&rig.scratch, secret));
    }
}

#[test]
fn a_role_below_admin_neither_sees_nor_finds_a_credential() {
    let rig = with_admin(1);
    let app = App::new(|request| {
        let echo = format!(
            "bad key {} at {}",
            ["x-app-key", "x-script-key"].map(|name| request.all(name).concat()).join(" "),
            request.target()
        );
        answer_with(400, "set-cookie: s=leak-set-cookie\r\nx-api-key: leak-response-key\r\n", &echo)
    });
    let endpoint = rig.endpoint(json!({ "provider": "slack", "secret": SECRET }));
    let fields = json!({
        "name": "app", "url": app.url("/leak-in-the-path?key=leak-in-query"), "headers": { "X-App-Key": "leak-header" },
        "transform": "function handler(w) { w.headers['x-script-key'] = 'leak-script'; return w }",
    });
    let destination =
        rig.post(&format!("/api/endpoints/{endpoint}/destinations"), fields).expect(201)["id"].clone();
    let request = slack(&endpoint, "token=leak-body&text=hello")
        .bearer("leak-bearer")
        .with("Cookie", "a=leak-cookie")
        .with("X-Api-Key", "leak-key");
    let id = rig.send(&request).id();
    rig.finished(&id).mentions("leak-bearer");

    let operator = Member::new(&rig, "o", "operator", Value::Null);
    let mut views = ["", "/details", "/body", "/curl"].map(|part| format!("deliveries/{id}{part}")).to_vec();
    views.extend(["endpoints", "deliveries", "failures", "alerts"].map(String::from));
    views.extend([format!("endpoints/{endpoint}/export"), format!("destinations/{}", destination.text())]);
    for view in views {
        let shown = operator.get(&format!("/api/{view}"));
        assert!(shown.status() == 200 && !shown.text().contains("leak-"), "{view}: {}", shown.text());
    }
    // What is no setting any more is still hidden.
    rig.delete(&format!("/api/destinations/{}", destination.text())).expect(204);
    let copy = rig.replay(&id, json!({ "forwardUrl": app.url("/leak-one-off") })).expect(201)["id"].clone();
    rig.finished(copy.text()).mentions("leak-one-off");
    for view in [format!("endpoints/{endpoint}/export"), "failures".into()] {
        let shown = operator.get(&format!("/api/{view}")).text();
        assert!(shown.contains("bad key") && !shown.contains("leak-"), "{view}: {shown}");
    }
    let found = |query: &str| {
        operator.get(&format!("/api/deliveries?{query}")).expect(200)["deliveries"].list().len()
    };
    assert_eq!(found("search=hello"), 2);
    for query in
        ["search=leak-body", "search=/token=leak-body", "q=leak-bo", "search=header:x-api-key=leak-key"]
    {
        assert_eq!(found(query), 0, "{query}");
    }
}

#[test]
fn an_id_that_is_all_the_guard_stays_out_of_metrics_and_from_a_monitor() {
    let rig = with_admin(1);
    let endpoint = rig.relay(&App::always(400));
    rig.finished(&rig.deliver(&endpoint, "x"));
    let alias = rig.read_endpoint(&endpoint)["alias"].text().to_owned();
    let monitor = Member::new(&rig, "m", "monitor", Value::Null);
    for view in ["/metrics", "/api/endpoints", "/api/alerts", "/api/stats", "/api/traffic"] {
        assert!(!monitor.get(view).text().contains(&endpoint), "{view}");
    }
    assert!(rig.get("/metrics").text().contains(&alias));
    assert_eq!(rig.read_endpoint(&alias)["id"], endpoint);
    rig.send(&inbound(&alias)).error(404);
}

#[test]
fn a_receiver_with_no_token_opens_no_door() {
    let refusal = Scratch::new(&[("HOST", "0.0.0.0")]).run(&["receiver"]).failure();
    assert!(refusal.contains("HOOKSHELF_ADMIN_TOKEN") && refusal.contains("HOOKSHELF_NO_AUTH"), "{refusal}");
    Rig::with(0, &[("HOST", "0.0.0.0"), ("NO_AUTH", "true")]).get("/api/endpoints").expect(200);

    let mut rig = with_admin(0);
    Member::new(&rig, "v", "viewer", Value::Null);
    rig.scratch.set("ADMIN_TOKEN", "");
    rig.scratch.set("NO_AUTH", "true");
    assert!(rig.scratch.run(&["receiver"]).failure().contains("named tokens"));
}
