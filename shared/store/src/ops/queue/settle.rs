//! Records how attempts ended.

use std::collections::HashMap;

use hookshelf_base::{Status, Time};
use hookshelf_core::model::{
    AttemptReport, DestinationId, Endpoint, EndpointKey, ForwardKey, Lease, LeaseOutcome, SettledForward,
    Verdict,
};
use hookshelf_core::rules::masks;
use hookshelf_core::rules::schedule::QueueDepths;
use hookshelf_core::rules::settle::{self, EndedAttempt};

use crate::compression::{AttemptResponse, BaseResponse};
use crate::ops::distinct;
use crate::ops::history::attempts::DESTINATION_DELETED;
use crate::ops::history::counts::count_attempt;
use crate::ops::workset::Workset;
use crate::tables::{AttemptChange, NoticeKind};
use crate::{Result, Txn};

/// A longer error is cut, since one can quote the app's response.
const LONGEST_ERROR: usize = 1000;

/// What settling takes besides the locked rows.
struct Context {
    endpoints: HashMap<EndpointKey, Endpoint>,
    /// For destinations that wait out a fault: how many attempts they have in flight, counted only so
    /// far as to tell whether one is alone.
    in_flight: HashMap<DestinationId, usize>,
    /// The URL that each of those attempts went to, in case the destination's URL has changed since.
    urls: HashMap<ForwardKey, String>,
    base_responses: HashMap<ForwardKey, BaseResponse>,
    now: Time,
}

impl Txn<'_> {
    /// `jitter` is uniform in [0, 1].
    pub fn settle(&mut self, lease: Lease, outcome: &LeaseOutcome, jitter: f64) -> Result<SettledForward> {
        Ok(self.settle_all(&[(lease, outcome)], || jitter)?[0])
    }

    /// Gives one result for each attempt. `jitter` gives numbers that are uniform in [0, 1].
    pub(crate) fn settle_all(
        &mut self,
        ended: &[(Lease, &LeaseOutcome)],
        mut jitter: impl FnMut() -> f64,
    ) -> Result<Vec<SettledForward>> {
        let mut work = Workset::new(self);
        let destinations = distinct(ended.iter().map(|(lease, _)| lease.destination));
        let deliveries = distinct(ended.iter().map(|(lease, _)| lease.delivery));
        self.rows.read_ahead(&|| {
            self.rows.lock_destinations(&destinations).map(|_| self.read_locked_states_ahead(&deliveries))
        });
        work.lock_destinations(destinations)?;
        work.lock_deliveries(deliveries)?;
        let mut context = self.settling_context(&work, ended)?;
        let mut settle = |&(lease, outcome): &(Lease, &LeaseOutcome)| {
            context.settle(&mut work, lease, outcome, jitter()).unwrap_or(SettledForward::Superseded)
        };
        let settled = ended.iter().map(&mut settle).collect();
        work.write().map(|()| settled)
    }

    fn settling_context(&self, work: &Workset<'_>, ended: &[(Lease, &LeaseOutcome)]) -> Result<Context> {
        let (mut held, mut large) = (Vec::new(), Vec::new());
        let endpoints = self.endpoints_by_key(&distinct(work.destinations.values().map(|it| it.endpoint)))?;
        for (lease, outcome) in ended {
            let (LeaseOutcome::Attempted(report), Some(destination)) =
                (outcome, work.destinations.get(&lease.destination))
            else {
                continue;
            };
            let is_held = endpoints
                .get(&destination.endpoint)
                .is_some_and(|it| settle::is_held(report, destination, &it.settings));
            held.extend(is_held.then_some(lease.forward()));
            large.extend(
                (lease.attempt > 1 && !AttemptResponse::is_small_in(report)).then_some(lease.forward()),
            );
        }
        let ids = distinct(held.iter().map(|forward| forward.destination));
        let depths: Vec<QueueDepths> =
            ids.iter().map(|id| QueueDepths::leases(*id, ended.len() + 1)).collect();
        let in_flight = self.rows.fronts(&depths)?.into_iter().map(|fronts| fronts.leased.len());
        let attempts = self.rows.attempts(&held, 1)?.into_iter().flatten();
        let bases = large.iter().zip(self.rows.base_responses(&large)?);
        Ok(Context {
            endpoints,
            in_flight: ids.into_iter().zip(in_flight).collect(),
            urls: attempts.map(|attempt| (attempt.lease.forward(), attempt.url)).collect(),
            base_responses: bases.filter_map(|(forward, base)| Some((*forward, base?))).collect(),
            now: self.now,
        })
    }
}

impl Context {
    /// `None` if the lease no longer counts.
    fn settle(
        &mut self,
        work: &mut Workset<'_>,
        lease: Lease,
        outcome: &LeaseOutcome,
        jitter: f64,
    ) -> Option<SettledForward> {
        let (forward, destination) = work
            .forward(lease.forward())
            .filter(|(forward, _)| settle::may_settle(forward, lease.attempt))?;
        let endpoint = self.endpoints.get(&destination.endpoint)?;
        let others = self.in_flight.get_mut(&destination.id).map_or(0, |count| {
            *count = count.saturating_sub(1);
            *count
        });
        let LeaseOutcome::Attempted(report) = outcome else {
            let settled = settle::give_back(forward, self.now);
            work.attempts.push((lease, AttemptChange::Remove));
            return Some(settled);
        };
        let is_readable = endpoint.set_aside.is_none() && destination.set_aside.is_none();
        let went_to_old_url = destination.settings.url.is_some()
            && self.urls.get(&lease.forward()).is_some_and(|url| *url != destination.shown_url());
        let settings = is_readable.then_some(&endpoint.settings);
        let attempt =
            EndedAttempt { report, endpoint: settings, is_alone: others == 0, went_to_old_url, jitter };
        let (was_down, was_probe) = (destination.activity.is_down(), forward.is_probe());
        let settled = settle::settle(&attempt, forward, destination, self.now);
        let since_arrival = self.now.since(lease.delivery.time());
        if report.verdict != Verdict::Cancelled {
            destination.last_error = error_of(report);
        }
        let destination = &work.destinations[&lease.destination];
        count_attempt(&mut work.counts, destination, report, since_arrival, self.now);
        if destination.activity.is_down() != was_down {
            work.notify(endpoint.key, NoticeKind::Endpoint, None);
        }
        let masked = masks::without_credentials(report, &work.destinations[&lease.destination].settings);
        let is_abandoned = !was_probe
            && settled == SettledForward::Finished(Status::Failed)
            && report.verdict != Verdict::Failed;
        work.attempts
            .push((lease, self.history_line(lease, masked.as_ref().unwrap_or(report), is_abandoned)));
        Some(settled)
    }

    fn history_line(&self, lease: Lease, report: &AttemptReport, is_abandoned: bool) -> AttemptChange {
        let mut error = error_of(report);
        if is_abandoned {
            error = Some(format!("{} {DESTINATION_DELETED}", error.unwrap_or_default()));
        }
        let response = AttemptResponse::compress(report, self.base_responses.get(&lease.forward()));
        AttemptChange::Finish { duration: report.duration, status_code: report.status_code, error, response }
    }
}

fn error_of(report: &AttemptReport) -> Option<String> {
    report.error.as_ref().map(|error| error[..error.floor_char_boundary(LONGEST_ERROR)].to_owned())
}
