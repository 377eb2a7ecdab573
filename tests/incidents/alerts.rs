//! Alerts, as a chat gets them.

use crate::harness::*;

fn chatting(chat: &App, forwarders: usize) -> Rig {
    Rig::with(
        forwarders,
        &[("ALERT_URL", &chat.url("/T0/made-up-path")), ("DASHBOARD_URL", "https://hooks.example.com")],
    )
}

fn messages(chat: &App, count: usize) -> Value {
    chat.received(count)
        .iter()
        .map(|request| serde_json::from_slice::<Value>(&request.body).unwrap())
        .collect()
}

#[test]
fn an_incident_gives_one_message_and_one_all_clear_across_receivers_and_restarts() {
    let (chat, app) = (App::always(200), App::always(400));
    let mut rig = chatting(&chat, 1);
    let mut second = rig.scratch.run(&["receiver"]);
    second.port(LISTENING);
    let endpoint = rig.relay(&app);
    rig.flood(&endpoint, 40);
    let firing = &messages(&chat, 1)[0];
    let alias = rig.read_endpoint(&endpoint)["alias"].text().to_owned();
    firing.has(json!({ "kind": "missed", "state": "firing", "endpointId": alias }));
    firing["text"].mentions(&format!("https://hooks.example.com/#/endpoints/{alias}"));
    rig.drained(&endpoint);
    rig.restart_receiver(Signal::TERM);
    rig.get("/api/alerts").expect(200)["alerts"][0].has(json!({ "kind": "missed", "count": 40 }));

    app.answer_from_now_on(200);
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({})).expect(200);
    assert_eq!(messages(&chat, 2).each("state"), json!(["firing", "resolved"]));
    rig.counts(&endpoint).has(json!({ "delivered": 40, "pending": 0 }));
    assert_eq!(rig.get("/api/alerts").expect(200)["alerts"], json!([]));
}

#[test]
fn a_failed_post_is_retried_and_the_url_stays_secret() {
    let chat = App::always(500);
    let rig = chatting(&chat, 1);
    let tested = rig.post("/api/alerts/test", json!({})).expect(200);
    assert!(tested["statusCode"] == 500 && !tested.to_string().contains("made-up-path"));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    rig.send(&github(&endpoint, "wrong", "1", "{}")).expect(401);
    assert!(!rig.receiver.logged("will be sent again").contains("made-up-path"));
    chat.answer_from_now_on(200);
    assert_eq!(messages(&chat, 3).each("kind"), json!(["test", "refused", "refused"]));
    assert_eq!(Rig::with(0, &[]).post("/api/alerts/test", json!({})).error(409)["code"], "no_alert_url");
}

#[test]
fn a_senders_text_mentions_and_links_nothing() {
    let (chat, app) = (App::always(200), App::new(|_| answer_with(400, "", "<!here> private")));
    let rig = chatting(&chat, 1);
    let endpoint = rig.endpoint(verified("stripe", &app));
    let body =
        json!({ "id": "evt_1", "type": "<!channel> @everyone `x` [a](https://evil.com) evil.com/a\nb" });
    rig.send(&stripe(&endpoint, SECRET, 0, &body.to_string())).expect(200);
    let text = messages(&chat, 1)[0]["text"].text().to_owned();
    assert!(text.contains("channel"), "{text}");
    for markup in ["<", "@", "](", "evil.com", "\n", "private"] {
        assert!(!text.contains(markup), "{text}");
    }
}

#[test]
fn an_app_that_is_down_is_told_and_retried_on_request() {
    let (chat, app) = (App::always(200), App::always(503));
    let rig = chatting(&chat, 1);
    let endpoint = rig.endpoint(json!({}));
    let slow = json!({ "baseMs": 3_600_000, "maxDelayMs": 3_600_000 });
    let destination = rig.destination(&endpoint, &app, json!({ "holdWhenDown": true, "retry": slow }));
    rig.flood(&endpoint, 8);
    messages(&chat, 1)[0].has(json!({ "kind": "down", "count": 8 }));
    rig.get(&destination).expect(200)["lastError"].mentions("503");
    app.answer_from_now_on(200);
    until("the backlog to drain", || {
        rig.post(&format!("{destination}/retry"), json!({})).expect(204);
        rig.counts(&endpoint)["delivered"] == 8
    });
    messages(&chat, 2)[1].has(json!({ "kind": "down", "state": "resolved" }));
    assert_eq!(rig.get(&destination).expect(200)["lastError"], Value::Null);
}

#[test]
fn without_a_chat_alerts_are_logged_and_fail_the_status_command() {
    let mut rig = Rig::with(0, &[]);
    assert!(rig.client("status").success().contains("none"));
    rig.endpoint(json!({ "forwardUrl": NOWHERE, "expectEverySeconds": 1 }));
    rig.receiver.logged("alert silent firing");
    assert!(rig.client("status").failure().contains("alerts are firing"));
    rig.receiver.logged("alert no_forwarder firing");
    rig.add_forwarder();
    rig.receiver.logged("alert no_forwarder resolved");
}
