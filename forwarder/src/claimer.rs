//! The forwarder's side of the database: waits for due work, then settles and claims in one
//! transaction.

use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use hookshelf_shared::Stop;
use hookshelf_shared::model::{Status, Time};
use hookshelf_shared::outbound::Outbound;
use hookshelf_shared::settings::Settings;
use hookshelf_shared::store::{
    Claim, Database, Durability, Outcome, Result, Settled, Slots, StoreError, Watcher, Writer,
};
use tokio::sync::mpsc::UnboundedSender;

use crate::glance::{self, GLANCE};
use crate::presence::Presence;

const REST_AFTER_ERROR: Duration = Duration::from_millis(250);

/// An attempt that is not settled is made again, so a stop waits this long for the database.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(10);

pub struct Job {
    pub claim: Claim,
    pub outbound: Outbound,
}

/// What wakes the claimer.
pub enum News {
    Ended(Box<(Claim, Outcome)>),
    Written,
}

pub struct Claimer<'s> {
    settings: &'s Settings,
    writer: Writer,
    watcher: Watcher,
    slots: Slots,
    presence: Presence,
    /// Attempts that have ended and are not settled yet.
    ended: Vec<(Claim, Outcome)>,
    due_at: Option<Time>,
    looked_at: Instant,
    /// When the system last told of a write. `None` if it cannot tell.
    written_at: Option<Instant>,
}

impl<'s> Claimer<'s> {
    pub fn open(settings: &'s Settings, database: &Database, news: Sender<News>) -> Result<Self> {
        let mut claimer = Self {
            settings,
            presence: Presence::new(),
            writer: Writer::open(database, Durability::Unsynced)?,
            watcher: Watcher::open(database)?,
            slots: Slots::new(settings.batch_size),
            ended: Vec::new(),
            due_at: None,
            looked_at: Instant::now(),
            written_at: None,
        };
        // If the database is locked now, the first step tries again.
        let _ = claimer.report();
        match claimer.watcher.ring_on_writes(GLANCE, move || news.send(News::Written).is_ok()) {
            Ok(()) => claimer.written_at = Some(Instant::now()),
            Err(error) => log::debug!("polling for work, as the database's log cannot be watched: {error}"),
        }
        Ok(claimer)
    }

    pub fn run(mut self, jobs: &UnboundedSender<Job>, news: &Receiver<News>, stop: &Stop) -> Result<()> {
        let (mut last_error, mut finished_at) = (None, None);
        loop {
            let stopping = stop.is_requested();
            let result = self
                .step(jobs, stopping)
                .and_then(|()| if stopping && self.slots.used() == 0 { Ok(()) } else { self.report() });
            let finished = stopping && self.slots.used() == 0;
            let is_out_of_patience = finished
                && (self.ended.is_empty()
                    || finished_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE_AT_STOP);
            let wait = match result {
                Err(error)
                    if (finished && is_out_of_patience) || matches!(error, StoreError::Newer { .. }) =>
                {
                    return Err(error);
                }
                Err(error) => {
                    if last_error.replace(error.clone()).as_ref() != Some(&error) {
                        log::error!("cannot claim or settle, and will keep trying: {error}");
                    }
                    REST_AFTER_ERROR
                }
                Ok(()) if finished && self.ended.is_empty() => {
                    // Should this fail, it leaves the list as a killed one does.
                    let _ = self.writer.write(|txn| txn.forwarder_gone(&self.presence.id));
                    return Ok(());
                }
                Ok(()) => {
                    if last_error.take().is_some() {
                        log::info!("the database can be written again");
                    }
                    let until_due = self.due_at.filter(|_| !stopping).map(|due_at| due_at.since(Time::now()));
                    let glance = glance::pause(self.written_at.map(|at| at.elapsed()));
                    until_due.unwrap_or(glance).min(glance).min(self.settings.poll_interval)
                }
            };
            for piece in news.recv_timeout(wait).into_iter().chain(news.try_iter()) {
                match piece {
                    News::Ended(ended) => self.end(ended.0, ended.1),
                    News::Written => self.written_at = Some(Instant::now()),
                }
            }
        }
    }

    fn end(&mut self, claim: Claim, outcome: Outcome) {
        self.slots.release(&claim);
        self.ended.push((claim, outcome));
    }

    /// Takes the write lock only if there is something to settle or to claim.
    fn step(&mut self, jobs: &UnboundedSender<Job>, stopping: bool) -> Result<()> {
        if self.ended.is_empty() {
            if stopping {
                return Ok(());
            }
            if self.watcher.changed()? || self.looked_at.elapsed() >= self.settings.poll_interval {
                self.look()?;
            }
            if self.due_at.is_none_or(|due_at| due_at > Time::now()) {
                return Ok(());
            }
        }
        let claims = self.settle_and_claim(stopping)?;
        self.start(claims, jobs);
        self.look()
    }

    fn report(&mut self) -> Result<()> {
        let in_flight = self.slots.used();
        if self.presence.is_due(in_flight) {
            self.writer.write(|txn| txn.forwarder_seen(&self.presence.id, in_flight))?;
            self.presence.note_report(in_flight);
        }
        Ok(())
    }

    fn look(&mut self) -> Result<()> {
        self.due_at = self.writer.read(|reader| reader.next_due(&self.slots))?;
        self.looked_at = Instant::now();
        Ok(())
    }

    fn settle_and_claim(&mut self, stopping: bool) -> Result<Vec<Claim>> {
        let (settled, claims) = self.writer.write(|txn| -> Result<_> {
            let settle =
                |(claim, outcome): &(Claim, Outcome)| txn.settle(claim.lease, outcome, rand::random());
            let settled: Vec<Settled> = self.ended.iter().map(settle).collect::<Result<_>>()?;
            Ok((settled, if stopping { Vec::new() } else { txn.claim(&self.slots, self.settings.lease)? }))
        })?;
        for ((claim, outcome), settled) in self.ended.drain(..).zip(settled) {
            log_settled(&claim, &outcome, settled);
        }
        Ok(claims)
    }

    /// Bodies are read after the commit, so that other writers do not wait for it.
    fn start(&mut self, claims: Vec<Claim>, jobs: &UnboundedSender<Job>) {
        for claim in claims {
            self.slots.take(&claim);
            match self.writer.read(|reader| reader.outbound(&claim, Time::now())) {
                Ok(Some(outbound)) => drop(jobs.send(Job { claim, outbound })),
                Ok(None) => self.end(claim, Outcome::NotStarted),
                Err(error) => {
                    // Left to its lease, so that a row that can never be read ends dead and does not spin.
                    log::error!("cannot read delivery {}: {error}", claim.lease.delivery);
                    self.slots.release(&claim);
                }
            }
        }
    }
}

/// Names neither the URL nor the answer: either may hold a secret.
fn log_settled(claim: &Claim, outcome: &Outcome, settled: Settled) {
    let Outcome::Attempted(report) = outcome else { return };
    let level = match settled {
        Settled::Finished(Status::Failed | Status::Dead) | Settled::Superseded => log::Level::Warn,
        _ => log::Level::Debug,
    };
    log::log!(
        level,
        "delivery {} to {}, attempt {}: {} in {} ms; {}",
        claim.lease.delivery,
        claim.lease.destination,
        claim.lease.attempt,
        report.status_code.map_or("no answer".into(), |code| code.to_string()),
        report.duration.as_millis(),
        match settled {
            Settled::Finished(status) => status.to_string(),
            Settled::DueAt(due_at) => format!("due again at {due_at}"),
            Settled::Superseded => "not recorded, as its lease was taken over or it was deleted".into(),
        },
    );
}
