use super::*;
use crate::rules::slots::*;

/// How many slots each gets, when each is an origin and a `maxConcurrency`, and has a long backlog.
fn shares(slots: &Slots, wanted: &[(usize, Option<usize>)]) -> Vec<usize> {
    let slot_request = |(index, &(origin, limit)): (usize, &(usize, Option<usize>))| {
        let url = DestinationUrl::parse(&format!("http://app:{}/{index}", origin + 1)).unwrap();
        let destination = destination(DestinationId(index as i64), |it| it.max_concurrency = limit);
        (SlotRequest::new(&destination, &url, 1), limit.unwrap_or(usize::MAX))
    };
    let dealt = slots.deal(&wanted.iter().enumerate().map(slot_request).collect::<Vec<_>>());
    (0..wanted.len()).map(|index| dealt.iter().filter(|it| **it == index).count()).collect()
}

#[test]
fn a_fixed_number_is_shared_evenly_but_for_the_last() {
    assert_eq!(shares(&Slots::new(10), &[(0, None)]), [9]);
    assert_eq!(shares(&Slots::new(50), &[(0, None), (0, Some(2)), (1, None)]), [24, 2, 23]);
    assert_eq!(shares(&Slots::new(2), &[(0, None); 3]), [1, 1, 0]);
}

#[test]
fn an_origin_gets_nine_and_beyond_that_each_destination_one_or_its_own_limit() {
    let automatic = Slots::automatic();
    assert_eq!(shares(&automatic, &[(0, None), (0, None), (1, None)]), [5, 4, 9]);
    assert_eq!(shares(&automatic, &[(0, None); 12]), [1; 12]);
    assert_eq!(shares(&automatic, &[(0, Some(40)), (1, Some(5000))]), [40, 959]);
}

#[test]
fn however_many_origins_hang_slots_are_left() {
    for origins in [100, 200, 500, 900] {
        let shares =
            shares(&Slots::automatic(), &(0..origins).map(|origin| (origin, None)).collect::<Vec<_>>());
        assert!(shares.iter().all(|share| *share > 0) && shares.iter().sum::<usize>() <= 990, "{origins}");
    }
    for (origins, most) in [(1, 128), (10, 910), (50, 990)] {
        let shares = shares(&Slots::automatic(), &Vec::from_iter((0..2000).map(|at| (at % origins, None))));
        assert!(shares.iter().sum::<usize>() <= most, "2,000 destinations at {origins} origins");
    }
}

#[test]
fn a_shared_body_counts_once_and_a_large_one_must_leave_room() {
    let (mut memory, body) = (Memory::default(), DeliveryId(1));
    (0..32).for_each(|_| memory.take(body, 25 << 20));
    assert!(!memory.is_tight());
    memory.take(DeliveryId(2), 64 << 20);
    let has_room = |size: i64, held| memory.has_room(DeliveryId(3), size, held);
    assert_eq!(
        [has_room(1024, 5), has_room(50 << 20, 0), has_room(1 << 20, 1), has_room(60 << 20, 0)],
        [true, true, false, false]
    );
    assert!(memory.has_room(body, 25 << 20, 1));
}

#[test]
fn only_an_app_that_accepts_quickly_and_has_no_limits_gets_runs() {
    let length = |mut slots: Slots, size, verdict, ms, edit: fn(&mut DestinationSettings)| {
        let (duration, response_headers) = (Duration::from_millis(ms), Default::default());
        let report = AttemptReport {
            verdict,
            duration,
            status_code: None,
            error: None,
            response_headers,
            response_body: None,
        };
        slots.plan_runs([(DestinationId(1), &LeaseOutcome::Attempted(report), duration, size)].into_iter());
        slots.run_length(&destination(DestinationId(1), edit))
    };
    let lengths =
        |size| [0, 2, 5, 30].map(|ms| length(Slots::automatic(), size, Verdict::Delivered, ms, |_| {}));
    assert_eq!(lengths(RunSize::Short), [4, 2, 1, 1]);
    assert_eq!(lengths(RunSize::Long), [48, 12, 5, 1]);
    for size in [RunSize::Short, RunSize::Long] {
        assert_eq!(length(Slots::automatic(), size, Verdict::Failed, 1, |_| {}), 1);
        assert_eq!(length(Slots::new(10), size, Verdict::Delivered, 1, |_| {}), 1);
        assert_eq!(
            length(Slots::automatic(), size, Verdict::Delivered, 1, |it| it.ordered = Ordered::All(true)),
            1
        );
        assert_eq!(
            length(Slots::automatic(), size, Verdict::Delivered, 1, |it| it.max_per_second = Some(5.0)),
            1
        );
    }
}
