//! An endpoint's own retention.

use super::*;

#[test]
fn it_takes_the_place_of_the_setting_whether_longer_or_shorter() {
    for (setting, own) in [("1", 3600), ("3600", 1), ("", 1)] {
        let rig = Rig::with(1, &[("RETENTION_SECONDS", setting)]);
        let (special, usual) = (rig.endpoint(json!({ "retentionSeconds": own })), rig.endpoint(json!({})));
        let (kept, removed) = if own == 1 { (&usual, &special) } else { (&special, &usual) };
        // More than a batch stands in front of what must go.
        rig.flood(kept, 450);
        rig.flood(removed, 250);
        rig.change(removed, json!({ "forwardUrl": App::always(400).url("/") }));
        rig.finished(&rig.deliver(removed, "unresolved"));
        until("retention", || rig.counts(removed)["captured"] == 0);
        assert_eq!(
            (&rig.counts(kept)["captured"], &rig.counts(removed)["unresolved"]),
            (&json!(450), &json!(1))
        );
        rig.client(&format!("endpoints set {kept} --retention-seconds 1")).success();
        until("the new retention", || rig.counts(kept)["captured"] == 0);
    }
}
