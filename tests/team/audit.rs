//! Who changed what.

use super::*;

fn newest(rig: &Rig) -> Value {
    rig.get("/api/audit?limit=1").expect(200)["entries"][0].clone()
}

fn change(name: &str, from: Value, to: Value) -> Value {
    json!({ "name": name, "from": from, "to": to })
}

#[test]
fn each_change_has_an_entry_and_no_secret_is_in_any() {
    let (rig, app) = (with_admin(1), App::always(400));
    let endpoint = rig.endpoint(verified("github", &app));
    let (path, operator) =
        (format!("/api/endpoints/{endpoint}"), Member::new(&rig, "on call", "operator", Value::Null));
    let refused = rig.send(&github(&endpoint, "hidden 1", "1", "hidden person")).id();
    rig.change(&endpoint, json!({ "name": "shop", "secret": "hidden 1" }));
    let changes =
        [change("name", json!("test"), json!("shop")), change("secret", json!("***"), json!("***"))];
    newest(&rig).has(json!({ "actor": "admin", "target": endpoint, "changes": changes }));

    operator.call("POST", &format!("{path}/recover"), json!({ "search": "hidden" })).expect(200);
    rig.drained(&endpoint);
    operator.call("POST", &format!("{path}/replay"), json!({ "dryRun": true })).expect(200);
    operator.call("POST", &format!("{path}/replay"), json!({})).expect(200);
    newest(&rig).has(json!({ "actor": "on call", "changes": [change("queued", Value::Null, json!(1))] }));
    rig.replay(&refused, json!({ "forwardUrl": app.url("/").replace("//", "//user:hidden@") })).expect(201);
    let destination = rig.destination(&endpoint, &app, json!({ "headers": { "x-key": "hidden 2" } }));
    assert_eq!(destination, format!("/api/destinations/{}", newest(&rig)["target"].text()));
    rig.patch(&destination, json!({ "name": "renamed", "headers": { "x-key": "hidden 3" } })).expect(200);
    assert_eq!(newest(&rig)["changes"].each("name"), json!(["name", "headers.x-key"]));
    // None of these three changes anything.
    rig.patch(&destination, json!({ "name": "renamed" })).expect(200);
    rig.patch(&destination, json!({ "maxConcurrency": 0 })).error(400);
    operator.call("DELETE", &destination, json!({})).error(403);
    rig.delete(&destination).expect(204);
    rig.delete(&format!("/api/deliveries/{refused}")).expect(204);
    rig.drained(&endpoint);
    rig.delete(&format!("{path}/deliveries")).expect(204);
    rig.post("/api/erase", json!({ "q": "hidden person" })).expect(200);
    rig.post(
        "/api/apply",
        json!({ "endpoints": [{ "name": "shop", "provider": "github", "secret": "hidden 4" }] }),
    )
    .expect(200);
    rig.delete(&path).expect(204);
    rig.delete(&format!("/api/tokens/{}", operator.id)).expect(204);

    let entries = rig.get("/api/audit").expect(200)["entries"].clone();
    let actions: Vec<&str> = entries.list().iter().rev().map(|entry| entry["action"].text()).collect();
    let expected = "endpoint.create destination.create token.create endpoint.update deliveries.recover \
                    deliveries.replay delivery.replay destination.create destination.update \
                    destination.delete delivery.delete deliveries.delete deliveries.erase endpoint.update \
                    destination.delete endpoint.delete token.revoke";
    assert_eq!(actions.join(" "), expected);
    assert!(!entries.to_string().contains("hidden") && !entries.to_string().contains(SECRET), "{entries}");
    assert_eq!(rig.client_json(&format!("audit {endpoint}"))["entries"].list().len(), actions.len() - 3);
    let first = rig.get("/api/audit?limit=10").expect(200);
    let rest = rig.get(&format!("/api/audit?before={}", first["nextBefore"].text())).expect(200);
    assert_eq!(json!([first["entries"].list(), rest["entries"].list()].concat()), entries);
}

#[test]
fn a_long_job_has_one_entry_with_its_whole_count() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.flood(&endpoint, 450);
    rig.delete(&format!("/api/endpoints/{endpoint}/deliveries")).expect(204);
    newest(&rig)
        .has(json!({ "actor": "anonymous", "changes": [change("deleted", Value::Null, json!(450))] }));
    assert_eq!(rig.rows("audit"), 2);
}

#[test]
fn a_change_whose_entry_cannot_be_written_is_not_made() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.scratch.execute("CREATE UNIQUE INDEX only_one ON audit (endpoint)");
    if rig.scratch.schema.is_none() {
        rig.scratch
            .execute("CREATE TRIGGER no_more BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'no'); END");
    }
    rig.patch(&format!("/api/endpoints/{endpoint}"), json!({ "name": "other" })).error(503);
    assert_eq!(rig.read_endpoint(&endpoint)["name"], "test");
}

#[test]
fn old_entries_go_and_no_route_removes_one() {
    let rig = Rig::with(0, &[]);
    (0..2).for_each(|_| drop(rig.endpoint(json!({}))));
    for method in ["POST", "PATCH", "DELETE"] {
        rig.send(&Message::request(method, "/api/audit")).error(405);
    }
    let day = 86_400_000i64 << 10;
    let age = |days: i64, which: &str| {
        format!("UPDATE audit SET id = id - {} WHERE id = (SELECT {which}(id) FROM audit)", days * day)
    };
    rig.scratch.execute(&format!("{}; {}", age(401, "min"), age(399, "max")));
    until("the older one to go", || rig.rows("audit") == 1);
}
