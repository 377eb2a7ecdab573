//! Makes routes that change something refuse input that they do not take. Ignoring it would be dangerous:
//! `POST …/replay?dryRun=true` would really replay, because that route reads its options from the body.

use actix_web::Route;
use actix_web::body::BoxBody;
use actix_web::dev::ServiceRequest;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{Data, Payload};
use hookshelf_base::Invalid;
use utoipa::openapi::RefOr;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};

use crate::body::BodyReader;
use crate::budget::Account;
use crate::error::ApiError;
use crate::state::State;

/// What clients send when they have nothing to say.
const EMPTY_BODIES: [&[u8]; 3] = [b"", b"{}", b"null"];

/// What the route takes is read from its description in the OpenAPI document.
pub(crate) fn refusing_other_input(route: Route, operation: &'static Operation) -> Route {
    route.wrap(from_fn(move |mut request: ServiceRequest, next: Next<BoxBody>| async move {
        check_query(request.query_string(), operation)?;
        if operation.request_body.is_none() {
            let (state, payload) = request.extract::<(Data<State>, Payload)>().await?;
            let body =
                BodyReader::new(request.request(), payload, &state, Account::Admin).read(&state, 64).await?;
            if !body.is_some_and(|body| EMPTY_BODIES.contains(&body.bytes.trim_ascii())) {
                return Err(ApiError::from(Invalid::new(
                    "body",
                    "this route takes none. Nothing was changed",
                ))
                .into());
            }
        }
        next.call(request).await
    }))
}

fn check_query(query: &str, operation: &Operation) -> Result<(), ApiError> {
    let is_taken = |name: &str| {
        let mut parameters = operation.parameters.iter().flatten();
        parameters.any(|parameter| match parameter {
            RefOr::T(Parameter { parameter_in: ParameterIn::Query, name: taken, .. }) => taken == name,
            _ => false,
        })
    };
    let Some((name, _)) = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !is_taken(name)) else {
        return Ok(());
    };
    let advice = if operation.request_body.is_some() { "; its options go in a JSON body" } else { "" };
    Err(Invalid::new(name, format!("this route takes no such query parameter{advice}. Nothing was changed"))
        .into())
}
