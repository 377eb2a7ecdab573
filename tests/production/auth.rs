//! OAuth2 and Standard Webhooks. `checks/production` has the real servers and libraries.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::*;

const STANDARD_SECRET: &str = "whsec_bWFkZS11cC1rZXktZm9yLXRoZS10ZXN0cw==";

/// Gives `token-1`, `token-2` and so on, with these further fields.
fn token_server(more: &'static str) -> App {
    let count = AtomicUsize::new(1);
    App::new(move |_| {
        answer_with(
            200,
            "",
            &format!(r#"{{"access_token":"token-{}"{more}}}"#, count.fetch_add(1, Ordering::SeqCst)),
        )
    })
}

fn oauth2(server: &App) -> Value {
    json!({ "auth": { "type": "oauth2", "tokenUrl": server.url("/token"), "clientId": "a b", "clientSecret": "made-up&secret", "audience": "api" } })
}

#[test]
fn a_thousand_deliveries_ask_for_one_token() {
    let (mut rig, tokens) = (Rig::with(0, &[]), token_server(r#","expires_in":"3600""#));
    let app = App::new(|request| answer_with(200, "", &request.header("authorization").unwrap()));
    let endpoint = rig.endpoint(json!({}));
    let destination = rig.destination(&endpoint, &app, oauth2(&tokens));
    rig.flood(&endpoint, 998);
    rig.deliver(&endpoint, vec![b'x'; 500_000]);
    let last = rig.send(&inbound(&endpoint).bearer("the sender's")).id();
    rig.add_forwarder();
    rig.drained(&endpoint).has(json!({ "delivered": 1000 }));
    assert!(app.seen().iter().all(|request| request.all("authorization") == ["Bearer token-1"]));
    let [asked] = &tokens.seen()[..] else { panic!("{} requests", tokens.count()) };
    assert_eq!(asked.text(), "grant_type=client_credentials&audience=api");
    assert_eq!(
        asked.header("authorization").unwrap(),
        format!("Basic {}", data_encoding::BASE64.encode(b"a+b:made-up%26secret"))
    );
    rig.delivery(&last)["attemptHistory"][0].has(json!({ "responseBody": "Bearer ***" }));

    let shown = rig.get(&destination).expect(200);
    assert_eq!(rig.patch(&destination, shown.clone()).expect(200)["auth"], shown["auth"]);
    let exported = rig.client("endpoints export").success();
    for text in [shown.to_string(), rig.get("/api/audit").text(), exported.clone()] {
        assert!(text.contains("oauth2") && !text.contains("made-up&secret"), "{text}");
    }
    assert!(exported.contains("${TEST_APP_CLIENT_SECRET}"), "{exported}");
    rig.get("/metrics")
        .text()
        .lines()
        .find(|line| line.contains(r#"destination="app",kind="push",result="delivered"} 1000"#))
        .unwrap();
}

#[test]
fn a_refused_token_is_replaced_once() {
    let (rig, tokens, wanted) = (Rig::new(), token_server(""), Arc::new(AtomicUsize::new(2)));
    let app = App::new({
        let wanted = wanted.clone();
        move |request| {
            answer(
                if request.header("authorization")?
                    == format!("Bearer token-{}", wanted.load(Ordering::SeqCst))
                {
                    200
                } else {
                    401
                },
            )
        }
    });
    let endpoint = rig.endpoint(json!({}));
    rig.destination(&endpoint, &app, oauth2(&tokens));
    for number in [2, 3] {
        wanted.store(number, Ordering::SeqCst);
        rig.finished(&rig.deliver(&endpoint, "x")).has(json!({ "status": "delivered", "attempts": 1 }));
    }
    wanted.store(0, Ordering::SeqCst);
    rig.flood(&endpoint, 50);
    rig.drained(&endpoint).has(json!({ "failed": 50 }));
    assert!((4..10).contains(&tokens.count()), "{}", tokens.count());
}

#[test]
fn an_expired_token_is_not_sent_and_a_server_may_want_the_form() {
    let count = AtomicUsize::new(0);
    let tokens = App::new(move |request| match request.header("authorization") {
        None if request.text().contains("client_secret=made-up%26secret") => answer_with(
            200,
            "",
            &json!({ "access_token": count.fetch_add(1, Ordering::SeqCst).to_string(), "expires_in": 1 })
                .to_string(),
        ),
        _ => answer_with(401, "", r#"{"error":"invalid_client"}"#),
    });
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(json!({}));
    rig.destination(&endpoint, &app, oauth2(&tokens));
    until("a second token", || {
        rig.finished(&rig.deliver(&endpoint, "x"));
        app.seen().last().unwrap().header("authorization").unwrap() == "Bearer 1"
    });
    assert_eq!(tokens.count(), 3);
}

#[test]
fn a_token_server_that_refuses_is_an_outage() {
    let tokens = App::new(|_| {
        answer_with(401, "", r#"{"error":"invalid_client","error_description":"made-up&secret"}"#)
    });
    let (rig, app, mut fields) = (Rig::new(), App::always(200), oauth2(&tokens));
    let endpoint = rig.endpoint(json!({}));
    fields["holdWhenDown"] = true.into();
    let destination = rig.destination(&endpoint, &app, fields);
    rig.flood(&endpoint, 20);
    let down = eventually("the outage", || {
        Some(rig.get(&destination).expect(200)).filter(|it| it["state"] == "down")
    });
    down["lastError"].mentions("401, invalid_client");
    assert!(down["pending"] == 20 && app.count() == 0 && !down.to_string().contains("made-up&secret"));
}

#[test]
fn a_request_that_failed_verification_gets_no_token_and_no_signature() {
    let (rig, app, tokens) = (Rig::new(), App::always(200), token_server(""));
    let (endpoint, mut fields) =
        (rig.endpoint(json!({ "provider": "github", "secret": SECRET })), oauth2(&tokens));
    (fields["signing"], fields["signingSecret"]) = ("standard-webhooks".into(), STANDARD_SECRET.into());
    rig.destination(&endpoint, &app, fields);
    let forged = rig.send(&github(&endpoint, "wrong", "1", "{}").with("webhook-signature", "v1,AAAA")).id();
    rig.replay(&forged, json!({})).expect(201);
    let request = &app.received(1)[0];
    assert_eq!(
        (request.header("authorization"), request.header("webhook-signature"), tokens.count()),
        (None, None, 0)
    );

    let real = rig.send(&github(&endpoint, SECRET, "2", "{}")).id();
    rig.finished(&real);
    rig.replay(&real, json!({ "signing": "original" })).expect(201);
    let ids: Vec<_> =
        app.received(3)[1..].iter().map(|request| request.header("webhook-id").unwrap()).collect();
    assert_eq!(ids, [format!("msg_{real}"), format!("msg_{real}")]);
    rig.replay(&real, json!({ "signing": "standard-webhooks" })).error(400);

    rig.replay(&real, json!({ "signing": "original", "bodyBase64": "e30g" })).expect(201);
    assert_eq!(app.received(4)[3].header("webhook-signature"), None);
    rig.patch(
        &format!("/api/endpoints/{endpoint}"),
        json!({ "provider": "stripe", "secret": "whsec_other" }),
    )
    .expect(200);
    rig.replay(&real, json!({})).expect(201);
    assert_eq!(app.received(5)[4].header("webhook-signature"), None);
}

#[test]
fn settings_that_cannot_work_are_refused_by_field() {
    let rig = Rig::with(0, &[]);
    let (open, verifying) =
        (rig.endpoint(json!({})), rig.endpoint(json!({ "provider": "github", "secret": SECRET })));
    let aws = json!({ "type": "aws", "region": "eu-west-1", "service": "sqs" });
    let with = |name: &str, value: &str| {
        let mut auth = aws.clone();
        auth[name] = value.into();
        json!({ "auth": auth })
    };
    for (endpoint, mut fields, field) in [
        (&open, json!({ "signing": "standard-webhooks", "signingSecret": STANDARD_SECRET }), "signing"),
        (&verifying, json!({ "signing": "standard-webhooks" }), "signingSecret"),
        (
            &verifying,
            json!({ "signing": "standard-webhooks", "signingSecret": "whsec_not base64!" }),
            "signingSecret",
        ),
        (&verifying, json!({ "previousSigningSecret": STANDARD_SECRET }), "previousSigningSecret"),
        (&open, json!({ "auth": aws }), "url"),
        (&open, json!({ "auth": aws, "headers": { "authorization": "x" } }), "auth"),
        (&open, with("colour", "red"), "auth"),
        (&open, with("service", "API Gateway"), "auth.service"),
        (
            &open,
            json!({ "auth": { "type": "aws", "region": "a", "service": "lambda", "accessKeyId": "A" } }),
            "auth.secretAccessKey",
        ),
        (
            &open,
            json!({ "auth": { "type": "oauth2", "tokenUrl": "x", "clientId": "a", "clientSecret": "b" } }),
            "auth.tokenUrl",
        ),
    ] {
        (fields["name"], fields["url"]) = ("app".into(), NOWHERE.into());
        rig.post(&format!("/api/endpoints/{endpoint}/destinations"), fields)
            .error(400)
            .has(json!({ "field": field }));
    }
}
