//! What the sender of a stored request is told.

use std::collections::BTreeMap;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::{HttpResponse, HttpResponseBuilder, ResponseError};
use hookshelf_base::{Reason, Status};
use hookshelf_core::model::{AppResponse, DeliveryId, Endpoint};
use hookshelf_signature::{Provider, Reply};
use serde::Serialize;

use super::Stored;
use crate::error::ApiError;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Acknowledgement {
    Stored {
        id: DeliveryId,
        status: Status,
    },
    /// It gets its id when it is stored.
    Spooled {
        status: &'static str,
    },
}

pub(super) fn to(
    Stored { id, acknowledgement, checked }: Stored,
    endpoint: &Endpoint,
    body_limit: usize,
) -> HttpResponse {
    let refusal = match checked.capture_reason {
        Some(Reason::BodyTooLarge) => Some(ApiError::body_too_large(body_limit)),
        Some(Reason::Loop) => Some(ApiError::new(
            StatusCode::LOOP_DETECTED,
            "loop",
            "This request has been relayed more than 8 times. A destination must be pointing back at an endpoint.",
        )),
        // The same words for every rejection: the sender may be a forger.
        Some(Reason::VerificationFailed) => Some(ApiError::new(
            StatusCode::UNAUTHORIZED,
            checked.verification.into(),
            "The request was not verified.",
        )),
        Some(Reason::AddressDenied) => Some(ApiError::new(
            StatusCode::FORBIDDEN,
            "address_denied",
            "This endpoint takes no requests from your address.",
        )),
        Some(Reason::KeyUnavailable) => Some(ApiError::key_unavailable()),
        _ => None,
    };
    let settings = &endpoint.settings;
    let needs_empty_refusal = settings.provider.is_some_and(|provider| provider.needs_empty_refusal);
    let own_reply = checked.own_reply.filter(|_| settings.response.is_none());
    let mut response = match (refusal, checked.handshake) {
        (Some(refusal), _) if needs_empty_refusal => HttpResponse::new(refusal.status_code()),
        (Some(refusal), _) => refusal.error_response(),
        (None, Some(handshake)) => fixed(handshake, None),
        (None, None) => match own_reply.or_else(|| settings.reply()) {
            Some(reply) => fixed(reply, settings.response.as_ref().and_then(|it| it.headers.as_ref())),
            None => HttpResponse::Ok().json(acknowledgement),
        },
    };
    if checked.capture_reason == Some(Reason::VerificationFailed)
        && settings.provider.is_some_and(Provider::uses_basic_authentication)
    {
        response.headers_mut().insert(
            header::WWW_AUTHENTICATE,
            HeaderValue::from_static(r#"Basic realm="webhook", charset="UTF-8""#),
        );
    }
    id.into_iter().for_each(|id| name_delivery(&mut response, id));
    response
}

pub(crate) fn from_app(id: DeliveryId, AppResponse { status, headers, body }: AppResponse) -> HttpResponse {
    let mut builder = sandboxed(status);
    for (name, value) in headers.iter() {
        if let Ok(value) = HeaderValue::from_bytes(value) {
            builder.append_header((name, value));
        }
    }
    let mut response = builder.body(body);
    name_delivery(&mut response, id);
    response
}

/// For a sender that waited for the app's response in vain. The delivery goes on all the same.
pub(crate) fn without_app(id: Option<DeliveryId>) -> HttpResponse {
    let mut response = ApiError::unavailable(
        "no_app_response",
        "The request is stored, but the app has not responded to it.",
    )
    .error_response();
    id.into_iter().for_each(|id| name_delivery(&mut response, id));
    response
}

fn name_delivery(response: &mut HttpResponse, id: DeliveryId) {
    if let Ok(id) = HeaderValue::try_from(id.to_string()) {
        response.headers_mut().insert(HeaderName::from_static("x-hookshelf-delivery"), id);
    }
}

fn fixed(reply: Reply, more_headers: Option<&BTreeMap<String, String>>) -> HttpResponse {
    let mut response = sandboxed(reply.status);
    for header in reply.headers {
        response.insert_header(header);
    }
    for (name, value) in more_headers.into_iter().flatten() {
        response.insert_header((name.as_str(), value.trim()));
    }
    response.body(reply.body)
}

/// Starts a response that no browser will run. Its body may echo untrusted text, and it is served from the dashboard's
/// origin.
fn sandboxed(status: u16) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(StatusCode::from_u16(status).unwrap_or(StatusCode::OK));
    response
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"));
    response
}
