use Status::*;

use super::*;
use crate::rules::status::{MakesUpFor, mark_replayed, refresh};

fn with_role(forward: ForwardRow, change: fn(&mut DestinationRole)) -> ForwardRow {
    let mut role = forward.role;
    change(&mut role);
    ForwardRow { role, ..forward }
}

#[test]
fn the_worst_forward_decides_and_a_listener_only_when_it_is_alone() {
    let pulled = |status| with_role(forward(B, status), |role| role.is_pull = true);
    let one_off = with_role(forward(A, Failed), |role| role.is_one_off = true);
    for (forwards, status, is_unresolved, is_finished) in [
        (vec![forward(A, Delivered), forward(B, Failed)], Failed, true, false),
        (vec![forward(A, Dead), forward(B, Pending)], Pending, false, false),
        (vec![forward(A, Delivered), pulled(Dead)], Delivered, false, true),
        (vec![forward(A, Delivered), pulled(Pending)], Delivered, false, false),
        (vec![pulled(Dead)], Dead, true, false),
        (vec![one_off], Failed, false, true),
    ] {
        let row = delivery(1, &forwards).row;
        assert_eq!(
            (row.status, row.is_unresolved, row.finished_at.is_some()),
            (status, is_unresolved, is_finished)
        );
    }
}

#[test]
fn only_a_replay_to_everywhere_makes_up_for_a_deleted_destination() {
    for (copy, is_unresolved) in [(MakesUpFor::Only(&[A]), true), (MakesUpFor::Everywhere(&[A]), false)] {
        let mut missed =
            delivery(1, &[forward(A, Dead), with_role(forward(B, Failed), |role| role.is_deleted = true)]);
        mark_replayed(&mut missed, copy);
        refresh(&mut missed, NOW);
        assert_eq!((missed.row.status, missed.row.is_unresolved), (Dead, is_unresolved));
    }
}
