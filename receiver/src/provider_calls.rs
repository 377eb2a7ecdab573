//! The calls that a sender's request can cause: fetching a provider's key, and confirming a subscription.
//!
//! An unverified request decides which key is fetched. So each endpoint has its own cache and its own rate limit, and
//! makes one call at a time.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookshelf_base::Secret;
use hookshelf_core::model::EndpointId;
use hookshelf_process::settings::Egress;
use hookshelf_send::http::fetch;
use hookshelf_signature::KeySource;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::timeout;

const MINUTE: Duration = Duration::from_secs(60);
const MOST_CALLS_A_MINUTE: usize = 12;
const MOST_KEYS: usize = 16;
const FRESH_FOR: Duration = Duration::from_secs(60 * 60);
/// How long a cached key may still be used while the provider cannot be reached.
const USABLE_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// The time limit for a call, including the wait for the endpoint's previous call to end.
const PATIENCE: Duration = Duration::from_secs(4);

/// `None` stands for `POST /api/verify`.
type KeyRequester = Option<EndpointId>;

pub(crate) struct ProviderCalls {
    egress: Egress,
    by_caller: Mutex<HashMap<KeyRequester, Arc<EndpointCalls>>>,
}

#[derive(Default)]
struct EndpointCalls {
    /// The least recently used comes first.
    keys: Mutex<Vec<CachedKey>>,
    /// Locked for the length of a call. It holds the start times of recent calls, for the rate limit.
    turn: tokio::sync::Mutex<VecDeque<Instant>>,
}

#[derive(Clone)]
struct CachedKey {
    url: String,
    /// Set if the URL serves only the key that is asked for.
    key_id: Option<String>,
    document: Arc<str>,
    at: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

impl ProviderCalls {
    pub(crate) fn new(egress: Egress) -> Self {
        Self { egress, by_caller: Mutex::default() }
    }

    /// Returns the key document, from the cache or from the provider. The error says why it could not be fetched.
    pub(crate) async fn key(&self, caller: KeyRequester, source: &KeySource) -> Result<Arc<str>, String> {
        let share = self.share(caller);
        let known = share.cached(source);
        match &known {
            Some(known) if known.is_fresh(source) => return Ok(known.document.clone()),
            // Another request is renewing it.
            Some(known) if known.has(source) && share.turn.try_lock().is_err() => {
                return Ok(known.document.clone());
            }
            _ => {}
        }
        let fetched = within_patience(async {
            let mut turn = share.turn.lock().await;
            match share.cached(source).filter(|known| known.is_fresh(source)) {
                Some(known) => Ok(known.document),
                None => {
                    Ok(share.keep(source, self.call(&mut turn, &source.url, source.post.as_ref()).await?))
                }
            }
        });
        fetched
            .await
            .or_else(|error| known.filter(|known| known.has(source)).map(|known| known.document).ok_or(error))
    }

    pub(crate) async fn confirm(&self, endpoint: EndpointId, url: &str) -> Result<(), String> {
        let share = self.share(Some(endpoint));
        let result =
            within_patience(async { self.call(&mut *share.turn.lock().await, url, None).await }).await;
        result.map(|_| log::info!("confirmed a subscription for the endpoint {endpoint}"))
    }

    async fn call(
        &self,
        recent: &mut VecDeque<Instant>,
        url: &str,
        post: Option<&Secret>,
    ) -> Result<String, String> {
        recent.retain(|at| at.elapsed() < MINUTE);
        if recent.len() >= MOST_CALLS_A_MINUTE {
            return Err(format!(
                "the endpoint has called its provider {MOST_CALLS_A_MINUTE} times in the last minute"
            ));
        }
        recent.push_back(Instant::now());
        let host = url.split('/').nth(2).unwrap_or_default();
        let result = fetch(&self.egress, url, post)
            .await
            .map_err(|cause| format!("the call to {host} failed: {cause}"));
        result.inspect_err(|error| log::warn!("{error}"))
    }

    fn share(&self, caller: KeyRequester) -> Arc<EndpointCalls> {
        let mut shares = lock(&self.by_caller);
        if !shares.contains_key(&caller) {
            // Drop entries whose last call is a day old. This is how those of deleted endpoints are removed.
            shares.retain(|_, share| {
                share
                    .turn
                    .try_lock()
                    .map_or(true, |calls| calls.back().is_none_or(|at| at.elapsed() < USABLE_FOR))
            });
        }
        shares.entry(caller).or_default().clone()
    }
}

async fn within_patience<T>(call: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(PATIENCE, call).await.unwrap_or_else(|_| Err("the provider is slow to respond".into()))
}

impl EndpointCalls {
    fn cached(&self, source: &KeySource) -> Option<CachedKey> {
        let mut keys = lock(&self.keys);
        keys.retain(|known| known.at.elapsed() < USABLE_FOR);
        let index = keys.iter().position(|known| known.is_from(source))?;
        keys[index..].rotate_left(1);
        keys.last().cloned()
    }

    fn keep(&self, source: &KeySource, document: String) -> Arc<str> {
        let (mut keys, document) = (lock(&self.keys), Arc::<str>::from(document));
        keys.retain(|known| !known.is_from(source));
        if keys.len() >= MOST_KEYS {
            keys.remove(0);
        }
        let key_id = source.key_id.clone().filter(|_| source.post.is_some());
        keys.push(CachedKey {
            url: source.url.clone(),
            key_id,
            document: document.clone(),
            at: Instant::now(),
        });
        document
    }
}

impl CachedKey {
    fn is_from(&self, source: &KeySource) -> bool {
        self.url == source.url && (self.key_id.is_none() || self.key_id == source.key_id)
    }

    fn has(&self, source: &KeySource) -> bool {
        source.key_id.as_ref().is_none_or(|id| self.document.contains(id))
    }

    /// A key list that lacks the wanted key may predate it, so it stays fresh for only a minute.
    fn is_fresh(&self, source: &KeySource) -> bool {
        self.at.elapsed() < if self.has(source) { FRESH_FOR } else { MINUTE }
    }
}
