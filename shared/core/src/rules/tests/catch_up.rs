use std::time::Duration;

use hookshelf_base::Time;

use crate::rules::catch_up::{CatchUp, LEASE, RunKind, Window};

const NOW: Time = Time(1_790_000_000_000);
const MINUTE: Duration = Duration::from_secs(60);
const TTL: Duration = Duration::from_secs(6000 * 60);

fn ago(minutes: u32) -> Time {
    NOW - MINUTE * minutes
}

#[test]
fn it_is_due_at_a_start_and_every_five_minutes_unless_another_has_it() {
    let ran = |started_at| CatchUp { started_at, ..Default::default() };
    assert!(ran(ago(2)).is_due(ago(1), NOW) && ran(ago(5)).is_due(ago(9), NOW));
    assert!(!ran(ago(4)).is_due(ago(9), NOW));
    assert!(!CatchUp { lease_until: NOW + LEASE, ..ran(ago(9)) }.is_due(ago(1), NOW));
    // The clock has gone back an hour.
    let ahead = NOW + MINUTE * 60;
    assert!(CatchUp { lease_until: ahead, ..ran(ahead) }.is_due(ahead, NOW));
    assert!(!ran(NOW).is_due(ahead, NOW));
}

#[test]
fn it_looks_back_no_further_than_ids_are_remembered_and_later_only_at_what_is_new() {
    let mut state = CatchUp { set_at: ago(100), ..Default::default() };
    let (whole, from) =
        (RunKind::Asked { since: None }, |state: &CatchUp, kind| state.window(kind, TTL, NOW).list_from);
    assert_eq!((from(&state, RunKind::ByItself), from(&state, whole)), (ago(100), ago(5940)));
    assert_eq!(from(&state, RunKind::Asked { since: Some(ago(9000)) }), ago(5940));

    state.note_listed(RunKind::ByItself, ago(10));
    let window = Window { oldest: ago(5940), list_from: ago(15), new_from: ago(10) };
    assert_eq!((state.window(RunKind::ByItself, TTL, NOW), from(&state, whole)), (window, ago(5940)));
    state.note_listed(whole, ago(2));
    state.note_listed(RunKind::Asked { since: Some(ago(1)) }, NOW);
    assert_eq!((from(&state, whole), from(&state, RunKind::DryRun { since: None })), (ago(7), ago(5940)));
}

#[test]
fn the_alert_takes_half_an_hour_of_failures_with_no_success_between() {
    let mut state = CatchUp::default();
    for (error, minutes) in [(true, 60), (false, 40), (true, 30), (true, 5)] {
        state.finish(error.then(|| "revoked".into()), ago(minutes));
    }
    assert_eq!((state.alert_since(ago(1)), state.alert_since(NOW)), (None, Some(ago(30))));
    assert_eq!(state.shown.last_at, Some(ago(40)));
}

#[test]
fn by_itself_it_spreads_five_asks_over_a_day() {
    let mut asked: Vec<u32> = Vec::new();
    for minutes in (0..5000).step_by(5) {
        let at = |minutes: u32| NOW + MINUTE * minutes;
        let is_due =
            RunKind::ByItself.asks_again(asked.len() as u32, asked.last().copied().map(at), at(minutes));
        asked.extend(is_due.then_some(minutes));
    }
    assert_eq!(asked, [0, 5, 35, 275, 1715]);
}
