//! An event reaches each app once, however it comes again.

use crate::harness::*;

#[test]
fn a_repeat_or_a_replay_goes_only_to_those_that_missed_it() {
    let (rig, good, bad) = (Rig::new(), App::always(200), App::always(400));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET }));
    let send = || rig.finished(&rig.send(&github(&endpoint, SECRET, "1", "{}")).id());
    let replay = |id: &Value| rig.finished(rig.replay(id.text(), json!({})).expect(201)["id"].text());
    assert_eq!(send()["status"], "captured");
    rig.destination(&endpoint, &good, json!({ "name": "good" }));
    rig.destination(&endpoint, &bad, json!({ "name": "bad" }));
    replay(&send()["id"]);
    assert_eq!([good.count(), bad.count()], [1, 2]);
    bad.answer_from_now_on(200);
    let last = send();
    assert_eq!([good.count(), bad.count()], [1, 3]);
    assert_eq!((&send()["status"], &rig.counts(&endpoint)["unresolved"]), (&json!("duplicate"), &json!(0)));
    replay(&last["id"]);
    assert_eq!([good.count(), bad.count()], [2, 4]);
}

#[test]
fn an_id_counts_within_its_topic() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("azure-event-grid", &app));
    let statuses = [("a", 1), ("b", 1), ("a", 2), ("a", 1)].map(|(topic, time)| {
        let body = json!([{ "id": "1", "topic": topic, "eventType": "x", "eventTime": format!("2026-01-0{time}T00:00:00Z") }]);
        rig.finished(&rig.deliver(&format!("{endpoint}?token={SECRET}"), body.to_string()))["status"].clone()
    });
    assert_eq!(statuses, ["delivered", "delivered", "delivered", "duplicate"]);
}

#[test]
fn a_request_with_no_event_id_is_recovered_once() {
    let (rig, app) = (Rig::new(), App::always(200));
    for (dedupe, released) in [(Value::Null, 2), (json!("off"), 7)] {
        let mut fields = verified("hmac", &app);
        fields["scheme"] = json!({ "header": "X-Signature" });
        let endpoint = rig.endpoint(fields);
        rig.change(&endpoint, json!({ "secret": "wrong", "dedupe": dedupe }));
        for body in ["a"; 6].into_iter().chain(["b"]) {
            rig.send(
                &inbound(&endpoint).with("X-Signature", hex_hmac(SECRET, &[body.as_bytes()])).body(body),
            )
            .error(401);
        }
        rig.change(&endpoint, json!({ "secret": SECRET }));
        assert_eq!(
            rig.post(&format!("/api/endpoints/{endpoint}/recover"), json!({})).expect(200)["released"],
            released
        );
    }
}

#[test]
fn a_body_after_a_204_is_not_taken_for_the_next_response() {
    use std::io::{BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (rig, (sender, seen)) = (Rig::new(), std::sync::mpsc::channel());
    let endpoint =
        rig.endpoint(json!({ "forwardUrl": format!("http://{}/", listener.local_addr().unwrap()) }));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let sender = sender.clone();
            std::thread::spawn(move || {
                // The stray body comes as late as it can: once the next request is there.
                let mut stray = "";
                while let Some(request) = Message::read(&mut stream) {
                    sender.send(request.text()).unwrap();
                    let _ = write!(stream.get_mut(), "{stray}HTTP/1.1 204 X\r\ncontent-length: 2\r\n\r\n");
                    stray = "ok";
                }
            });
        }
    });
    (0..6).for_each(|number| drop(rig.finished(&rig.deliver(&endpoint, number.to_string()))));
    assert_eq!(seen.try_iter().collect::<Vec<_>>().concat(), "012345");
}

#[test]
fn a_slow_script_uses_up_no_attempt() {
    let (rig, app) =
        (Rig::with(0, &[("FORWARD_TIMEOUT_MS", "1000"), ("LEASE_MS", "1500")]), App::always(200));
    let (mut rig, script) =
        (rig, "function handler(w) { for (const end = Date.now() + 50; Date.now() < end; ); return w }");
    let endpoint = rig.endpoint(json!({}));
    rig.destination(&endpoint, &app, json!({ "transform": script, "maxConcurrency": 300 }));
    rig.flood(&endpoint, 200);
    rig.add_forwarder();
    rig.drained(&endpoint).has(json!({ "delivered": 200, "dead": 0 }));
}
