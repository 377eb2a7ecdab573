//! Keeps what a transform sent, and hands an app's response to the receiver whose sender is waiting.

use std::collections::HashSet;
use std::time::Duration;

use super::service::heartbeat_window;
use super::sweep::BATCH_ROWS;
use super::{distinct, to_json};
use crate::model::{
    AppResponse, Attachments, DeliveryId, Destination, DestinationId, DestinationKind, DestinationState,
    Headers, Lease, SentRequest, Time,
};
use crate::store::backend::{Attachment, AttachmentKind};
use crate::store::{Reader, Result, Txn};

/// Well beyond the longest that a sender waits.
const RESPONSES_KEPT_FOR: Duration = Duration::from_secs(60);

/// Whether the app's response is available yet for a sender that is waiting for it.
pub enum AwaitedResponse {
    Response(AppResponse),
    NotYet,
    /// None is coming: the forward has ended without one, or its destination is paused, down or offline.
    Never,
}

/// The status, the headers' length, the headers and the body.
fn pack(AppResponse { status, headers, body }: &AppResponse) -> Vec<u8> {
    [&status.to_le_bytes()[..], &(headers.byte_len() as u32).to_le_bytes(), &headers.0, body].concat()
}

fn unpack(bytes: &[u8]) -> Option<AppResponse> {
    let (status, rest) = bytes.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (headers, body) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(AppResponse {
        status: u16::from_le_bytes(*status),
        headers: Headers(headers.into()),
        body: body.to_vec().into(),
    })
}

impl Reader<'_> {
    /// For each attempt.
    pub(super) fn sent_requests(&self, attempts: &[Lease]) -> Result<Vec<Option<SentRequest>>> {
        let read =
            |bytes: Vec<u8>| serde_json::from_slice(&lz4_flex::decompress_size_prepended(&bytes).ok()?).ok();
        Ok(self
            .rows
            .attachments(attempts, AttachmentKind::Sent)?
            .into_iter()
            .map(|bytes| read(bytes?))
            .collect())
    }

    /// For each delivery, which comes with the destination whose response its sender waits for.
    pub fn awaited(&self, waits: &[(DeliveryId, DestinationId)], now: Time) -> Result<Vec<AwaitedResponse>> {
        let forwards = self.rows.forwards(&waits.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        let forwards: Vec<_> = (forwards.into_iter().zip(waits))
            .map(|(own, (_, destination))| own.into_iter().find(|it| it.key.destination == *destination))
            .collect();
        let ended: Vec<Lease> =
            forwards.iter().flatten().filter(|it| !it.is_pending()).map(|it| it.newest_attempt()).collect();
        let mut responses = self.rows.attachments(&ended, AttachmentKind::Response)?.into_iter();
        let pending = forwards.iter().flatten().filter(|it| it.is_pending());
        let reachable = self.reachable(&distinct(pending.map(|it| it.key.destination)), now)?;
        let awaited = forwards.iter().map(|forward| match forward {
            Some(forward) if !forward.is_pending() => responses
                .next()
                .flatten()
                .and_then(|bytes| unpack(&bytes))
                .map_or(AwaitedResponse::Never, AwaitedResponse::Response),
            Some(forward) if reachable.contains(&forward.key.destination) => AwaitedResponse::NotYet,
            _ => AwaitedResponse::Never,
        });
        Ok(awaited.collect())
    }

    fn reachable(&self, ids: &[DestinationId], now: Time) -> Result<Vec<DestinationId>> {
        let has_forwarder = !ids.is_empty() && !self.rows.forwarders_seen(heartbeat_window(now))?.is_empty();
        let is_online = |it: &Destination| match it.kind {
            DestinationKind::Push => has_forwarder,
            DestinationKind::Pull => it.progress.online_until > now,
        };
        let destinations = self.any_destinations(ids)?.into_iter();
        Ok(destinations
            .filter(|it| it.state() == DestinationState::Active && is_online(it))
            .map(|it| it.id)
            .collect())
    }

    pub(super) fn with_old_responses(&self, now: Time) -> Result<Vec<DeliveryId>> {
        self.rows.with_responses_before(DeliveryId::first_at(now - RESPONSES_KEPT_FOR), BATCH_ROWS)
    }
}

impl Txn<'_> {
    /// Stores attempts' attachments. It skips any whose delivery has been deleted, so that nothing
    /// outlives an erasure.
    pub fn attach(&mut self, attached: &[(Lease, &Attachments)]) -> Result<()> {
        let attached = || attached.iter().filter(|(_, attachments)| !attachments.is_empty());
        let ids = distinct(attached().map(|(lease, _)| lease.delivery));
        if ids.is_empty() {
            return Ok(());
        }
        self.rows.lock_deliveries(&ids)?;
        let stored: HashSet<DeliveryId> = self.rows.deliveries(&ids)?.iter().map(|row| row.id).collect();
        let mut rows = Vec::new();
        for &(attempt, Attachments { sent, response }) in
            attached().filter(|(lease, _)| stored.contains(&lease.delivery))
        {
            if let Some(sent) = sent {
                let bytes = lz4_flex::compress_prepend_size(to_json(sent)?.as_bytes());
                rows.push(Attachment { attempt, kind: AttachmentKind::Sent, bytes });
            }
            rows.extend(response.iter().map(|it| Attachment {
                attempt,
                kind: AttachmentKind::Response,
                bytes: pack(it),
            }));
        }
        self.rows.write_attachments(&rows)
    }

    pub(super) fn forget_old_responses(&mut self) -> Result<()> {
        let ids = self.with_old_responses(self.now)?;
        self.rows.lock_deliveries(&distinct(ids.iter().copied()))?;
        self.rows.remove_responses(&ids)
    }
}
