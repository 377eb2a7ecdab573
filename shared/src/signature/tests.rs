use data_encoding::BASE64;
use proptest::prelude::*;
use serde::Deserialize;

use super::*;
use crate::base::{Headers, Time, Verification};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Vector {
    pub name: String,
    pub provider: &'static Provider,
    pub secret: String,
    pub now: i64,
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body_base64: String,
    pub expect: Verification,
    pub event_id: Option<String>,
    pub event_type: Option<String>,
}

impl Vector {
    pub fn headers(&self) -> Headers {
        self.headers.iter().cloned().collect()
    }

    pub fn body(&self) -> Vec<u8> {
        BASE64.decode(self.body_base64.as_bytes()).unwrap()
    }

    pub fn verifier(&self) -> Verifier<'_> {
        Verifier::new(self.provider, &self.secret)
    }

    pub fn verify(&self, headers: &Headers, body: &[u8], now: i64) -> Result<Event, Verification> {
        self.verifier().verify(&Request::new(&self.method, &self.url, headers, body), Time::from_seconds(now))
    }
}

pub(super) fn vectors() -> &'static [Vector] {
    static ALL: std::sync::LazyLock<Vec<Vector>> = std::sync::LazyLock::new(|| {
        let read = |provider: &Provider| {
            let path = format!("{}/vectors/{}.json", env!("CARGO_MANIFEST_DIR"), provider.id);
            serde_json::from_slice::<Vec<Vector>>(&std::fs::read(path).unwrap()).unwrap()
        };
        Provider::all().filter(|provider| !provider.is_custom()).flat_map(read).collect()
    });
    &ALL
}

fn valid() -> Vec<&'static Vector> {
    vectors().iter().filter(|vector| vector.expect == Verification::Valid).collect()
}

fn first_of(provider: &str) -> &'static Vector {
    vectors().iter().find(|vector| vector.provider.id == provider).unwrap()
}

#[test]
fn every_vector_gets_its_verdict_id_and_type() {
    for vector in vectors() {
        let expected = match vector.expect {
            Verification::Valid => Ok(Event { id: vector.event_id.clone(), kind: vector.event_type.clone() }),
            rejection => Err(rejection),
        };
        assert_eq!(vector.provider.check_secret(&vector.secret), Ok(()), "{}", vector.name);
        let result = vector.verify(&vector.headers(), &vector.body(), vector.now);
        assert_eq!(result, expected, "{}: {}", vector.provider.id, vector.name);
    }
}

#[test]
fn signing_gives_the_providers_own_signature() {
    // Vectors with a time in RFC 3339 write it with other precision.
    for provider in
        Provider::all().filter(|it| it.can_resign() && !["hmac", "twitch", "zendesk"].contains(&it.id))
    {
        let vector = first_of(provider.id);
        let (headers, body) = (vector.headers(), vector.body());
        let name = provider.scheme.signature.header_names().pop().unwrap();
        let mut unsigned = headers.clone();
        unsigned.retain(|kept| !kept.eq_ignore_ascii_case(name));
        let request = Request::new(&vector.method, &vector.url, &unsigned, &body);
        let signed = vector.verifier().sign(&request, Time::from_seconds(vector.now)).unwrap();
        assert_eq!(signed.text(name), headers.text(name), "{}", provider.id);
    }
}

#[test]
fn the_tolerance_replaces_the_providers_window() {
    let vector = first_of("paddle");
    let (headers, body) = (vector.headers(), vector.body());
    let request = Request::new(&vector.method, &vector.url, &headers, &body);
    let verifier = Verifier { tolerance_seconds: Some(60), ..vector.verifier() };
    assert!(verifier.verify(&request, Time((vector.now + 60) * 1000 + 999)).is_ok());
    let late = verifier.verify(&request, Time::from_seconds(vector.now + 61));
    assert_eq!(late, Err(Verification::TimestampOutOfTolerance));
}

#[test]
fn a_public_key_is_never_an_hmac_key() {
    let public = vectors().iter().find(|vector| vector.secret.starts_with("whpk_")).unwrap();
    let (headers, body) = (public.headers(), public.body());
    let request = Request::new(&public.method, &public.url, &headers, &body);
    let as_shared = public.secret.replace("whpk_", "whsec_");
    let forged =
        Verifier::new(public.provider, &as_shared).sign(&request, Time::from_seconds(public.now)).unwrap();
    assert_eq!(public.verify(&forged, &body, public.now), Err(Verification::MalformedSignature));
    assert_eq!(public.verifier().sign(&request, Time(0)), None);
}

#[test]
fn an_id_is_the_top_level_field_with_every_digit() {
    let vector = first_of("telegram");
    let body = br#"{"message":{"update_id":1},"update_id":12345678901234567890123}"#;
    let event = vector.verify(&vector.headers(), body, 0).unwrap();
    assert_eq!(
        (event.id.unwrap().as_str(), event.kind.unwrap().as_str()),
        ("12345678901234567890123", "message")
    );
}

#[test]
fn unusable_keys_are_refused() {
    for (provider, secret) in [
        ("github", ""),
        ("github", " \n"),
        ("standard-webhooks", "whsec_"),
        ("standard-webhooks", "whsec_not base64!"),
        ("standard-webhooks", "whpk_AAAA"),
        ("telegram", "123456:bot-token"),
    ] {
        assert!(Provider::find(provider).unwrap().check_secret(secret).is_err(), "{provider} {secret:?}");
    }
}

/// Each scheme with a shared secret.
fn signers() -> Vec<Verifier<'static>> {
    static CUSTOM: std::sync::LazyLock<CustomScheme> =
        std::sync::LazyLock::new(|| serde_json::from_str(r#"{"header":"X-Own"}"#).unwrap());
    let signer = |provider: &'static Provider| Verifier {
        custom: provider.is_custom().then_some(&*CUSTOM),
        ..Verifier::new(provider, "c2VjcmV0LWZvci10ZXN0cw")
    };
    Provider::all().filter(|provider| provider.can_sample()).map(signer).collect()
}

const URL: &str = "https://h.example/in/ID";
const NOW: Time = Time(1_790_000_000_000);

#[test]
fn every_sample_is_a_verified_event_of_the_type_asked_for() {
    for signer in signers() {
        let Sample { headers, body, .. } = signer.sample(URL, Some("my.type"), None, 7, NOW).unwrap();
        let request = Request::new("POST", URL, &headers, body.as_bytes());
        let (event, id) = (signer.verify(&request, NOW), signer.provider.id);
        let has = |source| !matches!(source, source::Source::Nowhere);
        assert_eq!(
            event.clone().map(|event| event.kind),
            Ok(has(signer.provider.event_type).then(|| "my.type".into())),
            "{id}"
        );
        assert_eq!(event.unwrap().id.is_some(), has(signer.provider.event_id), "{id}");
        assert_eq!(signer.handshake(&request, true), None, "{id}");
    }
}

#[test]
fn each_cause_is_proven_under_every_scheme_that_signs_the_body() {
    let body = r#"{"a":[1.0,{}],"b":"é/"}"#;
    for own in signers().into_iter().filter(|it| it.can_resign()) {
        let neighbours = [Neighbour { label: "other".into(), secret: "b3RoZXI" }];
        let causes = |secret: &str, sent: &str, now: Time| {
            let sample = Verifier { secret, ..own }.sample(URL, None, Some(body.into()), 1, NOW).unwrap();
            let url = format!("{URL}{}", sample.query);
            let request = Request::new("POST", &url, &sample.headers, sent.as_bytes());
            let findings = own.diagnose(&request, now, &neighbours, &|| true).findings;
            findings.iter().map(|finding| (finding.code, finding.proven)).collect::<Vec<_>>()
        };
        let id = own.provider.id;
        let indented = "{\n \"a\": [ 1.0, { } ],\n \"b\": \"\\u00e9\\/\"\n}";
        assert_eq!(causes(own.secret, indented, NOW), [(Cause::BodyReformatted, true)], "{id}");
        assert_eq!(causes(own.secret, &format!("{body}\n"), NOW), [(Cause::BodyLineEndings, true)], "{id}");
        assert_eq!(causes("b3RoZXI", body, NOW), [(Cause::SecretOfOtherEndpoint, true)], "{id}");
        assert_eq!(causes("d3Jvbmc", body, NOW), [(Cause::Unknown, false)], "{id}");
        if id != "standard-webhooks" {
            assert_eq!(
                causes(&format!("{}\n", own.secret), body, NOW),
                [(Cause::SecretWhitespace, true)],
                "{id}"
            );
        }
        let late = causes(own.secret, body, Time(NOW.0 + 3_600_000));
        assert!(late.is_empty() || late == [(Cause::ClockSkew, true)], "{id}");
    }
}

#[test]
fn a_search_that_runs_out_of_time_says_so() {
    let vector = first_of("github");
    let headers = vector.headers();
    let request = Request::new("POST", URL, &headers, b"{}");
    let findings = vector.verifier().diagnose(&request, NOW, &[], &|| false).findings;
    assert!(findings[0].message.contains("time limit"));
}

/// Set PROPTEST_CASES to fuzz for longer.
fn hostile_text() -> impl Strategy<Value = String> {
    r#"(t=|ts=|v1=|v1,|v1a,|h1=|v0=|sha256=|sha1=|payload=|secret=|bodySHA256=|algorithm=|host=|%[0-9a-fA-F]{0,2}|\\u?|[,; =&+:/?"{}\[\]*-]|[0-9]{1,21}|[a-f0-9]{64}|[A-Za-z0-9+/]{43}=|é){0,8}"#
}

proptest! {
    #![proptest_config(crate::seeded())]

#[test]
fn what_is_signed_verifies_and_no_changed_byte_does(body in r#"[ -~é]{1,60}"#, place: prop::sample::Index, bit in 0..8u8) {
    for signer in signers().into_iter().filter(Verifier::can_resign) {
        // The field makes it JSON, which Twilio then signs whole.
        let body = serde_json::json!({ "text": body }).to_string();
        let Sample { headers, body, query } = signer.sample(URL, None, Some(body), 1, NOW).unwrap();
        let verify = |body: &[u8]| signer.verify(&Request::new("POST", &format!("{URL}{query}"), &headers, body), NOW);
        prop_assert!(verify(body.as_bytes()).is_ok(), "{}", signer.provider.id);
        let mut changed = body.into_bytes();
        *place.get_mut(&mut changed) ^= 1 << bit;
        prop_assert!(verify(&changed).is_err(), "{}", signer.provider.id);
    }
}

#[test]
fn hostile_headers_forms_and_queries_never_panic_or_prove(
    vector in proptest::sample::select(valid()), [value, body, query, host] in [(); 4].map(|()| hostile_text()), is_form: bool,
) {
    let mut headers = vector.headers();
    vector.provider.scheme.signature.write(&mut headers, value.as_bytes());
    for name in ["host", "forwarded", "x-forwarded-prefix"] {
        headers.set(name, host.as_bytes());
    }
    if is_form {
        headers.set("content-type", b"application/x-www-form-urlencoded");
    }
    let url = format!("http://{host}/in/ID?{query}");
    let request = Request::new("POST", &url, &headers, body.as_bytes());
    let tries = std::cell::Cell::new(0);
    let has_time = || tries.replace(tries.get() + 1) < 200;
    let diagnosis = vector.verifier().diagnose(&request, NOW, &[], &has_time);
    prop_assert!(!diagnosis.findings.is_empty() && diagnosis.findings.iter().all(|finding| !finding.proven));
    prop_assert!(vector.verifier().handshake(&request, false).is_none());
}


    #[test]
    fn junk_in_a_signature_header_is_a_rejection(
        vector in proptest::sample::select(valid()),
        junk in "(t=|ts=|v1=|v1,|v1a,|h1=|v0=|sha256=|[,; =-]|[0-9]{1,21}|9223372036854775807|é){0,8}",
    ) {
        let mut headers = vector.headers();
        prop_assume!(!vector.provider.scheme.signature.header_names().is_empty());
        vector.provider.scheme.signature.write(&mut headers, junk.as_bytes());
        prop_assert!(vector.verify(&headers, &vector.body(), vector.now).is_err());
    }

    #[test]
    fn junk_beside_a_right_signature_does_not_spoil_it(junk in "[a-f0-9=]{0,70}", first: bool) {
        for (provider, name, separator, prefix) in [
            ("stripe", "stripe-signature", ",", "v1="),
            ("paddle", "paddle-signature", ";", "h1="),
            ("standard-webhooks", "webhook-signature", " ", "v1,"),
        ] {
            let vector = first_of(provider);
            let mut headers = vector.headers();
            let mut entries = [headers.text(name).unwrap(), format!("{prefix}{junk}"), junk.clone()];
            if first {
                entries.reverse();
            }
            headers.set(name, entries.join(separator).as_bytes());
            prop_assert!(vector.verify(&headers, &vector.body(), vector.now).is_ok());
        }
    }

    #[test]
    fn no_clock_overflows(vector in proptest::sample::select(valid()), now in prop_oneof![Just(i64::MIN), Just(i64::MAX), any::<i64>()]) {
        let result = vector.verify(&vector.headers(), &vector.body(), now);
        prop_assert!(matches!(result, Ok(_) | Err(Verification::TimestampOutOfTolerance)));
    }
}
