//! A delivery's attempts, for people to read.

use std::cmp::Reverse;
use std::collections::HashMap;

use hookshelf_core::model::{
    Attempt, DestinationId, DestinationUrl, Forward, ForwardKey, Lease, SentRequest, Target,
};
use hookshelf_core::rules::rows::{DeliveryState, ForwardRow};

use crate::compression::{AttemptResponse, StoredResponse};
use crate::ops::distinct;
use crate::tables::AttemptRow;
use crate::{Reader, Result};

/// The most replays, duplicates and attempts that one delivery lists.
pub(crate) const MOST_LISTED: usize = 1000;

pub(crate) const LOST: &str = "The attempt was lost: its forwarder stopped or stalled before it could record a \
    response. The destination may have received the request.";
pub(crate) const DESTINATION_DELETED: &str =
    "The destination was deleted before it accepted this delivery. Replay the delivery to send it elsewhere.";
pub(crate) const NOT_PULLED: &str =
    "No `hookshelf listen` took this delivery within 7 days. Start it, then replay the delivery.";

pub(crate) struct History {
    pub forwards: Vec<Forward>,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
}

pub(crate) fn shown_id(forward: &ForwardRow) -> Option<DestinationId> {
    (!forward.role.is_one_off).then_some(forward.key.destination)
}

impl Reader<'_> {
    /// For each delivery, which comes with its request's target. Only the responses that are shown are read.
    pub(crate) fn histories(&self, deliveries: &[(&DeliveryState, &Target)]) -> Result<Vec<History>> {
        let keys: Vec<ForwardKey> =
            deliveries.iter().flat_map(|(it, _)| &it.forwards).map(|it| it.key).collect();
        let destinations = self.any_destinations(&distinct(keys.iter().map(|key| key.destination)))?;
        let urls: HashMap<DestinationId, DestinationUrl> =
            destinations.into_iter().filter_map(|it| Some((it.id, it.settings.url?))).collect();
        let timed = self.rows.timed(deliveries.iter().map(|(delivery, _)| *delivery))?;
        let mut attempts_by_forward = self.rows.attempts(&keys, MOST_LISTED)?.into_iter();

        let (mut all_forwards, mut all_attempts) = (Vec::new(), Vec::new());
        for (delivery, target) in deliveries {
            let (mut forwards, mut attempts) = (Vec::new(), Vec::new());
            for (forward, own) in delivery.forwards.iter().zip(&mut attempts_by_forward) {
                forwards.push(Forward {
                    destination_id: shown_id(forward),
                    url: urls.get(&forward.key.destination).map(|url| url.shown(target)),
                    status: forward.status,
                    reason: forward.reason,
                    attempts: forward.attempts,
                    next_attempt_at: forward.next_attempt_at.or(timed.get(&forward.key).copied()),
                    error: own.first().and_then(|newest| newest.error.clone()),
                });
                attempts.extend(own.into_iter().map(|attempt| (shown_id(forward), attempt)));
            }
            attempts.sort_by_key(|(_, attempt)| Reverse((attempt.started_at, attempt.lease.attempt)));
            attempts.truncate(MOST_LISTED);
            all_forwards.push(forwards);
            all_attempts.push(attempts);
        }

        let leases: Vec<Lease> = all_attempts.iter().flatten().map(|(_, attempt)| attempt.lease).collect();
        let mut exchanges = self.sent_requests(&leases)?.into_iter().zip(self.responses(&leases)?);
        let histories = all_forwards.into_iter().zip(all_attempts).zip(deliveries);
        let history = |((forwards, attempts), (_, target)): ((_, Vec<_>), &(_, &Target))| {
            let attempts = attempts.into_iter().zip(&mut exchanges);
            let mut attempts: Vec<Attempt> = attempts
                .map(|((id, row), (sent, response))| shown(row, id, sent, response, target))
                .collect();
            attempts.reverse();
            History { forwards, attempts }
        };
        Ok(histories.map(history).collect())
    }

    /// An attempt that has none, or whose response is damaged, gets an empty one.
    pub(crate) fn responses(&self, attempts: &[Lease]) -> Result<Vec<AttemptResponse>> {
        let stored = self.rows.responses(attempts)?;
        let base_of = |lease: &Lease, stored: &Option<StoredResponse>| match stored {
            Some(StoredResponse::Compressed { base: Some(attempt), .. }) => {
                Some(Lease { attempt: *attempt, ..*lease })
            }
            _ => None,
        };
        let base_leases = distinct(attempts.iter().zip(&stored).filter_map(|(lease, it)| base_of(lease, it)));
        let bases: HashMap<Lease, Option<StoredResponse>> =
            base_leases.iter().copied().zip(self.rows.responses(&base_leases)?).collect();
        let response = |(lease, stored): (&Lease, Option<StoredResponse>)| {
            let base = base_of(lease, &stored).and_then(|base| bases.get(&base)?.as_ref());
            stored.and_then(|stored| stored.decompress(base).ok()).unwrap_or_default()
        };
        Ok(attempts.iter().zip(stored).map(response).collect())
    }
}

fn shown(
    row: AttemptRow,
    destination_id: Option<DestinationId>,
    sent: Option<SentRequest>,
    response: AttemptResponse,
    target: &Target,
) -> Attempt {
    let AttemptRow { lease, url, started_at, duration_ms, status_code, error } = row;
    let rewritten =
        sent.as_ref().map(|sent| Target(format!("/in/{}{}?{}", target.endpoint_id(), sent.path, sent.query)));
    let target = rewritten.as_ref().unwrap_or(target);
    Attempt {
        attempt: lease.attempt,
        destination_id,
        url: DestinationUrl::parse(&url).map_or(url, |url| url.shown(target)),
        started_at,
        duration_ms,
        status_code,
        message: error.as_ref().and_then(|_| response.error_line()),
        error,
        response_headers: response.headers.shown(),
        response_body: response.text(),
        sent,
    }
}
