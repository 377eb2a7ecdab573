//! Accounts and subjects: order for each, fair turns, delays and debouncing.

use crate::harness::*;

fn endpoint(rig: &Rig) -> String {
    rig.endpoint(json!({ "account": "/shop", "subject": "/customer", "eventTime": "/at" }))
}

fn send(rig: &Rig, endpoint: &str, event: Value) -> String {
    rig.deliver(endpoint, event.to_string())
}

fn seen(app: &App, field: &str) -> Value {
    app.seen().iter().map(|request| request.text().parse::<Value>().unwrap()[field].clone()).collect()
}

#[test]
fn a_failing_customer_holds_up_only_their_own_until_it_is_cancelled() {
    let rig = Rig::with(2, &[]);
    let app = App::new(|request| answer(if request.text().contains("poison") { 500 } else { 200 }));
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": SECRET }));
    rig.destination(&endpoint, &app, json!({ "ordered": "subject" }));
    let event = |id: &str, customer: &str| {
        let body = json!({ "id": id, "type": "invoice.paid", "data": { "object": { "id": id, "customer": customer } } });
        rig.send(&stripe(&endpoint, SECRET, 0, &body.to_string())).id()
    };
    let [poison, second, third, other] =
        [("poison", "a"), ("2", "a"), ("3", "a"), ("4", "b")].map(|(id, customer)| event(id, customer));
    rig.finished(&other).has(json!({ "status": "delivered", "subject": "b", "account": null }));
    let blocked =
        eventually("a blocked subject", || rig.get("/api/failures").expect(200)["blocked"].get(0).cloned());
    blocked.has(json!({ "subject": "a", "deliveryId": poison, "waiting": 2, "statusCode": 500 }));
    assert!(rig.client("failures").success().contains(&format!("--ids {poison}")));
    assert_eq!(rig.list(&endpoint, "subject=a").each("id"), json!([third, second, poison]));
    assert_eq!(rig.delivery(&second)["attempts"], 0);

    rig.client(&format!("cancel {endpoint} --ids {poison}")).success();
    rig.drained(&endpoint).has(json!({ "delivered": 3, "captured": 1 }));
    assert_eq!(Vec::from_iter(seen(&app, "id").list().iter().filter(|id| *id != "poison")), ["4", "2", "3"]);
    assert_eq!(rig.get("/api/failures").expect(200)["blocked"], json!([]));
}

#[test]
fn the_earliest_event_goes_first_also_when_order_is_switched_on_over_a_backlog() {
    let (rig, app) = (Rig::with(2, &[]), App::always(200));
    let endpoint = endpoint(&rig);
    let destination = rig.destination(&endpoint, &app, json!({ "paused": true }));
    // More than one step's worth lies between them.
    send(&rig, &endpoint, json!({ "customer": 1, "at": "2026-01-01T00:00:03Z", "n": 3 }));
    rig.flood(&endpoint, 600);
    send(&rig, &endpoint, json!({ "customer": 1, "at": 1_767_225_601, "n": 1 }));
    send(&rig, &endpoint, json!({ "customer": 1, "at": 1_767_225_602_000_u64, "n": 2 }));
    rig.patch(&destination, json!({ "paused": false, "ordered": "subject" })).expect(200);
    assert_eq!(rig.drained(&endpoint)["delivered"], 603);
    let numbers = app
        .seen()
        .into_iter()
        .filter_map(|it| it.text().parse::<Value>().ok().filter(|it| it["customer"] == 1)?["n"].as_u64());
    assert_eq!(numbers.collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_quiet_account_takes_its_turn_beside_a_flood() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = endpoint(&rig);
    let destination =
        rig.destination(&endpoint, &app, json!({ "paused": true, "fair": true, "maxConcurrency": 1 }));
    for shop in ["busy"; 20].into_iter().chain(["quiet"; 2]) {
        send(&rig, &endpoint, json!({ "shop": shop }));
    }
    rig.patch(&destination, json!({ "paused": false })).expect(200);
    rig.drained(&endpoint);
    assert_eq!(seen(&app, "shop").list()[..5], ["busy", "quiet", "busy", "quiet", "busy"]);
    assert_eq!(rig.client(&format!("search {endpoint} --account quiet")).success().lines().count(), 2);
}

#[test]
fn only_the_newest_of_a_subject_is_sent() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = endpoint(&rig);
    let destination = rig.destination(
        &endpoint,
        &app,
        json!({ "paused": true, "debounce": { "waitMs": 50 }, "maxConcurrency": 1 }),
    );
    let ids = [
        ("a", json!(1), 1),
        ("a", json!(1), 3),
        ("a", json!(1), 2),
        ("b", json!(1), 4),
        ("a", json!(null), 5),
        ("a", json!(null), 6),
    ]
    .map(|(shop, customer, at)| {
        send(&rig, &endpoint, json!({ "shop": shop, "customer": customer, "at": at }))
    });
    rig.patch(&destination, json!({ "paused": false })).expect(200);
    rig.drained(&endpoint).has(json!({ "delivered": 4, "captured": 2, "unresolved": 0 }));
    let superseded = rig.delivery(&ids[2]);
    superseded.has(json!({ "status": "captured", "reason": "superseded" }));
    superseded["forwards"][0].has(json!({ "status": "skipped", "reason": "superseded" }));
    let mut sent = Vec::from_iter(seen(&app, "at").list().iter().filter_map(Value::as_u64));
    sent.sort();
    assert_eq!(sent, [3, 4, 5, 6]);
    assert_eq!(rig.finished(rig.replay(&ids[0], json!({})).expect(201)["id"].text())["status"], "delivered");
}

#[test]
fn two_invoices_of_one_customer_are_both_sent() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "provider": "stripe", "secret": SECRET }));
    let destination = rig.destination(
        &endpoint,
        &app,
        json!({ "paused": true, "ordered": "subject", "debounce": { "waitMs": 1 } }),
    );
    for (id, invoice) in [("1", "in_1"), ("2", "in_2"), ("3", "in_2")] {
        let body = json!({ "id": id, "type": "invoice.updated", "data": { "object": { "id": invoice, "customer": "a" } } });
        rig.send(&stripe(&endpoint, SECRET, 0, &body.to_string())).expect(200);
    }
    rig.patch(&destination, json!({ "paused": false })).expect(200);
    rig.drained(&endpoint);
    assert_eq!(seen(&app, "id"), json!(["1", "3"]));
}

#[test]
fn debouncing_drops_no_batch_and_goes_by_event_time_in_any_order() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({ "subject": ["/customer", "/*/customer"], "eventTime": "/at" }));
    let destination = rig.destination(
        &endpoint,
        &app,
        json!({ "paused": true, "ordered": true, "debounce": { "waitMs": 1 } }),
    );
    for other in ["b", "c"] {
        send(&rig, &endpoint, json!([{ "customer": "a" }, { "customer": other }]));
    }
    let [_, older] = [10, 5].map(|at| send(&rig, &endpoint, json!({ "customer": "z", "at": at })));
    rig.change(&endpoint, json!({ "split": "" }));
    rig.patch(&destination, json!({ "paused": false })).expect(200);
    assert_eq!(
        (rig.drained(&endpoint)["delivered"].clone(), rig.delivery(&older)["reason"].clone()),
        (json!(3), json!("superseded"))
    );
}

#[test]
fn a_delay_holds_until_it_is_over_or_switched_off() {
    let (rig, app, other) = (Rig::new(), App::always(200), App::always(200));
    let endpoint = endpoint(&rig);
    let slow = rig.destination(&endpoint, &app, json!({ "name": "slow", "delayMs": 3_600_000 }));
    rig.destination(&endpoint, &other, json!({ "name": "brief", "delayMs": 300 }));
    let id = send(&rig, &endpoint, json!({}));
    other.received(1);
    let delivery = rig.delivery(&id);
    let time = |value: &Value| value.text().parse::<hookshelf_base::Time>().unwrap().0;
    assert!(time(&delivery["attemptHistory"][0]["startedAt"]) - time(&delivery["receivedAt"]) >= 300);
    assert_eq!(time(&delivery["forwards"][0]["nextAttemptAt"]) - time(&delivery["receivedAt"]), 3_600_000);
    assert_eq!(app.count(), 0);
    rig.patch(&slow, json!({ "delayMs": null })).expect(200);
    assert_eq!((rig.finished(&id)["status"].clone(), rig.rows("place")), (json!("delivered"), 0));
}

#[test]
fn bad_options_are_refused_and_useless_ones_warned_of() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    let path = format!("/api/endpoints/{endpoint}");
    for (field, value) in [
        ("subject", json!("customer.id")),
        ("account", json!(["header:a b"])),
        ("eventTime", json!(5)),
        ("split", json!(true)),
        ("split", json!("events")),
    ] {
        assert_eq!(rig.patch(&path, json!({ field: value })).error(400)["field"], field);
    }
    let destination = rig.destination(&endpoint, &app, json!({ "ordered": "subject" }));
    for (fields, field) in [
        (json!({ "ordered": "customer" }), "ordered"),
        (json!({ "ordered": true, "fair": true }), "fair"),
        (json!({ "autoReplay": true }), "autoReplay"),
        (json!({ "delayMs": 3_600_001 }), "delayMs"),
        (json!({ "debounce": { "waitMs": 5, "maxWaitMs": 4 } }), "debounce.maxWaitMs"),
    ] {
        assert_eq!(rig.patch(&destination, fields).error(400)["field"], field);
    }
    rig.read_endpoint(&endpoint)["warnings"][0].mentions("keeps no order");
    assert_eq!(rig.finished(&send(&rig, &endpoint, json!({ "customer": "a" })))["status"], "delivered");
    rig.change(&endpoint, json!({ "subject": "/customer_id" }))["warnings"][0]
        .mentions("subject finds nothing");
    let preview = rig.post(&format!("{path}/preview"), json!({ "subject": "/customer" })).expect(200);
    assert_eq!(preview["deliveries"].each("subject"), json!(["a"]));
    assert_eq!(
        rig.client_json(&format!("endpoints set {endpoint} --subject /customer"))["warnings"],
        json!([])
    );
}

#[test]
fn an_event_id_and_type_need_no_provider() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint =
        rig.endpoint(json!({ "scheme": { "eventIdPointer": "/id", "eventTypePointer": "/type" } }));
    rig.destination(&endpoint, &app, json!({ "filter": { "not": { "eventTypes": ["noise.*"] } } }));
    let ids = [(1, "a"), (1, "a"), (2, "noise.x")]
        .map(|(id, kind)| send(&rig, &endpoint, json!({ "id": id, "type": kind })));
    assert_eq!(ids.map(|id| rig.finished(&id)["status"].clone()), ["delivered", "duplicate", "captured"]);

    let own = rig.endpoint(
        json!({ "provider": "github", "secret": SECRET, "scheme": { "eventTypePointer": "/action" } }),
    );
    let id = rig.send(&github(&own, SECRET, "7", r#"{"action":"opened"}"#)).id();
    rig.delivery(&id).has(json!({ "eventId": "7", "eventType": "opened" }));
    let leak = json!({ "name": "a", "provider": "gitlab", "secret": SECRET, "scheme": { "eventIdHeader": "x-gitlab-token" } });
    assert_eq!(rig.post("/api/endpoints", leak).error(400)["field"], "scheme.eventIdHeader");
}
