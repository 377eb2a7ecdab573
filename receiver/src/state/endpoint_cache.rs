//! Caches endpoints' settings, so that a request needs no database read. An entry may be out of date. The store notices
//! that from its revision when it records the request, and ingest then reloads the entry and checks the request again.

use std::collections::HashMap;
use std::sync::{Arc, Once};

use hookshelf_core::model::{EndpointId, Filters, Route};
use hookshelf_store::StoreError;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::db::{Db, PATIENCE};
use crate::error::ApiError;

/// How many of one endpoint's requests may be hashed, parsed and compressed off the HTTP workers at once.
const HEAVY_REQUESTS_AT_ONCE: usize = 2;

const NO_ENDPOINT: &str = "a sender got 404, and this database has no endpoint at all. If it should have, hookshelf \
                           is using the wrong one: compare HOOKSHELF_DB_PATH or HOOKSHELF_DATABASE_URL with the \
                           database that was named at the start";

/// An endpoint as ingest needs it.
pub(crate) struct CachedEndpoint {
    pub route: Route,
    pub filters: Filters,
    /// Keeps one endpoint's large requests from taking every core.
    pub heavy_work: Semaphore,
}

impl CachedEndpoint {
    pub(crate) fn new(route: Route) -> Arc<Self> {
        Arc::new(Self { filters: route.filters(), route, heavy_work: Semaphore::new(HEAVY_REQUESTS_AT_ONCE) })
    }
}

#[derive(Default)]
pub(crate) struct EndpointCache(RwLock<HashMap<EndpointId, Arc<CachedEndpoint>>>);

impl EndpointCache {
    /// Fails for an endpoint whose settings cannot be read. Such an endpoint is never cached.
    pub(crate) async fn get(&self, db: &Db, id: EndpointId) -> Result<Arc<CachedEndpoint>, ApiError> {
        if let Some(cached) = self.0.read().get(&id) {
            return Ok(cached.clone());
        }
        let cached = db.read(move |reader| {
            let Some(endpoint) = reader.endpoint(id)? else {
                static WARNING: Once = Once::new();
                if !WARNING.is_completed()
                    && reader.endpoints_after(None, 1)?.is_some_and(|all| all.is_empty())
                {
                    WARNING.call_once(|| log::warn!("{NO_ENDPOINT}"));
                }
                return Err(ApiError::not_found("endpoint"));
            };
            let route = reader.route_of(endpoint)?;
            if route.set_aside().is_some() {
                return Err(ApiError::set_aside());
            }
            Ok(CachedEndpoint::new(route))
        });
        let cached = timeout(PATIENCE, cached).await.map_err(|_| StoreError::Busy)??;
        let mut cache = self.0.write();
        // Requests that missed the cache at the same time must share one entry, and with it one limit on heavy work.
        Ok(cache.entry(id).or_insert(cached).clone())
    }

    pub(crate) fn forget(&self, id: EndpointId) {
        self.0.write().remove(&id);
    }
}
