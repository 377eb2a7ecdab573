//! Which requests count as repeats of an event, at ingest and in a recovery.

use crate::harness::*;

fn status_of(rig: &Rig, rest: &str, event: &str) -> Value {
    rig.send(&github(rest, SECRET, event, "{}")).expect(200)["status"].clone()
}

#[test]
fn one_event_id_at_another_query_or_sub_path_is_forwarded_too() {
    let (rig, app) = (Rig::new(), App::always(200));
    let endpoint = rig.endpoint(verified("github", &app));
    let send_to_each = || {
        ["?version=a", "?version=b", "/b", ""]
            .map(|rest| status_of(&rig, &format!("{endpoint}{rest}"), "evt_1"))
    };
    assert_eq!(send_to_each(), ["pending"; 4]);
    assert_eq!(send_to_each(), ["duplicate"; 4]);
    rig.drained(&endpoint);
    rig.delete(&format!("/api/endpoints/{endpoint}/deliveries")).expect(204);
    assert_eq!(send_to_each(), ["duplicate"; 4]);
    assert_eq!(status_of(&rig, &format!("{endpoint}?version=c"), "evt_1"), "pending");
    assert_eq!(rig.drained(&endpoint)["delivered"], 1);
    assert_eq!(app.count(), 5);
}

#[test]
fn an_event_that_a_replay_completed_stays_a_duplicate_after_its_deliveries_are_deleted() {
    let (rig, accepting, failing) = (Rig::new(), App::always(200), App::always(400));
    let endpoint = rig.endpoint(verified("github", &accepting));
    rig.change(&endpoint, json!({ "dedupe": "unless-failed" }));
    rig.destination(&endpoint, &failing, json!({}));
    status_of(&rig, &endpoint, "evt_1");
    rig.drained(&endpoint);
    failing.answer_from_now_on(200);
    rig.post(&format!("/api/endpoints/{endpoint}/replay"), json!({})).expect(200);
    rig.drained(&endpoint);
    rig.delete(&format!("/api/endpoints/{endpoint}/deliveries")).expect(204);
    assert_eq!(status_of(&rig, &endpoint, "evt_1"), "duplicate");
    assert_eq!([accepting.count(), failing.count()], [1, 2]);
}

#[test]
fn a_recovery_follows_the_endpoints_dedupe() {
    let (rig, app) = (Rig::new(), App::always(200));
    for (dedupe, released) in [("off", 2), ("always", 1)] {
        let endpoint = rig.endpoint(verified("github", &app));
        let refused = [(); 2].map(|()| rig.send(&github(&endpoint, "newer", "evt_1", "{}")).id());
        rig.change(&endpoint, json!({ "dedupe": dedupe, "secret": "newer" }));
        let counts = rig.post(&format!("/api/endpoints/{endpoint}/recover"), json!({})).expect(200);
        counts.has(json!({ "released": released, "duplicates": 2 - released }));
        assert_eq!(rig.drained(&endpoint)["delivered"], released);

        let original = rig.delivery(&refused[0]);
        let copy = rig.delivery(original["replays"][0].text());
        assert_eq!([&original["firstReceivedAt"], &copy["firstReceivedAt"]], [&original["receivedAt"]; 2]);
        assert!(copy["receivedAt"].millis() > original["receivedAt"].millis());
    }
}
