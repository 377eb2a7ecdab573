//! What stored payloads say: clues, event types, schemas and fixtures.

use crate::harness::*;

const TYPES: [&str; 3] = ["invoice.paid", "invoice.sent", "../Invoice void"];

fn picky_app() -> App {
    App::new(
        |request| {
            if request.text().contains("tax_id") { answer(200) } else { answer_with(422, "", "KeyError") }
        },
    )
}

/// Every third lacks `tax_id`, and half of those are of the first type.
fn send_invoices(rig: &Rig, app: &App) -> String {
    let endpoint = rig.endpoint(verified("stripe", app));
    rig.change(&endpoint, json!({ "name": "pay" }));
    for number in 0..72 {
        let mut data = json!({ "object": { "id": format!("in_{number}"), "customer": "cus_1", "order": 1000 + number } });
        if number % 3 > 0 {
            data["tax_id"] = "DE1".into();
        }
        let kind = TYPES[[0, 1, 0, 2][number / 3 % 4]];
        rig.send(&stripe(
            &endpoint,
            SECRET,
            0,
            &json!({ "id": format!("evt_{number}"), "type": kind, "data": data }).to_string(),
        ))
        .expect(200);
    }
    rig.drained(&endpoint);
    endpoint
}

#[test]
fn one_bug_is_one_group_with_one_clue() {
    let (rig, app) = (Rig::new(), picky_app());
    let endpoint = send_invoices(&rig, &app);
    let failures = rig.get("/api/failures").expect(200)["failures"].clone();
    assert_eq!(failures.each("eventTypes"), json!([[TYPES[0], TYPES[2], TYPES[1]]]));
    failures[0].has(json!({ "count": 24, "eventType": TYPES[0] }));
    let clues =
        rig.get(&format!("/api/failures/{}/clues", failures[0]["key"].text())).expect(200)["clues"].clone();
    assert_eq!(clues.each("selector"), json!(["/data/tax_id"]));
    clues[0].has(json!({ "kind": "missing", "failed": 24, "failedOf": 24, "accepted": 0, "acceptedOf": 48 }));
    let status = |name: &str| rig.delivery(clues[0][name].text())["status"].clone();
    assert_eq!([status("failedId"), status("acceptedId")], ["failed", "delivered"]);
    let sentence = "/data/tax_id is missing in all 24 that failed, and in none of 48 that were accepted.";
    assert!(rig.client("failures").success().contains(sentence));
    assert_eq!(rig.read_endpoint(&endpoint)["health"], "failing");
    rig.get("/api/failures/0000000000000000/clues").error(404);
}

#[test]
fn an_outage_and_a_secret_give_no_clue() {
    let rig = Rig::new();
    let app = App::new(|request| answer(if request.text().contains(SECRET) { 400 } else { 200 }));
    let endpoint = rig.endpoint(verified("github", &app));
    let send = |number: usize, word: &str| {
        rig.send(&github(&endpoint, SECRET, &number.to_string(), json!({ "word": word }).to_string()))
    };
    (0..40).for_each(|number| drop(send(number, if number % 2 == 0 { SECRET } else { "plain" })));
    rig.drained(&endpoint);
    app.answer_from_now_on(422);
    (40..70).for_each(|number| drop(send(number, "plain")));
    rig.drained(&endpoint);
    let keys = rig.get("/api/failures").expect(200)["failures"].each("key");
    let clues =
        keys.list().iter().map(|key| rig.get(&format!("/api/failures/{}/clues", key.text())).expect(200));
    assert_eq!(Value::from_iter(clues).each("clues"), json!([[], []]));
}

#[test]
fn types_a_schema_and_fixtures_come_from_what_verified() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = send_invoices(&rig, &app);
    rig.send(&stripe(&endpoint, "wrong", 0, r#"{"id":"evt_x","type":"forged"}"#)).expect(401);
    let types = || rig.client_json("event-types pay")["eventTypes"].clone();
    assert_eq!(
        (types().each("eventType"), types().each("count")),
        (json!([TYPES[0], TYPES[2], TYPES[1]]), json!([36, 18, 18]))
    );
    let newest = types()[0]["sampleId"].clone();
    rig.replay(newest.text(), json!({ "bodyBase64": "e30=" })).expect(201);
    assert_eq!(types()[0]["sampleId"], newest);

    let schema = rig.client_json("schema pay --event-type invoice.paid");
    schema["properties"]["data"].has(json!({ "type": "object", "required": ["object"] }));
    assert_eq!(schema["properties"]["data"]["properties"]["tax_id"], json!({ "type": "string" }));
    rig.get(&format!("/api/endpoints/{endpoint}/schema?eventType=forged")).error(404);

    rig.client("export pay --fixtures out").success();
    let mut files =
        Vec::from_iter(std::fs::read_dir(rig.scratch.path("out")).unwrap().map(|it| it.unwrap().file_name()));
    files.sort();
    assert_eq!(files, ["_.._Invoice_void.json", "invoice.paid.json", "invoice.sent.json"]);
    let fixture = std::fs::read_to_string(rig.scratch.path("out/invoice.paid.json")).unwrap();
    assert_eq!(fixture, rig.delivery(newest.text())["bodyText"].text());
    rig.client("export pay --fixtures out --since 1h").failure();
    assert_eq!(rig.read_endpoint(&endpoint)["health"], "refusing");
}

#[test]
fn a_search_names_whose_event_it_is_and_offers_the_exact_value() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = send_invoices(&rig, &app);
    assert_eq!(rig.read_endpoint(&endpoint)["health"], "ok");
    assert_eq!(rig.read_endpoint(&rig.endpoint(json!({})))["health"], "idle");
    let exact = rig.list(&endpoint, "search=/**=in_4");
    assert_eq!(exact.each("match"), json!(["/data/object/id=in_4"]));
    let mut search = rig.client("search --search in_4");
    search.exit();
    assert!(
        search.log().contains(&format!("{} has exactly this value", exact[0]["id"].text())),
        "{}",
        search.log()
    );
    assert!(search.output().contains("pay  invoice.sent  cus_1"), "{}", search.output());
}
