use super::*;
use crate::rules::schedule::*;

fn waiting(delivery: i64, attempts: u32, is_leased: bool, at: Time) -> QueuedForward {
    let key = ForwardKey { delivery: DeliveryId(delivery), destination: A };
    QueuedForward { key, attempts, is_leased, next_attempt_at: at }
}

/// Delivery 1 waits for a retry, 2 is in an attempt, and 3 and 4 were never tried.
fn fronts() -> QueueFronts {
    QueueFronts {
        retries: vec![waiting(1, 1, false, NOW + SECOND * 5)],
        leased: vec![waiting(2, 1, true, NOW + SECOND * 60)],
        untried: vec![waiting(3, 0, false, NOW), waiting(4, 0, false, NOW + SECOND * 3600)],
        ..QueueFronts::default()
    }
}

/// What may start now, and in how many seconds the destination is due and open to new arrivals.
fn judge(destination: &Destination) -> (Vec<i64>, Option<u64>, Option<u64>) {
    let Schedule { due_at, open_at } = schedule(destination, &fronts(), NOW);
    let due =
        due_forwards(destination, &fronts(), 9, NOW).iter().map(|forward| forward.key.delivery.0).collect();
    (due, due_at.map(|at| at.since(NOW).as_secs()), open_at.map(|at| at.since(NOW).as_secs()))
}

#[test]
fn each_limit_holds_back_what_it_should() {
    assert_eq!(judge(&destination(A, |_| {})), (vec![3, 4], Some(0), Some(0)));
    assert_eq!(judge(&destination(A, |it| it.paused = true)), (vec![], None, None));
    assert_eq!(judge(&destination(A, |it| it.max_concurrency = Some(2))), (vec![3], Some(0), Some(0)));
    assert_eq!(judge(&destination(A, |it| it.max_concurrency = Some(1))), (vec![], Some(60), Some(60)));
    assert_eq!(judge(&destination(A, |it| it.ordered = Ordered::All(true))), (vec![], Some(60), Some(60)));
}

#[test]
fn a_rate_spaces_the_turns() {
    let mut limited = destination(A, |it| it.max_per_second = Some(0.5));
    assert_eq!([(); 2].map(|()| take_turn(&mut limited, NOW)), [true, false]);
    assert_eq!((judge(&limited).1, take_turn(&mut limited, NOW + SECOND * 2)), (Some(2), true));
}

#[test]
fn the_third_lost_attempt_in_a_row_is_the_last() {
    let mut forward = ForwardRow { attempts: 0, ..forward(A, Status::Pending) };
    let statuses = [(); 4].map(|()| {
        lease(&mut forward, NOW);
        (forward.status, forward.attempts)
    });
    assert_eq!(
        statuses,
        [(Status::Pending, 1), (Status::Pending, 2), (Status::Pending, 3), (Status::Dead, 3)]
    );
}

#[test]
fn only_a_real_step_back_moves_the_times() {
    let mut activity = Activity { scheduled_at: NOW, next_probe_at: NOW + SECOND, ..Default::default() };
    assert_eq!([NOW + SECOND, NOW - SECOND / 2].map(|now| clock_step(&activity, now)), [None; 2]);
    let now = NOW - SECOND * 3600;
    let step = clock_step(&activity, now).unwrap();
    follow_clock(&mut activity, step);
    assert_eq!((activity.next_probe_at, clock_step(&activity, now)), (now + SECOND, None));
}
