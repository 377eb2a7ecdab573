//! Makes the rows of a list.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use hookshelf_base::{Reason, Status, Time};
use hookshelf_core::model::{DeliveryId, EndpointId, EndpointKey, ForwardKey, Labels, Summary, Target};
use hookshelf_core::rules::rows::{DeliveryRow, DeliveryState, ForwardRow};
use hookshelf_signature::Request;

use super::deliveries::payload_ids;
use crate::ops::distinct;
use crate::tables::{LastAttempt, RequestInfo};
use crate::{Reader, Result};

/// A refused body above this is not read for the event type that it claims. A stranger chose its size.
const LARGEST_READ_FOR_TYPE: i64 = 128 << 10;
const READ_AT_ONCE: usize = 50;
/// One list reads about this much for accounts and subjects. Its later rows then show none.
const MOST_READ_FOR_LABELS: i64 = 64 << 20;

/// What the summaries of some deliveries take, besides their own rows.
pub(crate) struct SummaryFacts {
    endpoints: HashMap<EndpointKey, EndpointId>,
    first_times: Vec<Time>,
    /// The ids of the payloads whose body was edited.
    edited: HashSet<DeliveryId>,
    claimed_types: HashMap<DeliveryId, String>,
    labels: Vec<Labels>,
    timed: HashMap<ForwardKey, Time>,
}

/// The forward whose result the delivery shows.
pub(crate) fn shown_forward(delivery: &DeliveryState) -> Option<&ForwardRow> {
    let tried = delivery.deciding_forwards().filter(|forward| forward.attempts > 0);
    tried.max_by_key(|forward| forward.status)
}

impl Reader<'_> {
    /// Leaves out those whose endpoint is deleted.
    pub(crate) fn summaries(&self, rows: Vec<DeliveryRow>) -> Result<Vec<Summary>> {
        let (ids, payloads) = (rows.iter().map(|row| row.id).collect::<Vec<_>>(), payload_ids(&rows));
        self.rows.read_ahead(&|| {
            self.live_endpoints(&rows)
                .and(self.rows.request_infos(&payloads))
                .and(self.rows.forwards(&ids))
                .map(drop)
        });
        let deliveries = self.with_forwards(rows)?;
        let (mut infos, facts) = (self.rows.request_infos(&payloads)?, self.summary_facts(&deliveries)?);
        // Most requests have no query, and then nothing need be read for their masks.
        let with_query = deliveries
            .iter()
            .zip(&mut infos)
            .filter_map(|(it, info)| Some((it.row.endpoint, &mut info.as_mut()?.target)));
        let with_query: Vec<_> = with_query.filter(|(_, target)| target.0.contains(['?', '&'])).collect();
        let sources = self.mask_sources(with_query.iter().map(|(endpoint, _)| *endpoint))?;
        let masks = sources.masks();
        with_query.into_iter().for_each(|(endpoint, target)| masks.of(endpoint).hide_in_target(target));
        let shown: Vec<ForwardKey> =
            deliveries.iter().filter_map(shown_forward).map(|forward| forward.key).collect();
        let mut attempts = self.rows.last_attempts(&shown)?.into_iter();
        let summary = |(index, (delivery, info)): (usize, (DeliveryState, _))| {
            let last = shown_forward(&delivery).and_then(|_| attempts.next()?);
            facts.summary(index, delivery, info, last)
        };
        let mut summaries = Vec::with_capacity(deliveries.len());
        summaries.extend(deliveries.into_iter().zip(infos).enumerate().filter_map(summary));
        Ok(summaries)
    }

    pub(crate) fn summary_facts(&self, deliveries: &[DeliveryState]) -> Result<SummaryFacts> {
        let rows = || deliveries.iter().map(|delivery| &delivery.row);
        let of_replays = distinct(payload_ids(rows().filter(|row| row.replay_of.is_some())));
        let requests = of_replays.iter().zip(self.rows.requests_without_body(&of_replays)?);
        let edited = requests
            .filter_map(|(id, request)| request?.into_payload(Bytes::new()).is_edited().then_some(*id));
        let mut bytes = 0;
        let within_budget = rows().take_while(|row| {
            bytes += row.size;
            bytes <= MOST_READ_FOR_LABELS
        });
        Ok(SummaryFacts {
            labels: self.shown_labels(&within_budget.collect::<Vec<_>>(), MOST_READ_FOR_LABELS as usize)?,
            endpoints: self.live_endpoints(rows())?,
            first_times: self.first_received_times(rows())?,
            edited: edited.collect(),
            timed: self.rows.timed(deliveries)?,
            claimed_types: self.claimed_types(rows())?,
        })
    }

    /// For those that were refused, by their endpoint's present provider.
    pub(crate) fn claimed_types<'r>(
        &self,
        rows: impl Iterator<Item = &'r DeliveryRow>,
    ) -> Result<HashMap<DeliveryId, String>> {
        let refused: Vec<&DeliveryRow> =
            rows.filter(|row| row.reason.is_some_and(Reason::is_refusal)).collect();
        let endpoints = self.endpoints_by_key(&distinct(refused.iter().map(|row| row.endpoint)))?;
        let mut types = HashMap::new();
        for rows in refused.chunks(READ_AT_ONCE) {
            let small = || rows.iter().filter(|row| row.size <= LARGEST_READ_FOR_TYPE);
            let mut payloads =
                self.payloads_of(&small().map(|row| (row.payload, row.size)).collect::<Vec<_>>())?;
            let large: Vec<&DeliveryRow> =
                rows.iter().copied().filter(|row| row.size > LARGEST_READ_FOR_TYPE).collect();
            let infos = self.rows.requests_without_body(&payload_ids(large.iter().copied()))?;
            payloads.extend(infos.into_iter().map(|request| Some(request?.into_payload(Bytes::new()))));
            types.extend(small().chain(&large).zip(payloads).filter_map(|(row, payload)| {
                let (payload, verifier) = (payload?, endpoints.get(&row.endpoint)?.settings.verifier()?);
                let request =
                    Request::new(&payload.method, payload.target.as_sent(), &payload.headers, &payload.body);
                Some((row.id, verifier.claimed_event_type(&request)?))
            }));
        }
        Ok(types)
    }
}

impl SummaryFacts {
    /// `info` is `None` if the request is damaged. The result is `None` if its endpoint is deleted.
    pub(crate) fn summary(
        &self,
        index: usize,
        delivery: DeliveryState,
        info: Option<RequestInfo>,
        last: Option<LastAttempt>,
    ) -> Option<Summary> {
        let (reason, dismissed, recovered) =
            (delivery.reason(), delivery.is_dismissed(), delivery.row.is_recovered());
        let DeliveryState { row, forwards } = delivery;
        let next_attempt_at =
            forwards.iter().filter_map(|it| it.next_attempt_at.or(self.timed.get(&it.key).copied())).min();
        let (damaged, LastAttempt { status_code, duration_ms }) = (info.is_none(), last.unwrap_or_default());
        let RequestInfo { method, target, content_type } = info.unwrap_or(RequestInfo {
            method: String::new(),
            target: Target(String::new()),
            content_type: None,
        });
        let Labels { account, subject, .. } = self.labels.get(index).cloned().unwrap_or_default();
        Some(Summary {
            id: row.id,
            account,
            subject,
            endpoint_id: *self.endpoints.get(&row.endpoint)?,
            received_at: row.received_at,
            first_received_at: self.first_times[index],
            method,
            path: target.sub_path().to_owned(),
            query: target.shown_query(),
            content_type,
            size: row.size,
            status: row.status,
            reason,
            verification: row.trust.verification,
            event_id: row.event.id,
            event_type: row.event.kind,
            attempts: forwards.iter().map(|forward| forward.attempts).sum(),
            next_attempt_at: next_attempt_at.filter(|_| row.status == Status::Pending),
            replay_of: row.replay_of,
            duplicate_of: row.duplicate_of,
            split_of: row.split_of,
            not_split: target.why_whole().map(String::from),
            fetched: target.is_fetched(),
            unresolved: row.is_unresolved,
            recovered,
            dismissed,
            damaged,
            status_code,
            duration_ms,
            edited: self.edited.contains(&row.payload),
            claimed_event_type: self.claimed_types.get(&row.id).cloned(),
            snippet: None,
            match_text: None,
        })
    }
}
