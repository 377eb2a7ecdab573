use std::io::Write;

use super::*;

#[test]
fn each_cause_is_proven_under_every_scheme_that_signs_the_body() {
    let body = r#"{"a":[1.0,{}],"b":"é/"}"#;
    for own in signers().into_iter().filter(covers_json) {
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
        // Polar's second signature has the decoded key, which white space does not change.
        if own.provider.scheme.key.keeps_white_space() && id != "polar" {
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

fn github_findings(signed: &[u8], arrived: &[u8]) -> Vec<(Cause, bool)> {
    let verifier = Verifier::new(Provider::find("github").unwrap(), "secret");
    let headers = verifier.sign(&Request::new("POST", URL, &Headers::default(), signed), NOW).unwrap();
    let findings =
        verifier.diagnose(&Request::new("POST", URL, &headers, arrived), NOW, &[], &|| true).findings;
    findings.iter().map(|finding| (finding.code, finding.proven)).collect()
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_changed_body_is_proven() {
    for (signed, arrived, cause) in [
        (r#"{"a":[{"x":1.0,"y":2}],"b":3}"#, r#"{"b":3,"a":[{"y":2,"x":1.0}]}"#, Cause::BodyReformatted),
        (r#"{"a": 1, "b": "\u00e9"}"#, r#"{"b":"é","a":1}"#, Cause::BodyReformatted),
        (r#"{"a":{},"b":[],"c":"[]"}"#, r#"{"a":[],"b":[],"c":"[]"}"#, Cause::BodyReformatted),
        (r#"[[],[],[],[],[],[]]"#, r#"[{},{},{},{},{},{}]"#, Cause::BodyReformatted),
        (r#"{"a":"b c~"}"#, "payload=%7B%22a%22%3A%22b+c~%22%7D", Cause::BodyConverted),
        ("payload=%7B%22a%22%3A%22b+c~%22%7D", r#"{"a":"b c~"}"#, Cause::BodyConverted),
    ] {
        assert_eq!(github_findings(signed.as_bytes(), arrived.as_bytes()), [(cause, true)], "{arrived}");
    }
    assert_eq!(github_findings(b"{}", &gzip(b"{}")), [(Cause::BodyCompressed, true)]);
}

#[test]
fn a_sign_of_a_rewrite_is_told_without_proof() {
    for arrived in [
        "{\"a\":\"\u{fffd}\"}",
        r#""{\"a\":1}""#,
        r#"{"a":0,"b":0,"c":0,"d":0,"e":0,"f":0}"#,
        "{\n \"a\": 1\n}",
    ] {
        assert_eq!(
            github_findings(b"{}", arrived.as_bytes()),
            [(Cause::Unknown, false), (Cause::BodyReformatted, false)]
        );
    }
}

/// Prints the share with `--nocapture`.
#[test]
fn the_scheme_of_an_unknown_sender_is_worked_out() {
    let is_plain = |vector: &&Vector| {
        let scheme = vector.provider.scheme;
        matches!(scheme.proof, scheme::Proof::Hmac(_))
            && scheme.covers_body()
            && !scheme.signature.header_names().is_empty()
    };
    let (unknown, mut missed) = (settings(json!({ "header": "X-Unheard-Of" })), Vec::new());
    let plain: Vec<&Vector> = valid().into_iter().filter(is_plain).collect();
    for vector in &plain {
        let (headers, body, now) = (vector.headers(), vector.body(), Time::from_seconds(vector.now));
        let request = Request::new(&vector.method, &vector.url, &headers, &body);
        let hmac = Verifier {
            scheme_settings: Some(&unknown),
            ..Verifier::new(Provider::find("hmac").unwrap(), &vector.secret)
        };
        let Some(found) =
            hmac.diagnose(&request, now, &[], &|| true).findings.into_iter().find_map(|it| it.scheme)
        else {
            missed.push(vector.provider.id);
            continue;
        };
        assert_eq!(hmac.provider.check_settings(Some(&found)), Ok(()));
        let saved = Verifier { scheme_settings: Some(&found), tolerance_seconds: Some(u32::MAX), ..hmac };
        assert!(saved.verify(&request, now).is_ok(), "{found:?}");
        assert!(saved.verify(&request.with_body(b"another"), now).is_err(), "{found:?}");
    }
    let (found, all) = (plain.len() - missed.len(), plain.len());
    println!("found {found} of {all}; missed {missed:?}");
    assert!(found * 100 >= all * 85, "{found} of {all}; missed {missed:?}");
}

#[test]
fn no_scheme_is_proposed_that_leaves_the_body_out() {
    let vector = first_of("mercadopago");
    let (headers, body, own) =
        (vector.headers(), vector.body(), settings(json!({ "header": "X-Signature" })));
    let hmac = Verifier {
        scheme_settings: Some(&own),
        ..Verifier::new(Provider::find("hmac").unwrap(), &vector.secret)
    };
    let findings =
        hmac.diagnose(&Request::new("POST", &vector.url, &headers, &body), NOW, &[], &|| true).findings;
    assert!(findings.iter().all(|finding| finding.scheme.is_none()));
}
