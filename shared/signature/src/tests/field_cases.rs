//! What real senders do that their documentation leaves out.

use super::hash::{Alphabet, Hash};
use super::*;

fn verifier<'a>(provider: &str, secret: &'a str) -> Verifier<'a> {
    Verifier::new(Provider::find(provider).unwrap(), secret)
}

fn post<'a>(headers: &'a Headers, body: &'a str) -> Request<'a> {
    Request::new("POST", URL, headers, body.as_bytes())
}

#[test]
fn polar_is_signed_with_both_forms_of_its_key() {
    let sample = verifier("polar", "whsec_c2VjcmV0").sample(URL, None, None, 1, NOW).unwrap();
    for app in ["standard-webhooks", "increase"] {
        assert!(verifier(app, "whsec_c2VjcmV0").verify(&sample.request(URL), NOW).is_ok(), "{app}");
    }
}

#[test]
fn mailgun_signs_for_a_parent_account_and_in_a_routes_form() {
    let signature = Alphabet::Hex.encode(&Hash::Sha256.hmac(b"key", &["1790000000t"]));
    let proof = json!({
        "timestamp": "1790000000",
        "token": "t",
        "signature": "0".repeat(64),
        "parent-signature": signature,
    });
    let fields = [("timestamp", "1790000000"), ("token", "t"), ("signature", &signature)];
    let parts = fields.map(|(name, value)| {
        format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    });
    for (content_type, body) in [
        ("application/json", json!({ "signature": proof }).to_string()),
        ("application/x-www-form-urlencoded", sample::form(fields)),
        ("multipart/form-data; boundary=b", parts.concat() + "--b--\r\n"),
    ] {
        let headers = Headers::from_iter([("content-type", content_type)]);
        let results =
            ["key", "other"].map(|key| verifier("mailgun", key).verify(&post(&headers, &body), NOW).is_ok());
        assert_eq!(results, [true, false], "{content_type}");
    }
}

#[test]
fn a_proof_lasts_as_long_as_its_provider_retries() {
    for (provider, hours) in [("linear", 8), ("mailgun", 9), ("mercadopago", 7 * 24)] {
        let verifier = verifier(provider, "key");
        let sample = verifier.sample(URL, None, None, 1, NOW).unwrap();
        let url = format!("{URL}{}", sample.query);
        let passes = |late: i64| verifier.verify(&sample.request(&url), Time(NOW.0 + late * 1000)).is_ok();
        assert_eq!([hours * 3600, hours * 3600 + 2].map(passes), [true, false], "{provider}");
    }
}

#[test]
fn gitlab_takes_a_signing_token_or_a_secret_token_of_the_same_look() {
    const SECRET: &str = "whsec_c2VjcmV0";
    let mut sample = verifier("standard-webhooks", SECRET).sample(URL, None, None, 1, NOW).unwrap();
    sample.headers.push("X-Gitlab-Event", b"Push Hook");
    let event = verifier("gitlab", SECRET).verify(&sample.request(URL), NOW).unwrap();
    assert_eq!(event, Event { id: Some("sample_1".into()), kind: Some("Push Hook".into()) });
    assert!(
        verifier("gitlab", SECRET)
            .verify(&post(&Headers::from_iter([("X-Gitlab-Token", SECRET)]), "{}"), NOW)
            .is_ok()
    );
}

#[test]
fn a_discord_interaction_gets_202() {
    let status =
        |body| verifier("discord", "").reply_to(&post(&Headers::default(), body)).map(|reply| reply.status);
    assert_eq!([status(r#"{"type":2}"#), status(r#"{"type":1,"event":{}}"#)], [Some(202), None]);
}

#[test]
fn a_graph_batch_may_mix_both_secrets_and_no_third() {
    let graph = Verifier { previous_secret: Some("old"), ..verifier("microsoft-graph", "new") };
    let passes = |other: &str| {
        let body = json!({ "value": [{ "clientState": "new" }, { "clientState": other }] }).to_string();
        graph.verify(&post(&Headers::default(), &body), NOW).is_ok()
    };
    assert_eq!([passes("old"), passes("third")], [true, false]);
}

#[test]
fn twilios_settings_may_lack_the_algorithm_or_be_in_lower_case() {
    let vector = first_of("twilio");
    for announced in ["key=k", "key=k,algorithm=hmac_sha1"] {
        let mut headers = vector.headers();
        headers.set("X-Twilio-Webhooks-Signature-Settings", announced.as_bytes());
        assert!(vector.verify(&headers, &vector.body(), vector.now).is_ok(), "{announced}");
    }
}

#[test]
fn hubspots_older_signature_does_not_outlive_a_new_one() {
    let headers = Headers::from_iter([("X-HubSpot-Signature", "old"), ("X-HubSpot-Signature-Version", "v2")]);
    let signed = verifier("hubspot", "key").sign(&post(&headers, "[]"), NOW).unwrap();
    assert_eq!(
        signed.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["x-hubspot-request-timestamp", "x-hubspot-signature-v3"]
    );
}

#[test]
fn a_key_is_fetched_only_from_the_providers_own_host() {
    let (vector, host) = (first_of("aws-sns"), "sns.us-west-2.amazonaws.com");
    let body: Value = serde_json::from_slice(&vector.body()).unwrap();
    let is_fetched = |url: String| {
        let mut body = body.clone();
        body["SigningCertURL"] = url.into();
        vector.verifier().key_source(&post(&vector.headers(), &body.to_string())).is_some()
    };
    assert!(is_fetched(format!("https://{host}/a.pem")));
    for url in [
        "http://HOST/a.pem",
        "https://HOST:8443/a.pem",
        "https://HOST.example/a.pem",
        "https://HOST@example.test/a.pem",
        "https://user@HOST/a.pem",
        "https://HOST/a.pem#x",
        "https://HOST/?Action=Unsubscribe&x=.pem",
        "https://sns.eu-west-1.amazonaws.com/a.pem",
    ] {
        assert!(!is_fetched(url.replace("HOST", host)), "{url}");
    }
}

#[test]
fn apples_root_is_not_whichever_one_the_request_brings() {
    let mut vector = first_of("apple-app-store").clone();
    vector.scheme.as_mut().unwrap().root_certificate = None;
    assert_eq!(
        vector.verify(&vector.headers(), &vector.body(), vector.now),
        Err(Verification::SignatureMismatch)
    );
}

#[test]
fn apple_with_no_environment_set_takes_either() {
    let mut vector = first_of("apple-app-store").clone();
    let results = [None, Some("Sandbox".into())].map(|environment| {
        vector.scheme.as_mut().unwrap().environment = environment;
        vector.verify(&vector.headers(), &vector.body(), vector.now).is_ok()
    });
    assert_eq!(results, [true, false]);

    let claims = json!({ "data": { "bundleId": "com.example.fake", "environment": "Sandbox" } });
    let parts = [json!({ "alg": "ES256" }), claims, json!(0)];
    let token =
        parts.map(|part| data_encoding::BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    let (headers, body) = (Headers::default(), json!({ "signedPayload": token }).to_string());
    let is_for_user = vector.provider.is_for_user.unwrap();
    assert!(is_for_user(&settings(json!({ "bundleId": "com.example.fake" })), &post(&headers, &body)));
}

#[test]
fn sns_in_the_european_cloud_has_its_key_there() {
    let scheme = settings(json!({ "topicArn": "arn:aws-eusc:sns:eusc-de-east-1:123456789012:orders" }));
    let sns = Verifier { scheme_settings: Some(&scheme), ..verifier("aws-sns", "") };
    let is_fetched = ["eu", "com"].map(|ending| {
        let url = format!("https://sns.eusc-de-east-1.amazonaws.{ending}/a.pem");
        let mut body: Value = serde_json::from_slice(&first_of("aws-sns").body()).unwrap();
        (body["SigningCertURL"], body["TopicArn"]) = (url.into(), json!(scheme.topic_arn));
        sns.key_source(&post(&Headers::default(), &body.to_string())).is_some()
    });
    assert_eq!(is_fetched, [true, false]);
}

#[test]
fn wise_takes_only_the_listed_subscriptions() {
    let mut vector = first_of("wise").clone();
    let own = "00000000-0000-4000-8000-000000000001";
    let results =
        [json!(["other", own]), json!(format!("other, {own}")), json!(["other"]), json!(null)].map(|ids| {
            vector.scheme = Some(settings(json!({ "subscriptionId": ids })));
            vector.verify(&vector.headers(), &vector.body(), vector.now).is_ok()
        });
    assert_eq!(results, [true, true, false, false]);
}

#[test]
fn an_id_counts_within_the_scope_that_its_provider_promises() {
    let headers = Headers::default();
    for (provider, body) in [
        ("google-pubsub", r#"{"message":{"messageId":"1"},"subscription":"SCOPE"}"#),
        ("telegram", r#"{"update_id":1,"message":{"text":"SCOPE"}}"#),
        ("chargebee", r#"{"id":"1","occurred_at":"SCOPE"}"#),
        ("jira", r#"{"timestamp":"SCOPE"}"#),
        ("trello", r#"{"action":{"id":"1"},"model":{"id":"SCOPE"}}"#),
    ] {
        let scope = |name| verifier(provider, "").event_scope(&post(&headers, &body.replace("SCOPE", name)));
        assert!(scope("a") == scope("a") && scope("a") != scope("b"), "{provider}");
    }
    let headers = Headers::from_iter([("x-goog-pubsub-message-id", "of-header")]);
    let request = post(&headers, r#"{"message":{"messageId":"of-publisher"}}"#);
    assert_eq!(Provider::find("google-pubsub").unwrap().event_id.text(&request).unwrap(), "of-header");
}
