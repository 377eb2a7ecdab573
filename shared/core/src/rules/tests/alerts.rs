use super::*;
use crate::rules::alerts::{AlertRecord, Audience, Condition};

const MINUTE: Duration = Duration::from_secs(60);

fn condition(kind: AlertKind, groups: &[i64]) -> Condition {
    let alert =
        Alert { kind, endpoint_id: None, destination_id: None, since: NOW, count: 1, text: "bad".into() };
    Condition { alert, all_clear: "good".into(), groups: groups.iter().copied().map(FailureKey).collect() }
}

/// The minutes at which the chat is told, if the condition holds through all of these.
fn told(record: &mut AlertRecord, condition: &Condition, minutes: std::ops::Range<u32>) -> Vec<u32> {
    minutes.filter(|minute| record.hold(condition, true, NOW + MINUTE * *minute).chat).collect()
}

#[test]
fn an_old_dead_letter_hides_no_new_incident() {
    let (old, new) = (condition(AlertKind::Missed, &[1]), condition(AlertKind::Missed, &[1, 2]));
    let mut record = AlertRecord::new(&old);
    assert_eq!(told(&mut record, &old, 0..5), [1]);
    assert_eq!(told(&mut record, &new, 5..100), [16]);
    assert_eq!(told(&mut record, &old, 100..101), [0; 0]);
    assert_eq!(told(&mut record, &new, 101..200), [101]);
    assert_eq!(record.end(), Audience { log: true, chat: true });
}

#[test]
fn only_a_delivery_that_blocks_for_a_minute_is_announced() {
    let blocked_by = |delivery| condition(AlertKind::Blocked, &[delivery]);
    let mut record = AlertRecord::new(&blocked_by(0));
    for minute in 0..10 {
        assert_eq!(told(&mut record, &blocked_by(minute.into()), minute..minute + 1), [0; 0]);
    }
    assert_eq!(told(&mut record, &blocked_by(9), 10..60), [10]);
}

#[test]
fn strangers_cause_one_message_an_hour_at_most() {
    let refused = condition(AlertKind::Refused, &[]);
    let mut record = AlertRecord::new(&refused);
    assert_eq!(told(&mut record, &refused, 0..15), [1]);
    assert!(record.end().chat && !record.can_be_forgotten(NOW + MINUTE * 20));
    assert_eq!(told(&mut record, &refused, 20..35), [0; 0]);
    assert_eq!(record.end(), Audience { log: true, chat: false });
    assert_eq!(told(&mut record, &refused, 50..200), [61]);
}

#[test]
fn a_forwarders_restart_is_not_announced() {
    let gone = condition(AlertKind::NoForwarder, &[]);
    let mut record = AlertRecord::new(&gone);
    for now in [NOW, NOW + SECOND * 3] {
        assert_eq!(record.hold(&gone, true, now), Audience::default());
    }
    assert_eq!(record.end(), Audience::default());
}

#[test]
fn a_disk_is_low_under_a_tenth_and_under_two_gibibytes() {
    let is_low = |(free, total): (u64, u64)| {
        crate::rules::alerts::DiskSpace { free: free << 20, total: total << 20 }.is_low()
    };
    assert_eq!(
        [(900, 10_000), (1100, 10_000), (2000, 500_000), (2100, 500_000)].map(is_low),
        [true, false, true, false]
    );
}
