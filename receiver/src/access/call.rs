//! What an API handler works with: the receiver's state, as its caller may see it.

use std::future::{Ready, ready};
use std::ops::Deref;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use hookshelf_shared::api::Identity;
use hookshelf_shared::model::{EndpointId, EndpointKey, Owner, Role, Token};
use hookshelf_shared::store::{Reader, StoreError};

use super::credentials::unauthorized;
use crate::db::Db;
use crate::error::ApiError;
use crate::state::State;

pub struct Caller {
    pub identity: Identity,
    /// The keys of the endpoints that the token is limited to, without any that were deleted. `None` means all.
    scope: Option<Vec<EndpointKey>>,
}

#[derive(Clone)]
pub struct Call {
    pub caller: Arc<Caller>,
    /// This field shadows [`State::db`], so a handler cannot forget to keep within its caller's endpoints.
    pub db: ScopedDb,
}

/// The database as one caller sees it: reads find only that caller's endpoints. Writes are not filtered, because each
/// one acts on the `{id}` in the request's path, which the gate has already checked.
#[derive(Clone)]
pub struct ScopedDb {
    state: Data<State>,
    caller: Arc<Caller>,
}

impl Caller {
    pub fn admin(name: &str) -> Arc<Self> {
        let identity = Identity { token_id: None, name: name.into(), role: Role::Admin, endpoints: None };
        Arc::new(Self { identity, scope: None })
    }

    pub fn of(reader: Reader<'_>, token: &Token) -> Result<Arc<Self>, StoreError> {
        let Token { id, name, role, endpoints, .. } = token.clone();
        let keys = |ids: &Vec<EndpointId>| {
            ids.iter().filter_map(|id| reader.endpoint_key(*id).transpose()).collect()
        };
        let scope = endpoints.as_ref().map(keys).transpose()?;
        Ok(Arc::new(Self { identity: Identity { token_id: Some(id), name, role, endpoints }, scope }))
    }

    pub fn has_all_endpoints(&self) -> bool {
        self.scope.is_none()
    }

    /// The owner to record on a destination that this caller creates. Only listener tokens own destinations; `None`
    /// means that it belongs to the admins.
    pub fn as_owner(&self) -> Option<Owner> {
        let Identity { token_id, name, role, .. } = &self.identity;
        token_id.filter(|_| *role == Role::Listener).map(|id| Owner { id, name: name.clone() })
    }
}

impl Call {
    pub fn of(request: &HttpRequest) -> Result<Self, ApiError> {
        let (caller, state) =
            (request.extensions().get::<Arc<Caller>>().cloned(), request.app_data().cloned());
        let (caller, state) = caller.zip(state).ok_or_else(|| unauthorized("Send a token."))?;
        Ok(Self { db: ScopedDb { state, caller: caller.clone() }, caller })
    }

    pub fn role(&self) -> Role {
        self.caller.identity.role
    }
}

impl FromRequest for Call {
    type Error = ApiError;
    type Future = Ready<Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::of(request))
    }
}

impl Deref for Call {
    type Target = Data<State>;

    fn deref(&self) -> &Data<State> {
        &self.db.state
    }
}

impl ScopedDb {
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let caller = self.caller.clone();
        self.state.db.read(move |reader| read(reader.within(caller.scope.as_deref()))).await
    }

    pub async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let caller = self.caller.clone();
        self.state.db.scan(move |reader| read(reader.within(caller.scope.as_deref()))).await
    }
}

impl Deref for ScopedDb {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.state.db
    }
}
