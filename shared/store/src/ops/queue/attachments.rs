//! Keeps what a transform sent, and hands an app's response to the receiver whose sender is waiting.

use std::collections::HashSet;

use hookshelf_base::body::Body;
use hookshelf_base::{Headers, Time};
use hookshelf_core::model::{
    AppResponse, Attachments, DeliveryId, Destination, DestinationId, DestinationKind, DestinationState,
    Lease, SentRequest,
};

use crate::ops::history::sweep::BATCH_ROWS;
use crate::ops::upkeep::service::heartbeat_window;
use crate::ops::{distinct, to_json};
use crate::tables::{Attachment, AttachmentKind};
use crate::{Reader, Result, StoreError, Txn};

const RESPONSES_AT_ONCE: usize = 16;

/// Whether the app's response is available yet for a sender that is waiting for it.
#[derive(Clone)]
pub enum AwaitedResponse {
    Response(AppResponse),
    NotYet,
    /// The delivery is not for that destination, or its script has cancelled it.
    NotAsked,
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
    pub(crate) fn sent_requests(&self, attempts: &[Lease]) -> Result<Vec<Option<SentRequest>>> {
        let read =
            |bytes: Vec<u8>| serde_json::from_slice(&lz4_flex::decompress_size_prepended(&bytes).ok()?).ok();
        Ok(self
            .rows
            .attachments(attempts, AttachmentKind::Sent)?
            .into_iter()
            .map(|bytes| read(bytes?))
            .collect())
    }

    /// For each attempt, the text of its attachments.
    pub(crate) fn attached_texts(&self, attempts: &[Lease]) -> Result<Vec<Vec<Vec<u8>>>> {
        let mut texts = Vec::new();
        for (sent, response) in self.sent_requests(attempts)?.into_iter().zip(self.whole_responses(attempts)?)
        {
            let sent = sent
                .map(|sent| Ok::<_, StoreError>([to_json(&sent)?, sent.body_text.unwrap_or_default()]))
                .transpose()?;
            let response = response.map(|it| Body::read(&it.headers, &it.body).bytes().to_vec());
            texts.push(sent.into_iter().flatten().map(String::into_bytes).chain(response).collect());
        }
        Ok(texts)
    }

    /// For each attempt. They are read a few at a time, so that no statement outlasts its timeout on a slow link.
    fn whole_responses(&self, attempts: &[Lease]) -> Result<Vec<Option<AppResponse>>> {
        let mut responses = Vec::new();
        for few in attempts.chunks(RESPONSES_AT_ONCE) {
            responses.extend(
                self.rows
                    .attachments(few, AttachmentKind::Response)?
                    .into_iter()
                    .map(|bytes| unpack(&bytes?)),
            );
        }
        Ok(responses)
    }

    /// For each delivery, which comes with the destination whose response its sender waits for.
    pub fn awaited(&self, waits: &[(DeliveryId, DestinationId)], now: Time) -> Result<Vec<AwaitedResponse>> {
        let forwards = self.rows.forwards(&waits.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        let forwards: Vec<_> = (forwards.into_iter().zip(waits))
            .map(|(own, (_, destination))| own.into_iter().find(|it| it.key.destination == *destination))
            .collect();
        let ended: Vec<Lease> =
            forwards.iter().flatten().filter(|it| !it.is_pending()).map(|it| it.newest_attempt()).collect();
        let mut exchanges = self.whole_responses(&ended)?.into_iter().zip(self.sent_requests(&ended)?);
        let pending = forwards.iter().flatten().filter(|it| it.is_pending());
        let reachable = self.reachable(&distinct(pending.map(|it| it.key.destination)), now)?;
        let awaited = forwards.iter().map(|forward| match forward {
            None => AwaitedResponse::NotAsked,
            Some(forward) if !forward.is_pending() => match exchanges.next() {
                Some((Some(response), _)) => AwaitedResponse::Response(response),
                Some((_, Some(SentRequest { cancelled: true, .. }))) => AwaitedResponse::NotAsked,
                _ => AwaitedResponse::Never,
            },
            Some(forward) if reachable.contains(&forward.key.destination) => AwaitedResponse::NotYet,
            _ => AwaitedResponse::Never,
        });
        Ok(awaited.collect())
    }

    fn reachable(&self, ids: &[DestinationId], now: Time) -> Result<Vec<DestinationId>> {
        let has_forwarder = !ids.is_empty() && !self.rows.forwarders_seen(heartbeat_window(now))?.is_empty();
        let is_online = |it: &Destination| match it.kind {
            DestinationKind::Push => has_forwarder,
            DestinationKind::Pull => it.activity.online_until > now,
        };
        let destinations = self.any_destinations(ids)?.into_iter();
        Ok(destinations
            .filter(|it| it.state() == DestinationState::Active && is_online(it))
            .map(|it| it.id)
            .collect())
    }

    pub(crate) fn with_responses_before(&self, time: Time) -> Result<Vec<DeliveryId>> {
        self.rows.with_responses_before(DeliveryId::first_at(time), BATCH_ROWS)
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

    pub(crate) fn forget_responses_before(&mut self, time: Time) -> Result<()> {
        let ids = self.with_responses_before(time)?;
        self.rows.lock_deliveries(&distinct(ids.iter().copied()))?;
        self.rows.remove_responses(&ids)
    }
}
