//! Endpoints' settings, so that a request costs no read. An entry may be old: the store compares
//! its revision in the transaction that records a request, and the request is then checked anew.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use hookshelf_shared::model::{Endpoint, EndpointId};

use crate::db::Db;
use crate::error::ApiError;

#[derive(Default)]
pub struct EndpointCache(RwLock<HashMap<EndpointId, Arc<Endpoint>>>);

impl EndpointCache {
    pub async fn get(&self, db: &Db, id: EndpointId) -> Result<Arc<Endpoint>, ApiError> {
        if let Some(endpoint) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return Ok(endpoint.clone());
        }
        let endpoint =
            db.read(move |reader| reader.endpoint(id)?.ok_or_else(|| ApiError::not_found("endpoint")));
        let endpoint = Arc::new(endpoint.await?);
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(id, endpoint.clone());
        Ok(endpoint)
    }

    pub fn forget(&self, id: EndpointId) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&id);
    }
}
