//! Remembers named tokens for a moment, so that checking one seldom takes the database.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::rt;
use actix_web::web::Data;
use hookshelf_base::Time;
use hookshelf_core::model::TokenId;
use hookshelf_process::clock;
use hookshelf_store::TokenKey;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{sleep, timeout};

use crate::caller::Caller;
use crate::error::ApiError;
use crate::state::State;

/// With [`BETWEEN_CHECKS`], this is how long a token outlives its revocation on another receiver.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const BETWEEN_CHECKS: Duration = Duration::from_secs(1);
const BETWEEN_NOTED_USES: Duration = Duration::from_secs(60);
/// How long a request waits while its token's last use is recorded. Reads must work even when writes are stuck.
const PATIENCE_FOR_NOTE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct TokenCache(Mutex<HashMap<TokenKey, CachedToken>>);

struct CachedToken {
    caller: Arc<Caller>,
    expires_at: Option<Time>,
    read_at: Instant,
}

impl CachedToken {
    fn is_good(&self) -> bool {
        self.read_at.elapsed() < TRUSTED_FOR && self.expires_at.is_none_or(|end| end > clock::now())
    }
}

impl TokenCache {
    fn known(&self) -> MutexGuard<'_, HashMap<TokenKey, CachedToken>> {
        self.0.lock()
    }

    pub(crate) fn clear(&self) {
        self.known().clear();
    }

    /// `None` if there is no such token, or it has expired.
    pub(crate) async fn find(state: &Data<State>, key: TokenKey) -> Result<Option<Arc<Caller>>, ApiError> {
        if let Some(known) = state.tokens.known().get(&key).filter(|known| known.is_good()) {
            return Ok(Some(known.caller.clone()));
        }
        let (read_at, now) = (Instant::now(), clock::now());
        let read = state.db.read(move |reader| {
            let Some(token) = reader.token(key)?.filter(|token| !token.has_expired(now)) else {
                return Ok(None);
            };
            Ok(Some((Caller::of(reader, &token)?, token)))
        });
        let Some((caller, token)) = read.await? else { return Ok(None) };
        {
            let mut known = state.tokens.known();
            known.retain(|_, known| known.is_good());
            known.insert(key, CachedToken { caller: caller.clone(), expires_at: token.expires_at, read_at });
        }
        if !token.last_used_at.is_some_and(|at| (now - BETWEEN_NOTED_USES..=now).contains(&at)) {
            let state = state.clone();
            let noted =
                rt::spawn(async move { state.db.write(move |txn| Ok(txn.token_used(token.id)?)).await });
            let _ = timeout(PATIENCE_FOR_NOTE, noted).await;
        }
        Ok(Some(caller))
    }

    /// Returns once the token is revoked or has expired.
    pub(crate) async fn ended(state: Data<State>, id: TokenId) {
        loop {
            sleep(BETWEEN_CHECKS).await;
            if let Ok(None) = Self::find(&state, TokenKey::Id(id)).await {
                return;
            }
        }
    }
}
