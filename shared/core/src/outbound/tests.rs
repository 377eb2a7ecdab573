use hookshelf_base::{Time, Verification};
use proptest::prelude::*;

use super::*;
use crate::model::EndpointSettings;

fn relayed(headers: &[(&str, &str)]) -> Vec<[String; 2]> {
    let payload = Payload {
        method: "POST".into(),
        target: Target("/in/ID".into()),
        remote_address: None,
        headers: headers.iter().copied().collect(),
        body: Bytes::new(),
    };
    Outbound::new(payload, DestinationUrl::parse("http://app").unwrap(), DeliveryId(1), 2).headers.shown()
}

#[test]
fn drops_what_belongs_to_the_connection() {
    let headers = relayed(&[
        ("Host", "hooks.example"),
        ("Connection", "close, X-Private"),
        ("X-Private", "1"),
        ("Expect", "100-continue"),
        ("X-Hookshelf-Attempt", "9"),
        ("X-Hookshelf-Hops", "4"),
        ("Authorization", "Bearer t"),
    ]);
    assert_eq!(
        headers,
        [
            ["authorization", "Bearer t"],
            ["x-hookshelf-delivery", "00000000001"],
            ["x-hookshelf-attempt", "2"]
        ]
    );
}

#[test]
fn counts_hops_only_after_another_hookshelf() {
    assert_eq!(relayed(&[("X-Hookshelf-Delivery", "a")])[2], ["x-hookshelf-hops", "1"]);
    assert_eq!(
        relayed(&[("X-Hookshelf-Delivery", "a"), ("X-Hookshelf-Hops", "4")])[2],
        ["x-hookshelf-hops", "5"]
    );
}

#[test]
fn a_signed_time_goes_stale_when_the_signature_is_in_the_query() {
    let scheme = r#"{"queryParameter": "sig", "timestampHeader": "x-time", "signed": "{timestamp}.{body}"}"#;
    let endpoint = EndpointSettings {
        provider: Some(serde_json::from_str(r#""hmac""#).unwrap()),
        scheme: Some(serde_json::from_str(scheme).unwrap()),
        ..Default::default()
    };
    let payload = Payload {
        method: "POST".into(),
        target: Target(format!("/in/ID?sig={}", "ab".repeat(32))),
        remote_address: None,
        headers: Headers::from_iter([("x-time", "1700000000")]),
        body: Bytes::new(),
    };
    let trust = Trust { verification: Verification::Valid, provider: Some("hmac".into()), signing: None };
    let is_stale_after = |seconds: i64| {
        let sent = Time::from_seconds(1_700_000_000);
        trust.age(&payload, &endpoint, sent, Time(sent.0 + seconds * 1000)) == super::trust::Age::Stale
    };
    assert_eq!([1, 3600].map(is_stale_after), [false, true]);
}

proptest! {
    #[test]
    fn other_headers_keep_their_order_and_repeats(
        headers in proptest::collection::vec(("x-[a-c]|te|host|upgrade|x-hookshelf-x", "[ -~]{0,8}"), 0..12),
    ) {
        let headers: Vec<(&str, &str)> = headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        let kept = headers.iter().filter(|(name, _)| name.len() == 3).map(|(name, value)| [*name, *value]);
        let sent = relayed(&headers);
        prop_assert_eq!(&sent[..sent.len() - 2], kept.collect::<Vec<_>>());
    }
}
