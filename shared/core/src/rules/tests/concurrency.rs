//! The limit, against simulated apps that always have a backlog.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use rand::prelude::*;

use crate::rules::concurrency::{Limit, Signal};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// For each second: how many were accepted, how many were not, and the most in flight.
struct Trial(Vec<[usize; 3]>);

impl Trial {
    /// `app` gets the time and how many are in flight with this one. It gives its response, and how long that takes.
    fn run(seconds: u32, mut app: impl FnMut(Duration, usize) -> (Signal, Duration)) -> Self {
        let mut now = Duration::ZERO;
        let (mut limit, mut ends, mut counts) =
            (Limit::new(now), BinaryHeap::new(), vec![[0; 3]; seconds as usize]);
        while let Some([accepted, others, most]) = counts.get_mut(now.as_secs() as usize) {
            while ends.len() < limit.present.limit {
                let (signal, latency) = app(now, ends.len() + 1);
                ends.push(Reverse((now + latency, latency, signal as usize)));
                *(if signal == Signal::Accepted { &mut *accepted } else { &mut *others }) += 1;
            }
            *most = ends.len().max(*most);
            let Reverse((end, latency, signal)) = ends.pop().unwrap();
            now = end;
            let signal = [Signal::Accepted, Signal::Failed, Signal::Overloaded, Signal::TimedOut][signal];
            limit.observe(signal, latency, ends.len() + 1, now);
        }
        Self(counts)
    }

    /// Accepted and not accepted a second, and the most in flight.
    fn over(&self, seconds: std::ops::Range<usize>) -> [usize; 3] {
        let column = |at: usize| self.0[seconds.clone()].iter().map(move |it| it[at]);
        [
            column(0).sum::<usize>() / seconds.len(),
            column(1).sum::<usize>() / seconds.len(),
            column(2).max().unwrap(),
        ]
    }
}

/// A fixed number of workers behind a queue.
fn pool(
    workers: usize,
    mut work: impl FnMut(Duration) -> Duration,
) -> impl FnMut(Duration, usize) -> (Signal, Duration) {
    let mut free_at = vec![Duration::ZERO; workers];
    move |now, _| {
        let worker = free_at.iter_mut().min().unwrap();
        *worker = now.max(*worker) + work(now);
        (Signal::Accepted, *worker - now)
    }
}

/// From a third of `typical` to three times it, and now and then twenty times.
fn noisy(seed: u64, typical: Duration) -> impl FnMut(Duration) -> Duration {
    let mut random = StdRng::seed_from_u64(seed);
    move |_| {
        let bell: f64 = (0..3).map(|_| random.random_range(-0.37..0.37)).sum();
        typical.mul_f64(if random.random_bool(0.02) { 20.0 } else { bell.exp() })
    }
}

#[test]
fn a_roomy_app_gets_128_within_a_second() {
    let trial = Trial::run(5, |_, _| (Signal::Accepted, MS * 50));
    assert_eq!((trial.over(0..1)[2], trial.over(1..5)), (128, [2560, 0, 128]));
}

#[test]
fn a_pool_is_kept_busy_and_its_queue_short() {
    for work in [5, 50, 500] {
        let [rate, _, most] = Trial::run(300, pool(4, |_| MS * work)).over(0..300);
        assert!(rate >= 3960 / work as usize && most <= 18, "{work} ms: {rate} a second, {most} at once");
    }
    let [rate, _, most] = Trial::run(60, pool(40, |_| MS * 50)).over(10..60);
    assert!(rate >= 790 && most <= 80, "{rate} a second, {most} at once");
}

#[test]
fn an_app_that_sheds_load_gets_about_what_it_takes() {
    for room in [1, 3, 20] {
        let mut ends: Vec<Duration> = Vec::new();
        let app = |now: Duration, _| {
            ends.retain(|end| *end > now);
            if ends.len() < room {
                (Signal::Accepted, *ends.push_mut(now + MS * 50) - now)
            } else {
                (Signal::Overloaded, MS)
            }
        };
        let [rate, shed, _] = Trial::run(120, app).over(10..120);
        assert!(rate >= room * 17 && shed * 50 <= rate, "{room}: {rate} a second, and {shed} shed");
    }
}

#[test]
fn noise_neither_starves_a_roomy_app_nor_floods_a_pool() {
    for seed in 0..10 {
        let (mut latency, mut random) = (noisy(seed, MS * 50), StdRng::seed_from_u64(seed));
        let roomy = |now, _| {
            (if random.random_bool(0.01) { Signal::Overloaded } else { Signal::Accepted }, latency(now))
        };
        let [rate, ..] = Trial::run(30, roomy).over(0..30);
        let [pool_rate, _, most] = Trial::run(120, pool(4, noisy(seed, MS * 50))).over(0..120);
        assert!(
            rate > 1200 && pool_rate >= 50 && most <= 24,
            "seed {seed}: {rate}; {pool_rate} with {most} at once"
        );
    }
}

#[test]
fn an_app_that_slows_down_halfway_gets_fewer_only_if_that_helps() {
    let later = |now: Duration| now > SECOND * 30;
    let roomy = Trial::run(60, |now, _| (Signal::Accepted, MS * if later(now) { 200 } else { 50 }));
    assert_eq!(roomy.over(50..60), [640, 0, 128]);

    let (mut wide, mut narrow) = (pool(200, |_| MS * 50), pool(4, |_| MS * 50));
    let [rate, _, most] =
        Trial::run(90, |now, at| if later(now) { narrow(now, at) } else { wide(now, at) }).over(60..90);
    assert!(rate >= 76 && most <= 24, "{rate} a second, {most} at once");
}

#[test]
fn failures_of_some_events_do_not_keep_it_low_after_an_overload() {
    for failing_share in [0.15, 0.9] {
        let mut random = StdRng::seed_from_u64(1);
        let app = |now, _| match () {
            () if now < SECOND * 5 => (Signal::Overloaded, MS * 50),
            () if random.random_bool(failing_share) => (Signal::Failed, MS * 50),
            () => (Signal::Accepted, MS * 50),
        };
        let trial = Trial::run(40, app);
        assert!(trial.over(4..5)[2] == 1 && trial.over(30..40)[2] >= 9, "{failing_share}");
    }
}

#[test]
fn it_does_not_rise_while_scripts_are_what_attempts_wait_for() {
    let mut limit = Limit::new(Duration::ZERO);
    for number in 0..1000 {
        if number % 4 != 0 {
            limit.note_held_up();
        }
        limit.observe(Signal::Accepted, MS, 9, MS * number);
    }
    assert_eq!(limit.present.limit, 9);
}

#[test]
fn timeouts_bring_it_down_to_one_and_it_comes_back() {
    let hangs = |now: Duration, _| {
        if now < SECOND * 100 { (Signal::TimedOut, SECOND * 10) } else { (Signal::Accepted, MS * 50) }
    };
    let trial = Trial::run(130, hangs);
    assert_eq!([trial.over(80..100)[2], trial.over(115..130)[2]], [1, 128]);
    assert_eq!(Trial::run(10, |_, _| (Signal::Failed, MS * 50)).over(0..10)[2], 9);
}
