//! Who may use the admin side. [`guard`] finds out who is calling, and [`gate`] applies the [`policy`] to each route.

mod call;
pub(crate) mod credentials;
mod gate;
pub(crate) mod identity_provider;
#[cfg(target_os = "linux")]
mod local_user;
pub(crate) mod policy;

use std::net::IpAddr;

use actix_web::HttpMessage;
use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::web::Data;
pub(crate) use call::Call;
pub(crate) use gate::{EndpointInPath, gate};
use hookshelf_base::Headers;
use hookshelf_core::model::Token;
use hookshelf_process::settings::Settings;

pub(crate) use crate::caller::Caller;
use crate::error::ApiError;
use crate::origin::{called_host, headers_of};
use crate::state::State;

pub(crate) async fn guard(
    state: Data<State>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let headers = headers_of(request.request());
    let caller = match &state.settings.admin_token {
        Some(token) if needs_token(&request) => Some(credentials::identify(&state, token, &headers).await?),
        Some(_) => None,
        None => {
            if state.has_named_tokens().await? {
                return Err(ApiError::stopping().into());
            }
            check_host(&state.settings, &headers)?;
            #[cfg(target_os = "linux")]
            local_user::check(&state.settings, request.request())?;
            Some(Caller::admin(Token::ANONYMOUS))
        }
    };
    if let Some(caller) = caller {
        request.extensions_mut().insert(caller);
    }
    if !request.method().is_safe() {
        check_same_origin(&state.settings, &headers)?;
    }
    next.call(request).await
}

/// Whether the request needs a token. Signing in does not, and neither do the dashboard's files, which hold no data.
fn needs_token(request: &ServiceRequest) -> bool {
    // The path as the router sees it, with its escapes decoded.
    match request.match_info().as_str() {
        "/api/session" => request.method() != Method::POST,
        "/api/session/oidc" | "/api/session/oidc/callback" => false,
        path => path.starts_with("/api") || path.starts_with("/metrics") || !request.method().is_safe(),
    }
}

/// Protects a server that has no admin token, by refusing host names that are not in `HOOKSHELF_ALLOWED_HOSTS`. That
/// stops DNS rebinding, and a tunnel that was pointed at the whole port by mistake.
fn check_host(settings: &Settings, headers: &Headers) -> Result<(), ApiError> {
    let is_listed =
        |name: &str| settings.allowed_hosts.iter().any(|allowed| allowed == "*" || allowed == name);
    let refuse = |name: &str, how: &str| {
        let message = format!(
            "The dashboard and the API are not served for the host \"{name}\"{how}. To allow it, add it to \
             HOOKSHELF_ALLOWED_HOSTS. To expose only /in, point the proxy or tunnel at HOOKSHELF_INGEST_PORT."
        );
        Err(ApiError::new(StatusCode::FORBIDDEN, "host_not_allowed", message))
    };
    // Host is checked even beside X-Forwarded-Host, which a rebinding page could set for itself.
    let host = host_name(&headers.text("host").unwrap_or_default());
    if host.contains('.') && host.parse::<IpAddr>().is_err() && !is_listed(&host) {
        return refuse(&host, "");
    }
    let shows_proxy =
        |name: &str| name == "forwarded" || name == "x-real-ip" || name.starts_with("x-forwarded-");
    let called = host_name(&called_host(headers).unwrap_or_default());
    if headers.iter().any(|(name, _)| shows_proxy(name)) && !is_listed(&called) {
        return refuse(&called, " through a proxy");
    }
    Ok(())
}

/// In lower case, without port, brackets or final dot.
fn host_name(authority: &str) -> String {
    let name = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => authority.split(':').next(),
    };
    name.unwrap_or_default().trim_end_matches('.').to_ascii_lowercase()
}

/// Stops another site's page from making the user's browser change something here.
fn check_same_origin(settings: &Settings, headers: &Headers) -> Result<(), ApiError> {
    let authority = |url: &str| Some(url.split_once("://")?.1.split('/').next()?.to_owned());
    let is_own = match (headers.text("sec-fetch-site"), headers.text("origin")) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => authority(&origin).is_some_and(|origin| {
            let own = [
                headers.text("host"),
                called_host(headers),
                settings.public_url.as_deref().and_then(authority),
            ];
            own.iter().flatten().any(|own| own.eq_ignore_ascii_case(&origin))
        }),
        (None, None) => true,
    };
    let message =
        "A page on another site may not change anything here. Use the dashboard, or a client such as curl.";
    if is_own { Ok(()) } else { Err(ApiError::new(StatusCode::FORBIDDEN, "cross_site_request", message)) }
}
