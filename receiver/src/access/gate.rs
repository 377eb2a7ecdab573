//! Applies the policy to a route, for as long as its request lasts.

use std::pin::Pin;
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::Bytes;
use actix_web::{HttpMessage, Route};
use futures_util::future::LocalBoxFuture;
use hookshelf_core::model::EndpointId;
use hookshelf_process::clock;

use super::Call;
use super::policy::{self, Action, Permit};
use crate::error::ApiError;
use crate::state::TokenCache;

/// What the `{id}` in a route's path names.
#[derive(Clone, Copy)]
enum IdOf {
    Endpoint,
    Delivery,
    Destination,
    Other,
}

impl IdOf {
    fn in_path(path: &str) -> Self {
        match path.split_once("{id}") {
            Some(("/api/endpoints/", _)) => Self::Endpoint,
            Some(("/api/deliveries/", _)) => Self::Delivery,
            Some(("/api/destinations/", _)) => Self::Destination,
            _ => Self::Other,
        }
    }
}

/// The endpoint's id, where the path has its alias.
pub(crate) struct EndpointInPath(pub EndpointId);

pub(crate) fn gate(route: Route, path: &str, action: Action) -> Route {
    if action == Action::Open {
        return route;
    }
    let id_of = IdOf::in_path(path);
    route.wrap(from_fn(move |request: ServiceRequest, next: Next<BoxBody>| async move {
        let call = Call::of(request.request())?;
        let permit = Permit::new(action, call.role())?;
        request.extensions_mut().insert(permit);
        if let (IdOf::Endpoint, Ok(alias)) = (id_of, request.match_info().query("id").parse::<EndpointId>())
            && alias.is_alias()
        {
            let id = call.db.read(move |reader| Ok(reader.resolve_alias(alias)?)).await?;
            request.extensions_mut().insert(EndpointInPath(id));
        }
        let mut token_ended: LocalBoxFuture<'_, ()> =
            match (call.caller.identity.token_id, call.caller.ends_at) {
                (Some(token), _) => Box::pin(TokenCache::ended((*call).clone(), token)),
                (None, Some(end)) => Box::pin(tokio::time::sleep(end.since(clock::now()))),
                (None, None) => return next.call(request).await,
            };
        if let Some(id) = request.match_info().get("id") {
            check_path_id(&call, permit, id_of, id).await?;
        }

        let response: ServiceResponse = tokio::select! {
            biased;
            response = next.call(request) => response?,
            () = &mut token_ended => return Err(ended().into()),
        };
        Ok(response.map_body(|_, body| WhileTokenLasts { body, token_ended }.boxed()))
    }))
}

fn ended() -> ApiError {
    ApiError::unauthorized("The token has expired or been revoked.")
}

/// Checks that the caller may use what the path's `{id}` names. Anything outside the caller's endpoints gets the same
/// 404 as something that does not exist.
async fn check_path_id(call: &Call, permit: Permit, id_of: IdOf, id: &str) -> Result<(), ApiError> {
    let (caller, is_limited) = (call.caller.clone(), !call.caller.has_all_endpoints());
    match id_of {
        IdOf::Endpoint => {
            let is_own = |ids: &Vec<EndpointId>| {
                id.parse().is_ok_and(|id: EndpointId| ids.iter().any(|own| id.names(*own)))
            };
            let is_visible = caller.identity.endpoints.as_ref().is_none_or(is_own);
            is_visible.then_some(()).ok_or_else(|| ApiError::not_found("endpoint"))
        }
        IdOf::Delivery if is_limited => {
            let id = id.parse().map_err(|_| ApiError::not_found("delivery"))?;
            let found = call.db.read(move |reader| Ok(reader.endpoint_of(id)?)).await?;
            found.map(drop).ok_or_else(|| ApiError::not_found("delivery"))
        }
        IdOf::Destination if is_limited || permit.needs_ownership() => {
            let id = id.parse().map_err(|_| ApiError::not_found("destination"))?;
            let found = call.db.read(move |reader| Ok(reader.destination(id)?)).await?;
            let destination = found.ok_or_else(|| ApiError::not_found("destination"))?;
            if permit.needs_ownership() { policy::check_owner(&caller, &destination) } else { Ok(()) }
        }
        _ if is_limited => Err(ApiError::not_found("route")),
        _ => Ok(()),
    }
}

/// A response body that fails once the caller's token expires or is revoked, which ends a stream or a long download.
struct WhileTokenLasts {
    body: BoxBody,
    token_ended: LocalBoxFuture<'static, ()>,
}

impl MessageBody for WhileTokenLasts {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        if self.token_ended.as_mut().poll(context).is_ready() {
            self.token_ended = Box::pin(std::future::ready(()));
            return Poll::Ready(Some(Err(ended().into())));
        }
        Pin::new(&mut self.body).poll_next(context)
    }

    fn try_into_bytes(self) -> Result<Bytes, Self> {
        self.body.try_into_bytes().map_err(|body| Self { body, ..self })
    }
}
