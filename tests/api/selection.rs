//! One selection means the same deliveries, whatever is done with them.

use crate::harness::*;

fn send_orders(rig: &Rig, endpoint: &str, secret: &str) -> Vec<String> {
    let send = |number: usize| {
        let kind = if number < 2 { "order.paid" } else { "refund.made" };
        let body =
            json!({ "id": format!("evt_{number}"), "type": kind, "order": 1040 + number, "total": 10420 });
        rig.send(&stripe(endpoint, secret, 0, &body.to_string()).with("X-Shop", (number % 2).to_string()))
            .id()
    };
    (0..6).map(send).collect()
}

fn selections(ids: &[String]) -> Vec<(Value, usize)> {
    vec![
        (json!({ "search": "/order=1042" }), 1),
        (json!({ "search": "1042" }), 6),
        (json!({ "search": "REFUND header:x-shop=1" }), 2),
        (json!({ "search": ids[3] }), 1),
        (json!({ "eventType": "order.*" }), 2),
        (json!({ "q": "1045" }), 1),
        (json!({ "ids": ids[1..4], "eventType": "refund*" }), 2),
        (json!({ "until": "2020-01-01T00:00:00Z" }), 0),
        (json!({ "failure": "0123456789abcdef" }), 0),
    ]
}

fn as_query(selection: &Value) -> String {
    let text = |value: &Value| match value {
        Value::Array(items) => items.iter().map(Value::text).collect::<Vec<_>>().join(","),
        other => other.text().into(),
    };
    let pairs = selection.as_object().unwrap().iter().map(|(name, value)| (name, text(value)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn dry_run(selection: &Value) -> Value {
    let mut fields = selection.clone();
    fields["dryRun"] = true.into();
    fields
}

#[test]
fn lists_exports_replays_and_deletions_agree() {
    let (rig, app) = (Rig::new(), App::always(400));
    let endpoint = rig.endpoint(verified("stripe", &app));
    let (ids, path) = (send_orders(&rig, &endpoint, SECRET), format!("/api/endpoints/{endpoint}"));
    rig.drained(&endpoint);
    for (selection, count) in selections(&ids) {
        let query = as_query(&selection);
        let counted = [
            json!(rig.list(&endpoint, &query).list().len()),
            json!(rig.get(&format!("/api/deliveries?{query}")).expect(200)["deliveries"].list().len()),
            json!(rig.get(&format!("{path}/export?{query}")).text().matches("\"bodyBase64\"").count()),
            rig.get(&format!("{path}/export?{query}&dryRun=true")).expect(200)["matched"].clone(),
            rig.post(&format!("{path}/replay"), dry_run(&selection)).expect(200)["matched"].clone(),
            rig.delete(&format!("{path}/deliveries?{query}&dryRun=true")).expect(200)["matched"].clone(),
        ];
        assert_eq!(json!(counted), json!(vec![count; 6]), "{selection}");
    }
    rig.list(&endpoint, "search=REFUND")[0].has(json!({ "matchText": "refund", "statusCode": 400 }));
    rig.delete(&format!("{path}/deliveries?eventType=refund.*")).expect(204);
    assert_eq!(rig.list(&endpoint, "").each("id"), json!([ids[1], ids[0]]));
}

#[test]
fn recovery_agrees_with_the_refused_list() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("stripe", &app));
    let (ids, path) = (send_orders(&rig, &endpoint, "right"), format!("/api/endpoints/{endpoint}/recover"));
    rig.delivery(&ids[0]).has(json!({ "eventType": null, "claimedEventType": "order.paid" }));
    rig.change(&endpoint, json!({ "secret": "right" }));
    for (selection, count) in selections(&ids) {
        assert_eq!(
            rig.list(&endpoint, &format!("refused=true&{}", as_query(&selection))).list().len(),
            count,
            "{selection}"
        );
        assert_eq!(rig.post(&path, dry_run(&selection)).expect(200)["released"], count, "{selection}");
    }
    rig.post(&path, json!({ "ids": [ids[4]] })).expect(200);
    rig.drained(&endpoint).has(json!({ "delivered": 1, "refused": 5 }));
}

#[test]
fn a_bad_selection_is_refused_and_never_widens() {
    let rig = Rig::with(0, &[]);
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let id = rig.send(&github(&endpoint, SECRET, "1", "x")).id();
    let path = format!("/api/endpoints/{endpoint}");
    for selection in [
        json!({ "search": "" }),
        json!({ "search": "a \"b" }),
        json!({ "failure": "" }),
        json!({ "failure": "7" }),
        json!({ "ids": [] }),
        json!({ "ids": ["?"] }),
        json!({ "ids": vec![&id; 501] }),
    ] {
        let (name, query) = (selection.as_object().unwrap().keys().next().unwrap(), as_query(&selection));
        rig.get(&format!("{path}/deliveries?{query}")).error(400).mentions(name);
        rig.delete(&format!("{path}/deliveries?{query}")).error(400).mentions(name);
        for action in ["replay", "recover"] {
            rig.post(&format!("{path}/{action}"), selection.clone()).error(400).mentions(name);
        }
    }
    for query in ["q=", "eventType=", "status=", "since=", "serach=x"] {
        rig.delete(&format!("{path}/deliveries?{query}")).error(400);
    }
    assert_eq!(rig.list(&endpoint, "").each("id"), json!([id]));
}
