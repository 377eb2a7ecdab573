//! Input to a route that changes something is obeyed or refused.

use crate::harness::*;

#[test]
fn no_route_that_changes_something_ignores_a_query_parameter() {
    let (rig, app) = (Rig::with(0, &[]), App::always(200));
    let endpoint = rig.relay(&app);
    let delivery = rig.deliver(&endpoint, "cus_1");
    let before = rig.read_endpoint(&endpoint);
    let mut refused = 0;
    for (path, operations) in rig.get("/api/openapi.json").expect(200)["paths"].as_object().unwrap() {
        let id = match path.split('/').nth(2) {
            Some("deliveries") => &delivery,
            Some("destinations") => before["destinations"][0]["id"].text(),
            _ => &endpoint,
        };
        for method in operations.as_object().unwrap().keys().filter(|method| *method != "get") {
            let target = format!("{}?pretend=true", path.replace("{id}", id));
            let error = rig.send(&Message::request(&method.to_uppercase(), &target).body("{}")).error(400);
            assert_eq!(error["field"], "pretend", "{method} {target}");
            refused += 1;
        }
    }
    assert!(refused >= 19, "{refused}");
    assert_eq!(rig.read_endpoint(&endpoint), before);
}

#[test]
fn a_route_that_takes_no_body_refuses_one() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({}));
    rig.deliver(&endpoint, "cus_1");
    let clear = Message::request("DELETE", &format!("/api/endpoints/{endpoint}/deliveries"));
    rig.send(&clear.clone().body(r#"{"q":"cus_3"}"#)).error(400);
    assert_eq!(rig.counts(&endpoint)["captured"], 1);
    rig.send(&clear.body("{}\n")).expect(204);
    assert_eq!(rig.counts(&endpoint)["captured"], 0);
}
