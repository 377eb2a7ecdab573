use hookshelf_base::Headers;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::fuzz;
use crate::model::{Endpoint, EndpointKey, Target};

fn split(
    settings: Value,
    content_type: &str,
    body: &str,
    batch_id: Option<&str>,
) -> Result<Vec<Item>, Whole> {
    let (headers, target) = (Headers::from_iter([("content-type", content_type)]), Target("/in/ID".into()));
    split_payload(
        settings,
        &Payload {
            method: "POST".into(),
            target,
            remote_address: None,
            headers,
            body: body.to_owned().into(),
        },
        batch_id,
    )
}

fn split_payload(settings: Value, payload: &Payload, batch_id: Option<&str>) -> Result<Vec<Item>, Whole> {
    let settings: EndpointSettings = serde_json::from_value(settings).unwrap();
    settings.check_split().unwrap();
    let id = "0".repeat(16).parse().unwrap();
    let endpoint =
        Endpoint { key: EndpointKey(1), id, revision: 1, created_at: Time(0), settings, set_aside: None };
    let route = Route { endpoint, destinations: Vec::new() };
    route.split(payload, &Event { id: batch_id.map(String::from), kind: None }, Time(5), &route.filters())
}

fn bodies(split_by: Value, body: &str) -> Result<Vec<String>, Whole> {
    let items = split(json!({ "split": split_by }), "application/json", body, None)?;
    Ok(items.iter().map(|item| String::from_utf8(item.payload.body.to_vec()).unwrap()).collect())
}

fn events(settings: Value, body: &str, batch_id: Option<&str>) -> Value {
    let items = split(settings, "application/json", body, batch_id).unwrap();
    items.iter().map(|item| json!([item.event.id, item.event.kind])).collect()
}

#[test]
fn an_item_keeps_its_bytes_and_the_envelope() {
    let body =
        "{ \"a\": {\"list\" : [ {\"n\": 1.50, \"s\":\"\\u00e9]\"} ,\n 12345678901234567890 ] }, \"z\":[1]}\n";
    let [first, second] = ["{\"n\": 1.50, \"s\":\"\\u00e9]\"}", "12345678901234567890"];
    let expected = [first, second].map(|item| format!("{{ \"a\": {{\"list\" : [{item}] }}, \"z\":[1]}}\n"));
    assert_eq!(bodies(json!("/a/list"), body).unwrap(), expected);
    assert_eq!(bodies(json!(""), "\u{feff} [1,[2]]").unwrap(), [" [1]", " [[2]]"]);
    assert_eq!(bodies(json!("lines"), "{\"a\":1}\r\n\r\n2").unwrap(), ["{\"a\":1}\r\n", "2"]);
}

#[test]
fn a_form_keeps_its_other_fields() {
    let settings = json!({ "provider": "mandrill", "split": true });
    let body = "a=b+c&mandrill_events=%5B%7B%22event%22%3A%22send%22%7D%2C2%5D";
    let items = split(settings, "application/x-www-form-urlencoded", body, None).unwrap();
    assert_eq!(
        (items[0].event.kind.as_deref(), &items[1].payload.body[..]),
        (Some("send"), &b"a=b+c&mandrill_events=%5B2%5D"[..])
    );
}

#[test]
fn a_large_form_is_split_and_one_in_another_charset_is_not() {
    let settings = json!({ "provider": "mandrill", "split": true });
    let body = format!("mandrill_events=[{}]", vec![format!("%22{}%22", "%2F".repeat(500)); 1000].join(","));
    assert_eq!(
        split(settings.clone(), "application/x-www-form-urlencoded", &body, None).unwrap().len(),
        1000
    );
    let other = split(settings, "application/x-www-form-urlencoded; charset=shift_jis", &body, None);
    assert_eq!(other.unwrap_err(), Whole::OtherCharset);
}

#[test]
fn what_cannot_be_split_says_why() {
    let many = |count: usize| vec!["0"; count].join(",");
    for (by, body, why) in [
        ("/a", "{\"a\":{}}".into(), Whole::NoArray),
        ("/a", "{\"a\":[1],".into(), Whole::NoArray),
        ("", "[1,".into(), Unreadable::BrokenJson.into()),
        ("", "[ ]".into(), Whole::Empty),
        ("lines", "{\n}".into(), Whole::BrokenLine),
        ("", format!("[{}]", many(10_001)), Whole::TooMany),
        ("/a", format!("{{\"b\":\"{}\",\"a\":[{}]}}", "x".repeat(14_000), many(10_000)), Whole::TooLarge),
    ] {
        assert_eq!(bodies(json!(by), &body), Err(why));
    }
    assert_eq!(bodies(json!(""), &format!("[{}]", many(10_000))).unwrap().len(), 10_000);
}

#[test]
fn an_item_has_an_id_only_where_one_can_be_trusted() {
    let of = |provider: &str| json!({ "provider": provider, "split": true });
    let sendgrid = r#"[{"sg_event_id":"a","event":"open"},{"event":"click"}]"#;
    assert_eq!(events(of("sendgrid"), sendgrid, None), json!([["a", "open"], [null, "click"]]));
    assert_eq!(
        events(of("hubspot"), r#"[{"eventId":1,"subscriptionType":"a.b"}]"#, None),
        json!([[null, "a.b"]])
    );
    let xero = r#"{"events":[{"eventCategory":"INVOICE","eventType":"CREATE"}]}"#;
    assert_eq!(events(of("xero"), xero, None), json!([[null, "INVOICE.CREATE"]]));

    let body = r#"{"batch":"b","list":[{"id":1},{"id":2},{}]}"#;
    let ids = |pointer: &str, batch_id: Option<&str>| {
        let all =
            events(json!({ "split": "/list", "scheme": { "eventIdPointer": pointer } }), body, batch_id);
        Value::from_iter(all.as_array().unwrap().iter().map(|event| event[0].clone()))
    };
    assert_eq!(ids("/id", None), json!(["1", "2", null]));
    assert_eq!(ids("/list/0/id", Some("1")), json!(["1", "2", null]));
    assert_eq!(ids("/batch", Some("b")), json!(["b#0", "b#1", "b#2"]));
}

proptest! {
    #[test]
    fn each_item_of_any_body_is_a_batch_of_one(payload in fuzz::payload(), by in "|/a|/payload|/a/b|/0|lines") {
        let settings = json!({ "split": by, "scheme": { "eventIdPointer": "/a" } });
        for item in split_payload(settings.clone(), &payload, Some("batch")).unwrap_or_default() {
            let alone = Payload { target: payload.target.clone(), ..item.payload.clone() };
            let again = split_payload(settings.clone(), &alone, None).unwrap();
            prop_assert_eq!(Vec::from_iter(again.into_iter().map(|it| it.payload.body)), [item.payload.body]);
        }
    }

    #[test]
    fn a_selector_finds_a_short_text_or_nothing(payload in fuzz::payload(), pointer in fuzz::POINTER, splits in any::<bool>()) {
        let split = if splits { json!("") } else { json!(false) };
        let settings = json!({ "account": pointer, "subject": [pointer, "header:x"], "eventTime": pointer, "split": split });
        let settings: EndpointSettings = serde_json::from_value(settings).unwrap();
        prop_assert_eq!(settings.check_selectors().is_ok(), !pointer.is_empty());
        let labels = settings.selectors().reader().read(&payload, &mut 0);
        prop_assert!(labels.account == labels.subject && labels.account.is_none_or(|it| (1..=200).contains(&it.len())));
    }
}
