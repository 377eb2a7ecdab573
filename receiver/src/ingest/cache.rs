//! Endpoints' settings, so that a request costs no read. An entry may be old: the store compares
//! its revision in the transaction that records a request, and the request is then checked anew.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use hookshelf_shared::model::EndpointId;
use hookshelf_shared::store::Route;

use crate::db::Db;
use crate::error::ApiError;

#[derive(Default)]
pub struct EndpointCache(RwLock<HashMap<EndpointId, Arc<Route>>>);

impl EndpointCache {
    pub async fn get(&self, db: &Db, id: EndpointId) -> Result<Arc<Route>, ApiError> {
        if let Some(route) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return Ok(route.clone());
        }
        let route = db.read(move |reader| {
            Ok(reader.route_of(reader.endpoint(id)?.ok_or_else(|| ApiError::not_found("endpoint"))?)?)
        });
        let route = Arc::new(route.await?);
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(id, route.clone());
        Ok(route)
    }

    pub fn forget(&self, id: EndpointId) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&id);
    }
}
