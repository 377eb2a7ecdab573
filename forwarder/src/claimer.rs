//! The forwarder's side of the database: waits for due work, then settles and claims.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{DeliveryId, Lease, LeaseOutcome, SettledForward};
use hookshelf_core::outbound::Claim;
use hookshelf_core::rules::concurrency::Signal;
use hookshelf_core::rules::count_within;
use hookshelf_core::rules::slots::{RunSize, Slots};
use hookshelf_process::settings::Settings;
use hookshelf_process::{Stop, clock};
use hookshelf_store::{Database, DatabaseKind, Durability, Result, StoreError, Wakeups, Writer};
use tokio::sync::mpsc::UnboundedSender;

use crate::messages::{ClaimerEvent, FinishedJob, ScriptWait, SendJob, SharedPayload};
use crate::presence::Presence;
use crate::send_thread::LARGEST_SMALL_BODY;

const REST_AFTER_ERROR: Duration = Duration::from_millis(250);
/// If due work could not be claimed, another forwarder is claiming it. That forwarder's commit ends this wait early.
const REST_AFTER_EMPTY_CLAIM: Duration = Duration::from_millis(20);
/// The claimer counts as busy while attempts end at least this often.
const BUSY_GAP: Duration = Duration::from_millis(1);
const BETWEEN_CLOCK_CHECKS: Duration = Duration::from_secs(1);
/// An attempt that is not settled is made again, so a stop waits this long for the database.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(10);

/// The most that one transaction settles, so that it ends within its timeout on a slow link.
const SETTLED_BYTES: i64 = 4 << 20;

pub(crate) struct SendQueues {
    pub small: UnboundedSender<Vec<SendJob>>,
    pub large: UnboundedSender<Vec<SendJob>>,
}

pub(crate) struct Claimer<'s> {
    settings: &'s Settings,
    queues: SendQueues,
    wakeups: Wakeups,
    /// Each ended attempt brings a look at the queues, so a busy claimer has no need of `wakeups`.
    is_busy: Arc<AtomicBool>,
    writer: Writer,
    slots: Slots,
    /// Whether a claim takes round trips to a database server.
    is_remote: bool,
    presence: Presence,
    started_at: Instant,
    /// The payloads of the attempts in flight, so that attempts with the same payload share one copy.
    payloads: HashMap<DeliveryId, Weak<SharedPayload>>,
    /// Attempts that have ended and are not settled yet.
    ended: Vec<(Claim, FinishedJob)>,
    /// How many of them one transaction takes. It is halved after a failure, which may be one attempt's alone.
    most_settled: usize,
    news: Sender<ClaimerEvent>,
    due_at: Option<Time>,
    /// When `due_at` was read. `None` if something has happened since.
    looked_at: Option<Instant>,
    clock_checked_at: Option<Instant>,
    /// An error that no retry will end.
    lasting_error: Option<StoreError>,
}

impl<'s> Claimer<'s> {
    pub(crate) fn open(
        settings: &'s Settings,
        database: &Database,
        queues: SendQueues,
        news: Sender<ClaimerEvent>,
    ) -> Result<Self> {
        let waker = news.clone();
        let wake = move |result| drop(waker.send(ClaimerEvent::Committed(result)));
        let is_busy = Arc::new(AtomicBool::new(false));
        let is_wanted = {
            let is_busy = is_busy.clone();
            move || !is_busy.load(Ordering::Relaxed)
        };
        let mut claimer = Self {
            settings,
            queues,
            presence: Presence::new(),
            started_at: Instant::now(),
            writer: Writer::open(database, Durability::Unsynced)?,
            wakeups: Wakeups::start(database, Duration::ZERO, is_wanted, wake)?,
            is_busy,
            slots: settings.batch_size.map_or_else(Slots::automatic, Slots::new),
            is_remote: database.kind() != DatabaseKind::Sqlite,
            payloads: HashMap::new(),
            ended: Vec::new(),
            most_settled: usize::MAX,
            news,
            due_at: None,
            looked_at: None,
            clock_checked_at: None,
            lasting_error: None,
        };
        // If the database is locked now, the first step tries again.
        let _ = claimer.report();
        Ok(claimer)
    }

    pub(crate) fn run(mut self, news: &Receiver<ClaimerEvent>, stop: &Stop) -> Result<()> {
        let (mut last_error, mut finished_at) = (None, None);
        loop {
            let is_stopping = stop.is_requested();
            let result = self.step(is_stopping);
            let is_finished = is_stopping && self.slots.used() == 0;
            let is_out_of_patience = is_finished
                && (self.ended.is_empty()
                    || finished_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AT_STOP);
            let wait = match result {
                Err(error) if is_out_of_patience || matches!(error, StoreError::Newer { .. }) => {
                    return Err(error);
                }
                Err(error) => {
                    if last_error.replace(error.clone()).as_ref() != Some(&error) {
                        log::error!("cannot claim or settle, and will keep trying: {error}");
                    }
                    // Sleep rather than wait on the channel, where any event would end the pause at once.
                    std::thread::sleep(REST_AFTER_ERROR);
                    Duration::ZERO
                }
                Ok(()) if is_finished && self.ended.is_empty() => {
                    // If this fails, the forwarder's entry expires, as that of a killed forwarder does.
                    let _ = self.writer.write(|txn| txn.forwarder_gone(&self.presence.id));
                    return Ok(());
                }
                Ok(()) => {
                    if last_error.take().is_some() {
                        log::info!("the database can be written again");
                    }
                    if self.ended.is_empty() { self.idle_time(is_stopping) } else { Duration::ZERO }
                }
            };
            let first = self.next_event(news, wait);
            first.into_iter().chain(news.try_iter()).for_each(|event| self.handle_event(event));
        }
    }

    /// Waits for an event. When attempts stop ending in quick succession, it has `wakeups` watch closely again.
    fn next_event(&self, news: &Receiver<ClaimerEvent>, mut wait: Duration) -> Option<ClaimerEvent> {
        if self.slots.used() > 0 {
            let gap = wait.min(BUSY_GAP);
            if let Ok(event) = news.recv_timeout(gap) {
                self.is_busy.fetch_or(matches!(event, ClaimerEvent::Ended { .. }), Ordering::Relaxed);
                return Some(event);
            }
            wait -= gap;
        }
        if self.is_busy.swap(false, Ordering::Relaxed) {
            self.wakeups.resume();
        }
        news.recv_timeout(wait).ok()
    }

    fn idle_time(&self, is_stopping: bool) -> Duration {
        let until_due =
            self.due_at.filter(|_| !is_stopping).map_or(Duration::MAX, |due_at| due_at.since(clock::now()));
        let until_report = self.presence.until_report(self.slots.used());
        until_due.min(until_report).min(self.settings.poll_interval).min(BETWEEN_CLOCK_CHECKS)
    }

    fn handle_event(&mut self, news: ClaimerEvent) {
        match news {
            ClaimerEvent::Ended { attempts, mut is_run_over } => {
                let now = self.started_at.elapsed();
                for (claim, end) in &attempts {
                    if let LeaseOutcome::Attempted(report) = &end.outcome
                        && let Some(signal) =
                            Signal::of(report, claim.settings().timeout(self.settings.forward_timeout))
                    {
                        self.slots.observe(claim, signal, report.duration, end.duration, now);
                    }
                }
                for (claim, outcome) in attempts {
                    if std::mem::take(&mut is_run_over) {
                        self.slots.release(&claim);
                    } else {
                        self.slots.release_body(&claim);
                    }
                    self.ended.push((claim, outcome));
                }
            }
            ClaimerEvent::ScriptHasRun(destination) => self.slots.script_has_run(destination),
            ClaimerEvent::Read(id, reply) => drop(reply.send(self.writer.read(|reader| reader.payload(id)))),
            ClaimerEvent::Committed(Err(error @ (StoreError::Newer { .. } | StoreError::Replaced))) => {
                self.lasting_error = Some(error);
            }
            ClaimerEvent::Committed(_) | ClaimerEvent::Stop => {}
        }
        self.looked_at = None;
    }

    /// Takes the write lock only if there is something to settle, to claim or to report.
    fn step(&mut self, is_stopping: bool) -> Result<()> {
        if let Some(error) = &self.lasting_error {
            return Err(error.clone());
        }
        if !self.ended.is_empty() || (!is_stopping && self.has_due_work()?) {
            self.settle_and_claim(is_stopping)?;
        }
        if is_stopping && self.slots.used() == 0 {
            return Ok(());
        }
        self.follow_clock()?;
        self.report()
    }

    fn has_due_work(&mut self) -> Result<bool> {
        if self.looked_at.is_none_or(|at| at.elapsed() >= self.settings.poll_interval) {
            self.due_at = self.writer.read(|reader| reader.next_due(&self.slots))?;
            self.looked_at = Some(Instant::now());
        }
        Ok(self.due_at.is_some_and(|due_at| due_at <= clock::now()))
    }

    fn follow_clock(&mut self) -> Result<()> {
        if self.clock_checked_at.is_some_and(|at| at.elapsed() < BETWEEN_CLOCK_CHECKS) {
            return Ok(());
        }
        if self.writer.read(|reader| reader.has_clock_gone_back(clock::now()))? {
            self.writer.write_with_retries(|txn| txn.follow_clock())?;
        }
        self.clock_checked_at = Some(Instant::now());
        Ok(())
    }

    fn report(&mut self) -> Result<()> {
        let in_flight = self.slots.used();
        if self.presence.until_report(in_flight).is_zero() {
            let limits = self.slots.report_limits(self.started_at.elapsed());
            self.writer.write(|txn| txn.forwarder_seen(&self.presence.id, in_flight, &limits))?;
            self.presence.note_report(in_flight);
        }
        Ok(())
    }

    /// Long runs are for where commits cost most: a claim takes round trips, attempts end one by one behind a script, or
    /// each settled attempt releases its subject's next, whose rows lie all over the file.
    fn plan_runs(&mut self) {
        self.slots.plan_runs(self.ended.iter().map(|(claim, end)| {
            let settings = claim.settings();
            let is_long = self.is_remote || settings.transform.is_some() || settings.ordered.is_on();
            let size = if is_long { RunSize::Long } else { RunSize::Short };
            (claim.lease.destination, &end.outcome, end.duration, size)
        }));
    }

    /// How many of the ended attempts to settle next.
    fn batch_length(&self) -> usize {
        let sizes = self.ended.iter().take(self.most_settled).map(|(_, end)| end.bytes() as i64);
        count_within(sizes, SETTLED_BYTES)
    }

    /// Makes the next batch smaller, and puts this one last.
    fn divide_batch(&mut self, length: usize, error: &StoreError) {
        let mut batch: Vec<_> = self.ended.drain(..length).collect();
        if let StoreError::Unreachable(_) = error {
            // The transaction may have committed, so never give back an unstarted attempt twice. The next claim reuses
            // its attempt number, and a repeat could cancel another forwarder's lease.
            batch.retain(|(_, ending)| matches!(ending.outcome, LeaseOutcome::Attempted(_)));
        }
        for (_, ending) in batch.iter_mut().filter(|(claim, _)| length == 1 && claim.until < clock::now()) {
            // It has failed on its own until its lease ended. Its result matters more than what is attached.
            ending.attachments = Default::default();
        }
        self.ended.extend(batch);
        self.most_settled = length.div_ceil(2).max(1);
    }

    fn settle_and_claim(&mut self, is_stopping: bool) -> Result<()> {
        self.plan_runs();
        let (length, asked_at) = (self.batch_length(), clock::now());
        let batch = self.ended[..length].iter();
        let ended: Vec<(Lease, &LeaseOutcome)> =
            batch.clone().map(|(claim, ending)| (claim.lease, &ending.outcome)).collect();
        let attached: Vec<_> = batch.map(|(claim, ending)| (claim.lease, &ending.attachments)).collect();
        // Nothing is claimed while results wait, since their memory counts against no limit.
        let slots = (!is_stopping && length == self.ended.len()).then_some(&self.slots);
        let result = self.writer.settle_and_claim(&ended, &attached, slots, self.settings.lease);
        let (settled, claims) = result.inspect_err(|error| self.divide_batch(length, error))?;
        self.most_settled = self.most_settled.saturating_mul(2);
        for ((claim, ending), settled) in self.ended.drain(..length).zip(settled) {
            log_settled(&claim, &ending.outcome, settled);
        }
        let claims = claims?;
        let is_empty = claims.is_empty();
        self.start(claims)?;
        if is_empty && self.due_at.is_some_and(|due_at| due_at < asked_at) {
            self.due_at = Some(clock::now() + REST_AFTER_EMPTY_CLAIM);
        }
        Ok(())
    }

    /// Hands the claims to the send threads. Small bodies are read here, after the commit, so that other writers do not
    /// wait for them. If that read fails, the send thread tries again.
    fn start(&mut self, claims: Vec<Claim>) -> Result<()> {
        let Self { writer, slots, payloads, queues, settings, news, .. } = self;
        if payloads.len() > 2 * slots.used() {
            payloads.retain(|_, payload| payload.strong_count() > 0);
        }
        let (mut jobs, mut unread) = (Vec::new(), Vec::new());
        for claim in claims {
            let known = payloads.entry(claim.payload_key()).or_default();
            if known.strong_count() == 0 && claim.size <= LARGEST_SMALL_BODY {
                unread.push(jobs.len());
            }
            let payload = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&payload);
            let lease_end =
                Instant::now() + claim.until.since(clock::now()).min(claim.settings().lease(settings.lease));
            jobs.push(SendJob { claim, payload, lease_end, script_wait: None });
        }
        let hand_over = |slots: &mut Slots, jobs: Vec<SendJob>| {
            let mut runs: BTreeMap<usize, Vec<SendJob>> = BTreeMap::new();
            jobs.into_iter().for_each(|job| runs.entry(job.claim.run).or_default().push(job));
            for mut run in runs.into_values() {
                run[0].script_wait = slots
                    .take(&run[0].claim)
                    .then(|| ScriptWait(run[0].claim.lease.destination, news.clone()));
                run[1..].iter().for_each(|job| slots.take_body(&job.claim));
                let queue =
                    if run[0].claim.size <= LARGEST_SMALL_BODY { &queues.small } else { &queues.large };
                let _ = queue.send(run);
            }
        };
        let due_at = writer.read(|reader| {
            let read =
                reader.payloads(&unread.iter().map(|index| &jobs[*index].claim).collect::<Vec<_>>())?;
            unread.iter().zip(read).for_each(|(index, payload)| jobs[*index].payload.put(payload));
            hand_over(slots, std::mem::take(&mut jobs));
            reader.next_due(slots)
        });
        hand_over(slots, jobs);
        (self.due_at, self.looked_at) = (due_at?, Some(Instant::now()));
        Ok(())
    }
}

/// Logs an attempt's result without its URL or its response's text, since either may hold a secret.
fn log_settled(claim: &Claim, outcome: &LeaseOutcome, settled: SettledForward) {
    let LeaseOutcome::Attempted(report) = outcome else { return };
    let level = match settled {
        SettledForward::Finished(Status::Failed | Status::Dead) | SettledForward::Superseded => {
            log::Level::Warn
        }
        _ => log::Level::Debug,
    };
    log::log!(
        level,
        "delivery {} to {}, attempt {}: {} in {} ms; {}",
        claim.lease.delivery,
        claim.lease.destination,
        claim.lease.attempt,
        report.status_code.map_or("no response".into(), |code| code.to_string()),
        report.duration.as_millis(),
        match settled {
            SettledForward::Finished(status) => status.to_string(),
            SettledForward::DueAt(due_at) => format!("due again at {due_at}"),
            SettledForward::Superseded =>
                "not recorded, as its lease was taken over or it was deleted".into(),
        },
    );
}
