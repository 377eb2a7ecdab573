use proptest::prelude::*;

use super::*;

/// Set PROPTEST_CASES to fuzz for longer.
fn hostile_text() -> impl Strategy<Value = String> {
    concat!(
        r"(t=|ts=|v1=|v1,|v1a,|h1=|v0=|sha256=|sha1=|Bearer |Basic |eyJhbGciOiJIUzI1NiJ9\.e30\.|",
        r"payload=|secret=|bodySHA256=|algorithm=|host=|%[0-9a-fA-F]{0,2}|\\u?|",
        r#"[,; =&+:/?"{}\[\]*-]|[0-9]{1,21}|[a-f0-9]{64}|[A-Za-z0-9+/]{43}=|é){0,8}"#,
    )
}

fn with_rules_of_their_own() -> Vec<&'static Vector> {
    let has_token = |provider: &Provider| matches!(provider.scheme.proof, scheme::Proof::Jwt(_));
    valid().into_iter().filter(|it| !it.provider.can_resign() || has_token(it.provider)).collect()
}

/// Some vectors have their proof, or a second one, in another place.
fn with_proof_in_one_header() -> Vec<&'static Vector> {
    let is_in_header = |vector: &Vector| {
        let headers = vector.headers();
        let request = Request::new("POST", &vector.url, &headers, &[]);
        !vector.verifier().scheme_for(&request).signature.header_names().is_empty()
    };
    valid().into_iter().filter(|it| it.provider.secondary.is_none() && is_in_header(it)).collect()
}

proptest! {
    #[test]
    fn what_is_signed_verifies_and_no_changed_byte_does(
        body in r#"[ -~é]{1,60}"#,
        place: prop::sample::Index,
        bit in 0..8u8,
    ) {
        for signer in signers().into_iter().filter(covers_json) {
            // The field makes it JSON, which Twilio then signs whole.
            let body = json!({ "text": body }).to_string();
            let Sample { headers, body, query } = signer.sample(URL, None, Some(body), 1, NOW).unwrap();
            let url = format!("{URL}{query}");
            let verify = |body: &[u8]| signer.verify(&Request::new("POST", &url, &headers, body), NOW);
            prop_assert!(verify(body.as_bytes()).is_ok(), "{}", signer.provider.id);
            let mut changed = body.into_bytes();
            *place.get_mut(&mut changed) ^= 1 << bit;
            prop_assert!(verify(&changed).is_err(), "{}", signer.provider.id);
        }
    }

    #[test]
    fn hostile_headers_forms_and_queries_never_panic_or_prove(
        vector in proptest::sample::select(valid()),
        [value, body, query, host] in [(); 4].map(|()| hostile_text()),
        is_form: bool,
    ) {
        let mut headers = vector.headers();
        // Buildkite's proof may be in another header than its usual one.
        let place = vector.verifier().scheme_for(&Request::new("POST", &vector.url, &headers, &[])).signature;
        for place in [vector.provider.scheme.signature, place] {
            place.write(&mut headers, value.as_bytes());
        }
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
        let source = vector.verifier().key_source(&request);
        prop_assert!(source.is_none_or(|source| vector.fetched.contains_key(&source.url)));
        let diagnosis = vector.verifier().diagnose(&request, NOW, &[], &has_time);
        prop_assert!(!diagnosis.findings.is_empty() && diagnosis.findings.iter().all(|finding| !finding.proven));
        prop_assert!(vector.verifier().handshake(&request, false).is_none());
    }

    #[test]
    fn junk_in_a_signature_header_is_a_rejection(
        vector in proptest::sample::select(with_proof_in_one_header()),
        junk in "(t=|ts=|v1=|v1,|v1a,|h1=|v0=|sha256=|[,; =-]|[0-9]{1,21}|9223372036854775807|é){0,8}",
    ) {
        let mut headers = vector.headers();
        let request = Request::new("POST", &vector.url, &headers, &[]);
        let place = vector.verifier().scheme_for(&request).signature;
        place.write(&mut headers, junk.as_bytes());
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
    fn no_clock_overflows(
        vector in proptest::sample::select(valid()),
        now in prop_oneof![Just(i64::MIN), Just(i64::MAX), any::<i64>()],
    ) {
        let result = vector.verify(&vector.headers(), &vector.body(), now);
        // PayPal's certificate is then out of date.
        let is_about_time = matches!(result, Ok(_) | Err(Verification::TimestampOutOfTolerance));
        prop_assert!(is_about_time || vector.provider.id == "paypal");
    }

    #[test]
    fn damage_to_a_token_a_certificate_or_a_signed_field_never_panics(
        vector in proptest::sample::select(with_rules_of_their_own()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 32..127u8, 0..3usize), 1..4),
    ) {
        let mut vector = vector.clone();
        let mut body = vector.body();
        for (place, byte, target) in edits {
            let texts: Vec<&mut String> = match target {
                0 => vector.fetched.values_mut().collect(),
                1 => vector.headers.iter_mut().map(|(_, value)| value).collect(),
                _ => Vec::new(),
            };
            match texts.into_iter().filter(|text| text.is_ascii()).max_by_key(|text| text.len()) {
                Some(text) => {
                    let at = place.index(text.len());
                    text.replace_range(at..=at, &char::from(byte).to_string());
                }
                None if !body.is_empty() => *place.get_mut(&mut body) = byte,
                None => {}
            }
        }
        let event = vector.verify(&vector.headers(), &body, vector.now);
        // Where the id is signed, no damage changes it.
        let is_id_signed = ["apple-app-store", "aws-sns"].contains(&vector.provider.id);
        prop_assert!(!is_id_signed || event.ok().is_none_or(|event| event.id == vector.event_id));
    }

    #[test]
    fn any_template_is_refused_or_signs_what_verifies(
        template in r"(\{(body|timestamp|url|method|header:X-Id|header:|x)?\}?|[.:é\n]){0,6}",
    ) {
        let own = settings(json!({ "header": "X-Own", "signed": template, "timestampHeader": "X-Time" }));
        let plain = Verifier::new(Provider::find("hmac").unwrap(), "secret");
        let signer = Verifier { scheme_settings: Some(&own), ..plain };
        let sample = signer.sample(URL, None, None, 1, NOW);
        if signer.provider.check_settings(Some(&own)).is_ok() {
            prop_assert!(signer.verify(&sample.unwrap().request(URL), NOW).is_ok());
        }
    }

    #[test]
    fn any_multipart_body_is_read_within_its_bounds(body in r#"(--b|\r\n|; name="token"|x|-){0,12}"#) {
        let headers = Headers::from_iter([("content-type", "multipart/form-data; boundary=b")]);
        let found = Request::new("POST", URL, &headers, body.as_bytes()).any_form_field("token");
        prop_assert!(found.is_none_or(|value| value.len() < body.len()));
    }
}
