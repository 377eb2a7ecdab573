//! All that comes before the write: fetching a key, verifying, filtering and compressing.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hookshelf_base::body::Body;
use hookshelf_base::{Reason, Time, Verification};
use hookshelf_core::model::{Payload, Target, Whole};
use hookshelf_store::{Arrival, PreparedArrival, Reception, SpooledRequest};

use super::check::{Checked, FetchedKey, check, key_source};
use crate::db::blocking;
use crate::error::ApiError;
use crate::origin::called_url;
use crate::state::{CachedEndpoint, State};

/// Hashing and compressing more than this, or applying more filter conditions, would hold up the
/// worker's other connections.
const LARGEST_PREPARED_IN_PLACE: usize = 128 << 10;
const MOST_CONDITIONS_IN_PLACE: usize = 100;
/// Compressing holds a body twice for a moment, so those above this take turns.
const LARGEST_COMPRESSED_FREELY: usize = 4 << 20;

/// A request that has been read.
pub(crate) struct Received {
    pub payload: Payload,
    pub at: Time,
    /// Its body is then left out.
    pub is_too_large: bool,
    /// Whether it comes from the spool, and its sender was told that it is safe.
    pub was_acknowledged: bool,
}

impl Received {
    /// `body` is `None` if it was too large.
    pub(crate) fn new(without_body: Payload, body: Option<Bytes>, at: Time) -> Self {
        let is_too_large = body.is_none();
        Self {
            payload: Payload { body: body.unwrap_or_default(), ..without_body },
            at,
            is_too_large,
            was_acknowledged: false,
        }
    }
}

pub(crate) async fn prepare(
    state: &State,
    cached: &Arc<CachedEndpoint>,
    received: Received,
) -> Result<(PreparedArrival, Checked), ApiError> {
    let Received { at, was_acknowledged, .. } = received;
    verify_then(state, cached, received, move |cached, payload, checked| {
        let (mut arrival, checked) = filter_and_compress(cached, payload, checked, at);
        if was_acknowledged {
            arrival.keep_if_refused();
        }
        (arrival, checked)
    })
    .await
}

/// The spool keeps it as it came, since it is judged anew when it is stored.
pub(super) async fn prepare_for_spool(
    state: &State,
    cached: &Arc<CachedEndpoint>,
    received: Received,
    ticket: i64,
) -> Result<(SpooledRequest, Checked), ApiError> {
    let at = received.at;
    verify_then(state, cached, received, move |_, mut payload, checked| {
        payload.target = Target(payload.target.as_sent().into());
        let reception = match checked.capture_reason {
            Some(Reason::BodyTooLarge) => Reception::TooLarge,
            _ if checked.is_body_dropped => Reception::TooLarge,
            Some(_) => Reception::Refused,
            None => Reception::Acknowledged,
        };
        (SpooledRequest::new(payload, ticket, at, reception), checked)
    })
    .await
}

async fn verify_then<T: Send + 'static>(
    state: &State,
    cached: &Arc<CachedEndpoint>,
    Received { payload, at, is_too_large, was_acknowledged }: Received,
    finish: impl FnOnce(&CachedEndpoint, Payload, Checked) -> T + Send + 'static,
) -> Result<T, ApiError> {
    let url = called_url(&state.settings, &payload);
    let key = fetch_key(state, cached, &payload, &url).await?;
    let admin_token = state.settings.admin_token.clone();
    let limit = cached.route.endpoint.settings.body_limit(state.settings.max_body_bytes);
    let work = move |cached: &CachedEndpoint, mut payload: Payload| {
        let settings = &cached.route.endpoint.settings;
        settings.annotate(&mut payload, &url);
        let mut checked = if is_too_large {
            Checked::unverified(Some(Reason::BodyTooLarge))
        } else {
            check(settings, &payload, &url, &key, at)
        };
        payload.remove_own_credentials(admin_token.as_ref());
        if payload.body.len() > limit.unverified
            && checked.verification != Verification::Valid
            && !was_acknowledged
        {
            (payload.body, checked.is_body_dropped, checked.awaits_recovery) = (Bytes::new(), true, false);
        }
        finish(cached, payload, checked)
    };
    in_place_if_light(cached, payload, work).await
}

async fn fetch_key(
    state: &State,
    cached: &Arc<CachedEndpoint>,
    payload: &Payload,
    url: &str,
) -> Result<FetchedKey, ApiError> {
    let endpoint = &cached.route.endpoint;
    if !endpoint.settings.provider.is_some_and(|provider| provider.fetches_key()) {
        return Ok(None);
    }
    let url = url.to_owned();
    let locate = move |cached: &CachedEndpoint, payload: Payload| {
        key_source(&cached.route.endpoint.settings, &payload, &url)
    };
    Ok(match in_place_if_light(cached, payload.clone(), locate).await? {
        Some(source) => Some(state.provider_calls.key(Some(endpoint.id), &source).await),
        None => None,
    })
}

async fn in_place_if_light<T: Send + 'static>(
    cached: &Arc<CachedEndpoint>,
    payload: Payload,
    work: impl FnOnce(&CachedEndpoint, Payload) -> T + Send + 'static,
) -> Result<T, ApiError> {
    let is_light = payload.body.len() + payload.headers.byte_len() <= LARGEST_PREPARED_IN_PLACE
        && cached.filters.conditions() <= MOST_CONDITIONS_IN_PLACE
        && !cached.route.endpoint.settings.splits()
        && !Body::is_packed(&payload.headers, &payload.body);
    if is_light {
        return Ok(work(cached, payload));
    }
    let (_turn, cached) = (cached.heavy_work.acquire().await, cached.clone());
    blocking(move || work(&cached, payload)).await
}

fn filter_and_compress(
    CachedEndpoint { route, filters, .. }: &CachedEndpoint,
    mut payload: Payload,
    mut checked: Checked,
    received_at: Time,
) -> (PreparedArrival, Checked) {
    static COMPRESSING_LARGE: Mutex<()> = Mutex::new(());
    let endpoint = &route.endpoint;
    let (mut items, mut filtered_out) = Default::default();
    if checked.capture_reason.is_none() && !checked.is_body_dropped {
        let is_awaited = endpoint.settings.splits() && route.responder().is_some();
        let split = if is_awaited {
            Err(Whole::Awaited)
        } else {
            route.split(&payload, &checked.event, received_at, filters)
        };
        match split {
            Ok(found) => items = found,
            Err(why) => payload.target.set_why_whole(&why),
        }
        filtered_out = filters.filtered_out(checked.event.kind.as_deref(), &payload);
    }
    if let Some(verifier) = checked.capture_reason.and_then(|_| endpoint.settings.verifier())
        && (checked.handshake.is_some() || checked.capture_reason == Some(Reason::AddressDenied))
        && let Some(body) = verifier.remove_offered_secret(&mut payload.headers, &payload.body)
    {
        payload.body = body.into();
    }
    let _turn = (payload.body.len() > LARGEST_COMPRESSED_FREELY).then(|| COMPRESSING_LARGE.lock());
    let arrival = Arrival {
        endpoint: endpoint.key,
        revision: endpoint.revision,
        received_at,
        payload,
        verification: checked.verification,
        event: std::mem::take(&mut checked.event),
        capture_reason: if checked.is_body_dropped {
            Some(Reason::BodyTooLarge)
        } else {
            checked.capture_reason
        },
        awaits_recovery: checked.awaits_recovery,
        single_use_proof: checked.single_use_proof.take(),
        filtered_out,
        items,
    };
    (PreparedArrival::new(arrival), checked)
}
