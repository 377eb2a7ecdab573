//! Every route, with every role.

use super::*;

const ROLES: [&str; 5] = ["monitor", "viewer", "listener", "operator", "admin"];

/// Each route with the initials of the roles that may use it. `*` needs no token.
const TABLE: &str = "
    GET /healthz *
    GET /readyz *
    POST /api/session *
    GET /api/session/oidc *
    GET /api/session/oidc/callback *
    GET /api/session mvloa
    DELETE /api/session mvloa
    GET /metrics mvloa
    GET /api/openapi.json mvloa
    GET /api/providers mvloa
    GET /api/status mvloa
    GET /api/traffic mvloa
    GET /api/stats mvloa
    GET /api/alerts mvloa
    POST /api/alerts/test a
    GET /api/failures vloa
    GET /api/failures/{key}/clues vloa
    GET /api/endpoints/{id}/event-types vloa
    GET /api/endpoints/{id}/schema vloa
    GET /api/events vloa
    POST /api/apply a
    POST /api/verify a
    GET /api/endpoints mvloa
    POST /api/endpoints a
    GET /api/endpoints/{id} mvloa
    PATCH /api/endpoints/{id} a
    DELETE /api/endpoints/{id} a
    POST /api/endpoints/{id}/destinations la
    GET /api/endpoints/{id}/deliveries vloa
    DELETE /api/endpoints/{id}/deliveries a
    GET /api/endpoints/{id}/export vloa
    POST /api/endpoints/{id}/replay oa
    POST /api/endpoints/{id}/recover oa
    POST /api/endpoints/{id}/cancel oa
    POST /api/endpoints/{id}/preview a
    POST /api/endpoints/{id}/dismiss oa
    POST /api/endpoints/{id}/send a
    POST /api/endpoints/{id}/connect a
    POST /api/endpoints/{id}/catch-up oa
    POST /api/endpoints/{id}/reveal-secret a
    GET /api/destinations/{id} vloa
    PATCH /api/destinations/{id} loa
    DELETE /api/destinations/{id} la
    POST /api/destinations/{id}/retry oa
    POST /api/destinations/{id}/claim la
    POST /api/destinations/{id}/settle la
    GET /api/deliveries vloa
    GET /api/deliveries/{id} vloa
    DELETE /api/deliveries/{id} a
    GET /api/deliveries/{id}/body vloa
    GET /api/deliveries/{id}/details vloa
    GET /api/deliveries/{id}/curl vloa
    GET /api/deliveries/{id}/diagnosis vloa
    POST /api/deliveries/{id}/diagnosis a
    POST /api/deliveries/{id}/replay oa
    POST /api/deliveries/{id}/preview a
    GET /api/tokens a
    POST /api/tokens a
    DELETE /api/tokens/{id} a
    GET /api/audit a
    POST /api/erase a
";

fn allowed(method: &str, path: &str) -> &'static str {
    let route = format!("{method} {path} ");
    TABLE
        .lines()
        .find_map(|line| line.trim().strip_prefix(&route))
        .unwrap_or_else(|| panic!("{route}is not in the table"))
}

#[test]
fn each_route_is_open_to_the_roles_of_the_table_and_no_others() {
    let rig = with_admin(0);
    let elsewhere = json!([rig.endpoint(json!({}))]);
    let members = ROLES.map(|role| Member::new(&rig, &format!("a {role}"), role, Value::Null));
    let outsiders: Vec<_> =
        ROLES[..4].iter().map(|role| Member::new(&rig, role, role, elsewhere.clone())).collect();
    let mut walked = 0;
    for (path, operations) in rig.get("/api/openapi.json").expect(200)["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let allowed = allowed(&method, path);
            // Each call gets things of its own, since it may delete them.
            let call = |member: Option<&Member<'_>>, exists: bool| {
                let endpoint = || rig.endpoint(json!({}));
                let id = match (path.split('/').nth(2).filter(|_| path.contains("{id}")), exists) {
                    (Some("endpoints"), true) => endpoint(),
                    (Some("deliveries"), true) => rig.deliver(&endpoint(), "x"),
                    (Some("destinations"), true) => {
                        members[2].listen(&endpoint(), "pc").replace("/api/destinations/", "")
                    }
                    _ => "absent".into(),
                };
                let body =
                    if path.ends_with("/destinations") { r#"{"name":"pc","kind":"pull"}"# } else { "" };
                let request =
                    Message::request(&method, &path.replace("{id}", &id).replace("{key}", "absent"))
                        .body(body);
                let mut connection = Connection::open(rig.port);
                connection.start(&member.map_or(request.clone(), |member| request.bearer(&member.token)));
                // The event stream has no end.
                let read = if path == "/api/events" { Message::read_head } else { Message::read };
                read(&mut connection.stream).unwrap()
            };
            walked += 1;
            assert_eq!(
                call(None, true).status() == 200,
                allowed == "*" && !path.starts_with("/api/session"),
                "{method} {path}"
            );
            if allowed == "*" {
                continue;
            }
            assert_eq!(call(None, true).status(), 401, "{method} {path}");
            for (place, role) in ROLES.iter().enumerate() {
                let (is_allowed, response) =
                    (allowed.contains(&role[..1]), call(Some(&members[place]), true));
                assert_eq!(![401, 403].contains(&response.status()), is_allowed, "{role}: {method} {path}");
                if !is_allowed && path != "/api/events" {
                    let least = ROLES.iter().find(|role| allowed.starts_with(&role[..1])).unwrap();
                    response.error(403).mentions(&format!("needs the role {least}"));
                }
                if let Some(outsider) = outsiders.get(place).filter(|_| path.contains("{id}")) {
                    let (hidden, absent) = (call(Some(outsider), true), call(Some(outsider), false));
                    assert_eq!(
                        hidden.status(),
                        if is_allowed { 404 } else { 403 },
                        "{role}: {method} {path}"
                    );
                    assert_eq!(hidden.text(), absent.text());
                }
            }
        }
    }
    assert_eq!(walked, TABLE.trim().lines().count());
}

#[test]
fn a_permitted_field_lets_no_other_in() {
    let (rig, app) = (with_admin(0), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let (destination, operator) =
        (rig.destination(&endpoint, &app, json!({})), Member::new(&rig, "o", "operator", Value::Null));
    let before = rig.get(&destination).expect(200);
    for other in [json!({ "url": NOWHERE }), json!({ "filter": null }), json!({ "headers": { "a": "b" } })] {
        let (name, mut fields) = (other.as_object().unwrap().keys().next().unwrap(), other.clone());
        fields["paused"] = true.into();
        operator.call("PATCH", &destination, fields).error(403).has(json!({ "field": name }));
    }
    assert_eq!(rig.get(&destination).expect(200), before);
    operator
        .call("PATCH", &destination, json!({ "paused": true }))
        .expect(200)
        .has(json!({ "state": "paused" }));

    let replay = format!("/api/deliveries/{}/replay", rig.deliver(&endpoint, "x"));
    operator.call("POST", &replay, json!({ "forwardUrl": NOWHERE })).error(403);
    operator.call("POST", &replay, json!({ "destinationId": before["id"], "bodyBase64": "" })).error(403);
    operator.call("POST", &replay, json!({ "destinationId": before["id"], "forwardUrl": null })).expect(201);

    let (listener, path) =
        (Member::new(&rig, "l", "listener", Value::Null), format!("/api/endpoints/{endpoint}/destinations"));
    for fields in [
        json!({ "name": "a", "url": NOWHERE }),
        json!({ "name": "a" }),
        json!({ "name": "a", "kind": "pull", "transform": "" }),
    ] {
        listener.call("POST", &path, fields).error(403);
    }
    listener.call("PATCH", &listener.listen(&endpoint, "pc"), json!({ "url": NOWHERE })).error(403);
}
