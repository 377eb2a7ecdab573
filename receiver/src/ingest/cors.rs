//! Lets web pages of an endpoint's `allowedOrigins` post to it. Credentials are never allowed.

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use hookshelf_core::model::{EndpointSettings, Payload};
use hookshelf_signature::Reply;

/// The response to a browser's preflight. `None` for any other request, or if the endpoint has no `allowedOrigins`.
pub(super) fn preflight(
    settings: &EndpointSettings,
    Payload { method, headers, .. }: &Payload,
) -> Option<Reply> {
    if settings.allowed_origins.is_empty() || method != "OPTIONS" {
        return None;
    }
    let wanted_method = headers.text("access-control-request-method")?;
    if settings.allowed_origin(headers.get("origin")?).is_none() {
        return Some(Reply::empty(403));
    }
    let mut allowed =
        vec![("access-control-allow-methods", wanted_method), ("access-control-max-age", "600".into())];
    allowed.extend(
        headers.text("access-control-request-headers").map(|names| ("access-control-allow-headers", names)),
    );
    Some(Reply { headers: allowed, ..Reply::empty(204) })
}

/// The value of `Access-Control-Allow-Origin` for this request.
pub(super) fn allowed_origin(settings: &EndpointSettings, request: &HttpRequest) -> Option<HeaderValue> {
    settings.allowed_origins.first()?;
    settings.allowed_origin(request.headers().get(header::ORIGIN)?.as_bytes())?.try_into().ok()
}

pub(super) fn allow(response: &mut HttpResponse, origin: HeaderValue) {
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("x-hookshelf-delivery"));
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
}
