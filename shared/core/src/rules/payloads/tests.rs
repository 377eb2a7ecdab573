//! Clues are measured on made-up payloads that are shaped like a payment provider's.

use hookshelf_base::Time;
use rand::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::{Clue, DeliveryId};

const DAY: i64 = 86_400_000;

fn id(random: &mut StdRng, prefix: &str) -> String {
    format!(
        "{prefix}_{}",
        String::from_iter(random.sample_iter(rand::distr::Alphanumeric).take(14).map(char::from))
    )
}

/// Some fields follow the event type, some the day, some the customer, and some nothing.
fn payload(random: &mut StdRng, kind: usize, at: i64, customer: usize) -> Value {
    let lines = (0..random.random_range(1..4)).map(|_| {
        json!({ "id": id(random, "il"), "sku": format!("sku-{}", random.random_range(0..6)), "quantity": random.random_range(1..4) })
    });
    let lines = Value::from_iter(lines);
    let mut data = json!({
        "id": id(random, "in"),
        "amount": random.random_range(1..90_000),
        "currency": (["usd", "eur", "gbp"].choose(random)),
        "tax_id": id(random, "txi"),
        "note": (random.random_bool(0.3).then_some("thanks")),
        "billing_date": format!("2026-03-{:02}", at / DAY + 1),
        "campaign": (["spring", "easter", "may", "summer"][(at / DAY) as usize % 4]),
        "run": at / (DAY / 24),
        "customer": {
            "id": format!("cus_{customer:014}"),
            "name": (["Acme", "Globex", "Initech", "Hooli"][customer % 4]),
            "address": { "line1": "1 Main Street", "country": (["US", "DE", "FR"][customer % 3]), "zip": "10115" },
        },
        "lines": lines,
        "metadata": { (id(random, "key")): true },
    });
    data[format!("only_in_{kind}")] = json!({ "state": format!("state_{}", char::from(b'a' + kind as u8)) });
    for optional in 0..12 {
        if random.random_bool(0.08 * f64::from(optional) + 0.05) {
            data[format!("option_{optional}")] = random.random_bool(0.5).into();
        }
    }
    json!({ "id": id(random, "evt"), "type": format!("type.{kind}"), "created": at / 1000, "livemode": true, "data": data })
}

fn remove(payload: &mut Value, object: &str, name: &str) {
    payload.pointer_mut(object).unwrap().as_object_mut().unwrap().remove(name);
}

/// The clue that each should give, and how it is planted.
type Cause = (&'static str, fn(&mut Value));

const CAUSES: [Cause; 14] = [
    ("missing /data/tax_id", |it| remove(it, "/data", "tax_id")),
    ("missing /data/customer", |it| remove(it, "/data", "customer")),
    ("missing /data/lines/*/sku", |it| remove(it, "/data/lines/0", "sku")),
    ("null /data/customer/address", |it| it["data"]["customer"]["address"] = Value::Null),
    ("null /data/lines/*/quantity", |it| it["data"]["lines"][0]["quantity"] = Value::Null),
    ("type /data/amount \"string\"", |it| it["data"]["amount"] = it["data"]["amount"].to_string().into()),
    ("type /data/amount \"decimal\"", |it| {
        it["data"]["amount"] = (it["data"]["amount"].as_f64().unwrap() + 0.5).into()
    }),
    ("type /data/customer \"string\"", |it| it["data"]["customer"] = it["data"]["customer"]["id"].clone()),
    ("value /data/currency \"jpy\"", |it| it["data"]["currency"] = "jpy".into()),
    ("value /data/amount 0", |it| it["data"]["amount"] = 0.into()),
    ("value /data/lines []", |it| it["data"]["lines"] = json!([])),
    ("value /livemode false", |it| it["livemode"] = false.into()),
    ("present /data/discount", |it| {
        it["data"]["discount"] = json!({ "percent": 5, "coupon": { "name": "x" } })
    }),
    ("present /data/lines/*/a~1b", |it| it["data"]["lines"][0]["a/b"] = 1.into()),
];

fn words(clue: &Clue) -> String {
    let value = clue.value.as_ref().map(|value| format!(" {value}")).unwrap_or_default();
    format!("{} {}{value}", json!(clue.kind).as_str().unwrap(), clue.selector)
}

fn add(finder: &mut ClueFinder, at: i64, kind: usize, has_failed: bool, payload: &Value) {
    let id = DeliveryId::first_at(Time(at));
    finder.add(
        Sample { id, arrival: id, event_type: Some(kind.to_string()), has_failed },
        &payload.to_string(),
    );
}

/// The failures come among the accepted, or in a run after them. With no cause, that run may be on a day of its own, of
/// one customer, or of some event types only.
fn trial(seed: u64, cause: Option<fn(&mut Value)>) -> Vec<String> {
    let random = &mut StdRng::seed_from_u64(seed);
    let (failures, acceptances) =
        (*[8, 15, 40, 100].choose(random).unwrap(), *[30, 80, 200].choose(random).unwrap());
    let (kinds, is_run, mut finder) =
        (random.random_range(1..5), random.random_bool(0.5), ClueFinder::default());
    let run_start = if cause.is_none() && random.random_bool(0.5) { 3 * DAY } else { 2 * DAY + DAY * 9 / 10 };
    let one_customer = (cause.is_none() && is_run && random.random_bool(0.3)).then_some(11);
    let failing_kinds = random.random_range(1..=kinds);
    for number in 0..failures + acceptances {
        let has_failed = number < failures;
        let span =
            if has_failed && is_run { run_start..run_start + DAY / 30 } else { 0..2 * DAY + DAY * 9 / 10 };
        let (at, kind) = (
            random.random_range(span),
            random.random_range(0..if has_failed { failing_kinds } else { kinds }),
        );
        let customer = one_customer.filter(|_| has_failed).unwrap_or(random.random_range(0..3));
        let mut payload = payload(random, kind, at, customer);
        cause.filter(|_| has_failed && random.random_bool(0.99)).inspect(|plant| plant(&mut payload));
        add(&mut finder, at, kind, has_failed, &payload);
    }
    finder.clues(Some(500)).iter().map(words).collect()
}

#[test]
fn the_first_clue_is_the_planted_cause_and_none_is_made_up() {
    let trials = (proptest::test_runner::Config::default().cases as usize / 2).min(1000);
    let planted = (0..trials).map(|seed| (CAUSES[seed % CAUSES.len()], seed as u64));
    let found = Vec::from_iter(planted.map(|((wanted, plant), seed)| (wanted, trial(seed, Some(plant)))));
    let wrong = Vec::from_iter(
        found.iter().filter(|(wanted, clues)| clues.first().is_none_or(|first| first != wanted)),
    );
    let several = found.iter().filter(|(_, clues)| clues.len() > 1).count();
    let made_up = Vec::from_iter(
        (trials..trials * 2).map(|seed| trial(seed as u64, None)).filter(|clues| !clues.is_empty()),
    );
    println!(
        "of {trials} each: {} right, {several} with a second clue, {} made up",
        trials - wrong.len(),
        made_up.len()
    );
    assert!(wrong.len() * 20 <= trials, "{}: {wrong:?}", wrong.len());
    assert!(made_up.len().max(several) * 50 < trials, "{made_up:?} {several}");
}

/// Twenty accepted, and then twenty failed.
fn clues_of(accepted: Value, failed: Value, status_code: Option<u16>) -> Vec<String> {
    let mut finder = ClueFinder::default();
    (0..40).for_each(|at| add(&mut finder, at, 0, at >= 20, if at >= 20 { &failed } else { &accepted }));
    finder.clues(status_code).iter().map(words).collect()
}

#[test]
fn ids_times_credentials_and_outages_give_no_clue() {
    for (name, before, after) in [
        ("accountId", "a", "b"),
        ("day", "Monday", "Tuesday"),
        ("when", "2026-01-01", "2026-01-02"),
        ("api_key", "one", "two"),
        ("note", "plain", "with ***"),
        ("owner", "a@example.com", "b@example.com"),
        ("batch", "b-17", "b-18"),
    ] {
        assert_eq!(clues_of(json!({ name: before }), json!({ name: after }), Some(500)), [""; 0], "{name}");
    }
    let (before, after) = (json!({ "a": 1 }), json!({}));
    assert_eq!(clues_of(before.clone(), after.clone(), Some(500)), ["missing /a"]);
    assert_eq!([None, Some(503)].map(|status| clues_of(before.clone(), after.clone(), status).len()), [0, 0]);
}

#[test]
fn deep_and_wide_payloads_are_cut_off() {
    let wide = Value::from_iter((0..30_000).map(|number| (format!("f{number}"), 1)));
    let mut finder = SchemaFinder::default();
    finder.add(&format!("{}1{}", "[".repeat(10_000), "]".repeat(10_000)));
    finder.add(&wide.to_string());
    let schema = finder.schema(None).unwrap();
    assert_eq!(schema.to_string().matches("items").count(), 16);
    assert_eq!(schema["properties"].as_object().unwrap().len(), shapes::MOST_PATHS - 17);
}

#[test]
fn a_schema_requires_what_every_object_has_and_shows_no_data() {
    let mut finder = SchemaFinder::default();
    finder.add(r#" {"a": 1, "a": 2, "b": [{"x": 1, "y": null}, {"x": 1.5}], "by": {"sam@example.com": 1, "42": 1}} "#);
    finder.add(r#"{"b": [], "c": "text"}"#);
    let items = json!({
        "type": "object",
        "properties": { "x": { "type": "number" }, "y": { "type": "null" } },
        "required": ["x"],
    });
    let properties = json!({
        "a": { "type": "integer" },
        "b": { "type": "array", "items": items },
        "by": { "type": "object" },
        "c": { "type": "string" },
    });
    let schema = finder.schema(Some("t")).unwrap();
    assert_eq!((&schema["properties"], &schema["required"]), (&properties, &json!(["b"])));
}

proptest::proptest! {
    #[test]
    fn a_clue_between_any_two_bodies_holds_for_all_of_one_and_none_of_the_other(
        accepted in crate::fuzz::payload(),
        failed in crate::fuzz::payload(),
    ) {
        let (mut clues, mut schema) = (ClueFinder::default(), SchemaFinder::default());
        for (payload, has_failed) in [(&accepted, false), (&failed, true)] {
            for document in document(&payload.read_body()).iter().cycle().take(8) {
                let id = DeliveryId(has_failed.into());
                clues.add(Sample { id, arrival: id, event_type: None, has_failed }, document);
                schema.add(document);
            }
        }
        for clue in clues.clues(Some(500)) {
            assert!(clue.selector.is_empty() || hookshelf_base::json::is_pointer(&clue.selector));
            assert_eq!([clue.failed, clue.failed_of, clue.accepted, clue.accepted_of], [8, 8, 0, 8]);
        }
        assert!(schema.schema(None).is_none_or(|it| !it["type"].is_null()));
    }
}
