mod diagnosis;
mod field_cases;
mod manual;
mod own_schemes;
mod properties;

use std::collections::HashMap;

use data_encoding::BASE64;
use hookshelf_base::{Headers, Time, Verification};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vector {
    name: String,
    provider: &'static Provider,
    secret: String,
    scheme: Option<SchemeSettings>,
    now: i64,
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body_base64: String,
    expect: String,
    event_id: Option<String>,
    event_type: Option<String>,
    #[serde(default)]
    fetched: HashMap<String, String>,
    #[serde(default)]
    forbidden: Vec<String>,
    visit: Option<String>,
    learned: Option<String>,
    reply: Option<Value>,
}

impl Vector {
    fn headers(&self) -> Headers {
        self.headers.iter().cloned().collect()
    }

    fn body(&self) -> Vec<u8> {
        BASE64.decode(self.body_base64.as_bytes()).unwrap()
    }

    fn verifier(&self) -> Verifier<'_> {
        Verifier { scheme_settings: self.scheme.as_ref(), ..Verifier::new(self.provider, &self.secret) }
    }

    /// With what the provider would serve for this request.
    fn verifier_for(&self, request: &Request<'_>) -> Verifier<'_> {
        let source = self.verifier().key_source(request);
        assert!(source.as_ref().is_none_or(|source| !self.forbidden.contains(&source.url)), "{}", self.name);
        Verifier {
            fetched: source.and_then(|source| self.fetched.get(&source.url)).map(String::as_str),
            ..self.verifier()
        }
    }

    fn verify(&self, headers: &Headers, body: &[u8], now: i64) -> Result<Event, Verification> {
        let request = Request::new(&self.method, &self.url, headers, body);
        self.verifier_for(&request).verify(&request, Time::from_seconds(now))
    }
}

fn vectors() -> &'static [Vector] {
    static ALL: std::sync::LazyLock<Vec<Vector>> = std::sync::LazyLock::new(|| {
        let read = |provider: &Provider| {
            let path = format!("{}/vectors/{}.json", env!("CARGO_MANIFEST_DIR"), provider.id);
            serde_json::from_slice::<Vec<Vector>>(&std::fs::read(path).unwrap()).unwrap()
        };
        Provider::all().filter(|provider| !provider.name.starts_with("Other")).flat_map(read).collect()
    });
    &ALL
}

fn valid() -> Vec<&'static Vector> {
    vectors().iter().filter(|vector| vector.expect == "valid").collect()
}

fn first_of(provider: &str) -> &'static Vector {
    vectors().iter().find(|vector| vector.provider.id == provider).unwrap()
}

#[test]
fn every_vector_gets_its_verdict_id_and_type() {
    for vector in vectors() {
        let (headers, body, name) =
            (vector.headers(), vector.body(), format!("{}: {}", vector.provider.id, vector.name));
        assert!(vector.secret.is_empty() || vector.provider.check_secret(&vector.secret).is_ok(), "{name}");
        assert_eq!(vector.provider.check_settings(vector.scheme.as_ref()), Ok(()), "{name}");
        let request = Request::new(&vector.method, &vector.url, &headers, &body);
        let (verifier, result) = (vector.verifier(), vector.verify(&headers, &body, vector.now));
        let reply = verifier.handshake(&request, result.is_ok());
        let learned = verifier.secret_to_learn(&request).map(|secret| secret.expose().to_owned());
        assert_eq!(learned, vector.learned.clone().filter(|_| vector.secret.is_empty()), "{name}");
        assert_eq!(
            result.as_ref().ok().and_then(|_| verifier.confirmation_url(&request)),
            vector.visit,
            "{name}"
        );
        match vector.expect.as_str() {
            "valid" => assert_eq!(
                result,
                Ok(Event { id: vector.event_id.clone(), kind: vector.event_type.clone() }),
                "{name}"
            ),
            "handshake" => assert_reply(&reply.expect(&name), vector.reply.as_ref().unwrap()),
            "handshake_refused" => assert!(
                matches!(reply, Some(Reply { status: 400..500, body, .. }) if body.is_empty()),
                "{name}"
            ),
            rejection => assert_eq!(result, Err(rejection.parse().unwrap()), "{name}"),
        }
    }
    assert_eq!(Provider::all().count(), 153);
}

fn assert_reply(reply: &Reply, expected: &Value) {
    assert_eq!(reply.status, expected["status"]);
    assert!(expected.get("text").is_none_or(|text| *text == reply.body));
    assert!(
        expected.get("json").is_none_or(|json| *json == serde_json::from_str::<Value>(&reply.body).unwrap())
    );
    for pair in expected["headers"].as_array().into_iter().flatten() {
        assert!(
            reply.headers.iter().any(
                |(name, value)| name.eq_ignore_ascii_case(pair[0].as_str().unwrap()) && pair[1] == *value
            )
        );
    }
}

#[test]
fn no_name_stands_for_two_providers() {
    for provider in Provider::all() {
        assert!(
            provider
                .aliases
                .iter()
                .chain([&provider.id])
                .all(|name| Provider::find(name).unwrap().id == provider.id)
        );
    }
}

#[test]
fn signing_gives_the_providers_own_signature() {
    for vector in Provider::all().filter(|it| it.can_resign() && it.id != "hmac").map(|it| first_of(it.id)) {
        let (headers, body, verifier) = (vector.headers(), vector.body(), vector.verifier());
        let request = Request::new(&vector.method, &vector.url, &headers, &body);
        let (scheme, id) = (verifier.scheme_for(&request), vector.provider.id);
        let offer = scheme.offer(&request).unwrap();
        let signed_at = offer.signed_at.unwrap_or(Time::from_seconds(vector.now));
        let signed = verifier.sign(&request, signed_at).unwrap();
        assert!(vector.verify(&signed, &body, vector.now).is_ok(), "{id}");
        // A date can be written in several ways, and so can a token.
        let is_as_written =
            scheme.timestamp.is_none_or(|it| it.unit.format(signed_at).as_bytes() == offer.timestamp);
        if is_as_written && !matches!(scheme.proof, scheme::Proof::Jwt(_)) && id != "polar" {
            let again = Request::new(&vector.method, &vector.url, &signed, &body);
            assert_eq!(scheme.signature.text(&again), scheme.signature.text(&request), "{id}");
        }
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
    static OWN: std::sync::LazyLock<SchemeSettings> =
        std::sync::LazyLock::new(|| settings(json!({ "header": "X-Own" })));
    let signer = |provider: &'static Provider| {
        let secrets = ["c2VjcmV0LWZvci10ZXN0cw", "user:password", "5ec2e7"];
        let secret = secrets.into_iter().find(|secret| provider.check_secret(secret).is_ok()).unwrap();
        let of_vector =
            vectors().iter().find(|it| it.provider.id == provider.id).and_then(|it| it.scheme.as_ref());
        Verifier {
            scheme_settings: provider.is_custom().then_some(&*OWN).or(of_vector),
            ..Verifier::new(provider, secret)
        }
    };
    Provider::all().filter(|provider| provider.can_sample()).map(signer).collect()
}

fn settings(fields: Value) -> SchemeSettings {
    serde_json::from_value(fields).unwrap()
}

const URL: &str = "https://h.example/in/ID";
const NOW: Time = Time(1_790_000_000_000);

#[test]
fn every_sample_is_a_verified_event_of_the_type_asked_for() {
    for signer in signers() {
        let sample = signer.sample(URL, Some("my.type"), None, 7, NOW).expect(signer.provider.id);
        let url = format!("{URL}{}", sample.query);
        let request = sample.request(&url);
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
fn no_sample_shows_its_secret() {
    // These two put it in the body, which is never masked.
    for signer in signers().into_iter().filter(|it| !["figma", "microsoft-graph"].contains(&it.provider.id)) {
        let Sample { query, mut headers, body } = signer.sample(URL, None, None, 1, NOW).unwrap();
        signer.mark_secrets(&mut headers);
        let shown = format!("{:?}{body}", headers.shown());
        assert!(
            !shown.contains(signer.secret) && !shown.contains(&BASE64.encode(signer.secret.as_bytes())),
            "{shown}"
        );
        let parameter = signer.secret_parameter().map(|name| format!("?{name}={}", signer.secret));
        assert!(!query.contains(signer.secret) || parameter == Some(query), "{}", signer.provider.id);
    }
}

/// Those that sign any JSON body, in a header.
fn covers_json(signer: &Verifier<'_>) -> bool {
    signer.can_resign() && !["mandrill", "plivo"].contains(&signer.provider.id)
}
