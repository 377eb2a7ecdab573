//! Dead letters drain by themselves. **Retry now** stands in for the wait.

use crate::harness::*;

fn retry_now(rig: &Rig, endpoint: &str) {
    let id = rig.read_endpoint(endpoint)["destinations"][0]["id"].clone();
    rig.post(&format!("/api/destinations/{}/retry", id.text()), json!({})).expect(204);
}

fn failures(rig: &Rig) -> Value {
    rig.get("/api/failures").expect(200)["failures"].clone()
}

#[test]
fn a_failed_probe_adds_nothing_and_an_accepted_one_brings_the_rest_once() {
    let (mut rig, app) = (Rig::with(2, &[]), App::always(404));
    let mut second = rig.scratch.run(&["receiver"]);
    second.port(LISTENING);
    let endpoint = rig.endpoint(json!({ "forwardUrl": app.url("/") }));
    rig.flood(&endpoint, 600);
    let before = rig.drained(&endpoint);
    assert!(failures(&rig)[0]["nextProbeAt"].is_string());

    retry_now(&rig, &endpoint);
    let probe = app.received(601)[600].id();
    until("its result", || rig.delivery(&probe)["attemptHistory"][1]["statusCode"] == 404);
    assert_eq!((rig.counts(&endpoint), failures(&rig).each("count")), (before, json!([600])));

    app.answer_from_now_on(200);
    retry_now(&rig, &endpoint);
    app.received(602);
    rig.restart_receiver(Signal::KILL);
    until("the replay", || rig.counts(&endpoint)["delivered"] == 600);
    let mut bodies: Vec<usize> = app.seen()[601..].iter().map(|it| it.text().parse().unwrap()).collect();
    bodies.sort();
    assert_eq!(bodies, Vec::from_iter(0..600));
    assert_eq!((failures(&rig), &rig.counts(&endpoint)["unresolved"]), (json!([]), &json!(0)));
}

#[test]
fn a_replay_by_hand_leaves_no_other_copy_to_be_probed() {
    let (rig, app) = (Rig::new(), App::always(404));
    let endpoint = rig.endpoint(json!({ "forwardUrl": app.url("/") }));
    let first = rig.finished(&rig.deliver(&endpoint, "x"))["id"].clone();
    for status in [404, 200] {
        app.answer_from_now_on(status);
        rig.finished(rig.replay(first.text(), json!({})).expect(201)["id"].text());
    }
    assert_eq!((failures(&rig), &rig.counts(&endpoint)["unresolved"]), (json!([]), &json!(0)));
}

#[test]
fn it_leaves_alone_the_apps_own_verdict_and_what_the_user_has_decided() {
    let (rig, missing, refusing) = (Rig::new(), App::always(404), App::always(422));
    let endpoint = rig.endpoint(json!({}));
    let own_policy = json!({ "maxAttempts": 2 });
    let cases = [
        (&missing, json!({ "name": "usual" }), true),
        (&missing, json!({ "name": "asked", "retry": own_policy, "autoReplay": true }), true),
        (&missing, json!({ "name": "own policy", "retry": own_policy }), false),
        (&missing, json!({ "name": "off", "autoReplay": false }), false),
        (&missing, json!({ "name": "ordered", "ordered": true }), false),
        (&refusing, json!({ "name": "verdict" }), false),
    ]
    .map(|(app, fields, is_probed)| (rig.destination(&endpoint, app, fields), is_probed));
    rig.finished(&rig.deliver(&endpoint, "x"));
    for group in failures(&rig).list() {
        let case = cases.iter().find(|(path, _)| path.ends_with(group["destinationId"].text())).unwrap();
        assert_eq!(group["nextProbeAt"].is_string(), case.1, "{}", rig.get(&case.0).text());
    }
    assert_eq!(failures(&rig).list().len(), cases.len());
}
