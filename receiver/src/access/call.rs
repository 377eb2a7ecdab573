//! What an API handler works with: the receiver's state, as its caller may see it.

use std::future::{Ready, ready};
use std::ops::Deref;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use hookshelf_core::model::Role;
use hookshelf_store::Reader;

use crate::caller::Caller;
use crate::db::Db;
use crate::error::ApiError;
use crate::state::State;

#[derive(Clone)]
pub(crate) struct Call {
    pub caller: Arc<Caller>,
    /// This field shadows [`State::db`], so a handler cannot forget to keep within its caller's endpoints.
    pub db: ScopedDb,
}

/// The database as one caller sees it: reads find only that caller's endpoints, and mask what its role must not see. Writes
/// are not filtered, because each one acts on the `{id}` in the request's path, which the gate has already checked.
#[derive(Clone)]
pub(crate) struct ScopedDb {
    state: Data<State>,
    caller: Arc<Caller>,
}

impl Call {
    pub(crate) fn of(request: &HttpRequest) -> Result<Self, ApiError> {
        let (caller, state) =
            (request.extensions().get::<Arc<Caller>>().cloned(), request.app_data().cloned());
        let (caller, state) = caller.zip(state).ok_or_else(|| ApiError::unauthorized("Send a token."))?;
        Ok(Self { db: ScopedDb { state, caller: caller.clone() }, caller })
    }

    pub(crate) fn role(&self) -> Role {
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
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let caller = self.caller.clone();
        self.state.db.read(move |reader| read(caller.view_of(reader))).await
    }

    pub(crate) async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let caller = self.caller.clone();
        self.state.db.scan(move |reader| read(caller.view_of(reader))).await
    }
}

impl Deref for ScopedDb {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.state.db
    }
}
