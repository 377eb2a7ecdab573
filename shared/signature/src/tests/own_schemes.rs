use super::diagnosis::gzip;
use super::*;

fn own<'a>(provider: &str, secret: &'a str, settings: &'a SchemeSettings) -> Verifier<'a> {
    let provider = Provider::find(provider).unwrap();
    assert_eq!(provider.check_settings(Some(settings)), Ok(()));
    Verifier { scheme_settings: Some(settings), ..Verifier::new(provider, secret) }
}

#[test]
fn a_user_can_describe_a_built_in_scheme() {
    for (provider, fields) in [
        (
            "stripe",
            json!({ "header": "Stripe-Signature", "separator": ",", "prefix": "v1=", "timestampPrefix": "t=",
            "signed": "{timestamp}.{body}", "eventIdPointer": "/id", "eventTypePointer": "/type" }),
        ),
        (
            "twitch",
            json!({ "header": "Twitch-Eventsub-Message-Signature", "prefix": "sha256=", "timestampUnit": "rfc3339",
            "timestampHeader": "Twitch-Eventsub-Message-Timestamp",
            "signed": "{header:Twitch-Eventsub-Message-Id}{timestamp}{body}",
            "eventIdHeader": "Twitch-Eventsub-Message-Id", "eventTypeHeader": "Twitch-Eventsub-Subscription-Type" }),
        ),
        (
            "hubspot",
            json!({ "header": "X-HubSpot-Signature-v3", "encoding": "base64", "timestampUnit": "milliseconds",
            "timestampHeader": "X-HubSpot-Request-Timestamp", "signed": "{method}{url}{body}{timestamp}" }),
        ),
    ] {
        let (vector, settings) = (first_of(provider), settings(fields));
        let (headers, body, verifier) =
            (vector.headers(), vector.body(), own("hmac", &vector.secret, &settings));
        let verify = |now| {
            verifier.verify(&Request::new("POST", &vector.url, &headers, &body), Time::from_seconds(now))
        };
        assert_eq!(
            verify(vector.now),
            Ok(Event { id: vector.event_id.clone(), kind: vector.event_type.clone() })
        );
        assert_eq!(
            [verify(vector.now + 400), verify(vector.now - 400)],
            [(); 2].map(|()| Err(Verification::TimestampOutOfTolerance))
        );
    }
}

#[test]
fn a_scheme_that_cannot_work_is_refused_by_its_field() {
    for (more, field) in [
        (json!({ "signed": "{timestamp}.{body}" }), "signed"),
        (json!({ "signed": "{url}" }), "signed"),
        (json!({ "signed": "{Body}" }), "signed"),
        (json!({ "signed": "{header:X-Own}{body}" }), "signed"),
        (json!({ "timestampHeader": "X-Time" }), "signed"),
        (json!({ "signed": "{timestamp}{body}", "timestampPrefix": "t=" }), "timestampPrefix"),
        (json!({ "timestampUnit": "seconds" }), "timestampUnit"),
        (json!({ "separator": "" }), "separator"),
        (json!({ "separator": ",", "prefix": "v1," }), "prefix"),
        (json!({ "eventIdPointer": "id" }), "eventIdPointer"),
        (json!({ "eventTypeHeader": "x-own" }), "eventTypeHeader"),
    ] {
        let given = SchemeSettings { header: Some("X-Own".into()), ..settings(more) };
        assert_eq!(
            Provider::find("hmac").unwrap().check_settings(Some(&given)).unwrap_err().field,
            format!("scheme.{field}")
        );
    }
}

#[test]
fn decompression_covers_the_content_up_to_its_limit() {
    let settings =
        settings(json!({ "header": "X-Own", "decompress": true, "key": "hex", "eventIdPointer": "/id" }));
    let verifier = own("hmac", "00ff", &settings);
    let verify = |content: &[u8]| {
        let signature = hash::Alphabet::Hex.encode(&hash::Hash::Sha256.hmac(&[0, 255], &[content]));
        verifier.verify(
            &Request::new("POST", URL, &Headers::from_iter([("X-Own", signature)]), &gzip(content)),
            NOW,
        )
    };
    assert_eq!(verify(br#"{"id":7}"#).unwrap().id.unwrap(), "7");
    assert_eq!(verify(&vec![b' '; verify::LARGEST_UNPACKED + 1]), Err(Verification::SignatureMismatch));
}
