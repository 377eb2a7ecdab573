//! Several alert URLs, each with its own form.

use crate::harness::*;

fn body(request: &Message) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

#[test]
fn each_service_gets_its_form_and_a_dead_one_holds_up_none() {
    let (dead, chats, app) =
        (App::behind(&Gate::default()), [(); 7].map(|()| App::always(200)), App::always(400));
    let forms = ["slack+", "googlechat+", "discord+", "teams+", "ntfy+", "telegram+", "pagerduty+"];
    let queries = ["", "", "", "", "", "?chat_id=-5", "?routing_key=key"];
    let urls = (0..7).map(|at| format!("{}{}", forms[at], chats[at].url(&format!("/{}", queries[at]))));
    let rig =
        Rig::with(1, &[("ALERT_URL", &format!("{}  {}", dead.url("/"), Vec::from_iter(urls).join(" ")))]);
    let endpoint = rig.relay(&app);
    rig.deliver(&endpoint, "x");
    let [slack, google, discord, teams, ntfy, telegram, _] =
        chats.each_ref().map(|chat| chat.received(1).remove(0));
    // The first two close what an earlier process may have left open.
    let paged = |count| Value::from_iter(chats[6].received(count).iter().map(body));
    let pager = chats[6].received(3).into_iter().find(|it| body(it)["event_action"] == "trigger").unwrap();
    let text = ntfy.text();
    assert!(
        text.starts_with("test: 1 delivery failed")
            && ntfy.header("content-type").unwrap().starts_with("text/plain")
    );
    assert_eq!([body(&slack), body(&google)], [json!({ "text": text }), json!({ "text": text })]);
    assert_eq!(
        (discord.target(), body(&discord)),
        ("/?wait=true", json!({ "content": text, "allowed_mentions": { "parse": [] } }))
    );
    body(&teams)["attachments"][0]["content"]["body"][0].has(json!({ "type": "TextBlock", "text": text }));
    assert_eq!(body(&telegram), json!({ "chat_id": "-5", "text": text }));
    body(&pager).has(json!({ "routing_key": "key", "event_action": "trigger" }));
    body(&pager)["payload"].has(json!({ "severity": "error" }));

    app.answer_from_now_on(200);
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({})).expect(200);
    let resolved =
        json!({ "routing_key": "key", "dedup_key": body(&pager)["dedup_key"], "event_action": "resolve" });
    assert_eq!(paged(4)[3], resolved);
    let error = rig.post("/api/alerts/test", json!({})).expect(200)["error"].text().to_owned();
    assert!(
        error.starts_with(&format!("127.0.0.1:{} in HOOKSHELF_ALERT_URL did not respond", dead.port)),
        "{error}"
    );
    assert_eq!(paged(6).each("event_action").list()[4..], ["trigger", "resolve"]);
}

#[test]
fn many_alerts_of_one_kind_are_one_message() {
    let (chat, app) = (App::always(200), App::always(400));
    let mut rig = Rig::with(0, &[("ALERT_URL", &chat.url("/"))]);
    let endpoint = rig.endpoint(json!({}));
    (0..30).for_each(|number| drop(rig.destination(&endpoint, &app, json!({ "name": number.to_string() }))));
    rig.deliver(&endpoint, "x");
    rig.add_forwarder();
    let about_failures =
        || Value::from_iter(chat.seen().iter().map(body).filter(|it| it["kind"] == "missed"));
    eventually("the message", || about_failures().get(0).cloned())
        .has(json!({ "endpointId": null, "count": 30 }));
    app.answer_from_now_on(200);
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({})).expect(200);
    until("the all clear", || about_failures().list().len() > 1);
    assert_eq!(about_failures().each("state"), json!(["firing", "resolved"]));
}
