//! All that is shown of one delivery.

use hookshelf_base::body::Body;
use hookshelf_core::model::{DeliveryId, Details, Summary, Target};
use hookshelf_core::rules::masks::Masks;
use hookshelf_core::rules::rows::DeliveryState;

use super::attempts::{History, MOST_LISTED, shown_id};
use super::deliveries::payload_ids;
use super::summaries::shown_forward;
use crate::tables::{LastAttempt, Relation};
use crate::{Reader, Result, StoredBody};

/// A delivery with its body still compressed, so that a caller can open that outside the snapshot.
#[derive(Debug)]
pub struct StoredDelivery {
    pub details: Details,
    /// `None` if it is damaged.
    pub body: Option<StoredBody>,
}

impl Reader<'_> {
    pub fn summary(&self, id: DeliveryId) -> Result<Option<Summary>> {
        Ok(self.summaries(self.rows.deliveries(&[id])?)?.pop())
    }

    pub fn details(&self, id: DeliveryId) -> Result<Option<Details>> {
        Ok(self.details_of(&self.states(&[id])?)?.pop())
    }

    pub fn stored_delivery(&self, id: DeliveryId) -> Result<Option<StoredDelivery>> {
        Ok(self.stored_deliveries(self.with_forwards(self.live(self.rows.deliveries(&[id])?)?)?)?.pop())
    }

    /// Leaves out those whose endpoint is deleted.
    fn details_of(&self, deliveries: &[DeliveryState]) -> Result<Vec<Details>> {
        let rows = || deliveries.iter().map(|delivery| &delivery.row);
        let ids: Vec<DeliveryId> = rows().map(|row| row.id).collect();
        let facts = self.summary_facts(deliveries)?;
        let mut requests = self.rows.requests_without_body(&payload_ids(rows()))?;
        let sources = self.mask_sources(rows().map(|row| row.endpoint))?;
        let masks = sources.masks();
        for (row, request) in rows().zip(&mut requests) {
            request
                .iter_mut()
                .for_each(|it| masks.of(row.endpoint).hide_in_head(&mut it.info.target, &mut it.headers));
        }
        let no_target = Target(String::new());
        let targets =
            requests.iter().map(|request| request.as_ref().map_or(&no_target, |it| &it.info.target));
        let histories = self.histories(&deliveries.iter().zip(targets).collect::<Vec<_>>())?;
        let replays = self.rows.related(&ids, Relation::Replays, MOST_LISTED)?;
        let duplicates = self.rows.related(&ids, Relation::Duplicates, MOST_LISTED)?;

        let mut all = Vec::new();
        for (index, (request, History { forwards, attempts })) in
            requests.into_iter().zip(histories).enumerate()
        {
            let masks = masks.of(deliveries[index].row.endpoint);
            let masks = request
                .as_ref()
                .map_or_else(|| masks.clone(), |it| masks.for_responses_to(&it.info.target, &it.headers));
            let (info, remote_address, headers) = match request {
                Some(request) => (Some(request.info), request.remote_address, request.headers.shown()),
                None => Default::default(),
            };
            let shown = shown_forward(&deliveries[index]).map(shown_id);
            let last = attempts.iter().rfind(|attempt| Some(attempt.destination_id) == shown);
            let last =
                last.map(|it| LastAttempt { status_code: it.status_code, duration_ms: it.duration_ms });
            let Some(summary) = facts.summary(index, deliveries[index].clone(), info, last) else { continue };
            masks.hide_in_history(all.push_mut(Details {
                summary,
                remote_address,
                headers,
                replays: replays[index].iter().rev().copied().collect(),
                duplicates: duplicates[index].iter().rev().copied().collect(),
                forwards,
                attempt_history: attempts,
            }));
        }
        Ok(all)
    }

    /// Their endpoints must be live.
    pub(crate) fn stored_deliveries(&self, deliveries: Vec<DeliveryState>) -> Result<Vec<StoredDelivery>> {
        let requests = self.rows.requests(&payload_ids(deliveries.iter().map(|delivery| &delivery.row)))?;
        let bodies = requests.into_iter().map(|request| Some(request?.body));
        let sources = self.mask_sources(deliveries.iter().map(|delivery| delivery.row.endpoint))?;
        let masks = sources.masks();
        let stored =
            |((details, bytes), DeliveryState { row, .. }): ((Details, Option<_>), &DeliveryState)| {
                let body = bytes.map(|bytes| StoredBody { bytes, size: row.size as usize });
                StoredDelivery {
                    body: body.and_then(|body| shown_body(masks.of(row.endpoint), &details, body)),
                    details,
                }
            };
        Ok(self.details_of(&deliveries)?.into_iter().zip(bodies).zip(&deliveries).map(stored).collect())
    }
}

/// `None` if it is damaged.
fn shown_body(masks: &Masks<'_>, details: &Details, stored: StoredBody) -> Option<StoredBody> {
    if masks.is_for_admin() {
        return Some(stored);
    }
    let (arrived, headers) =
        (stored.decompress().ok()?, details.headers.iter().map(|[name, value]| (name, value)).collect());
    let bytes = masks.masked_body(Body::read(&headers, &arrived).bytes()).map_or(arrived.clone(), Into::into);
    Some(StoredBody { size: bytes.len(), bytes })
}
