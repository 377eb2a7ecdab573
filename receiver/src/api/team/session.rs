//! Signing in to the dashboard, and out.

use actix_web::http::header::SET_COOKIE;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use cookie::{Cookie, CookieBuilder, SameSite};
use hookshelf_base::Secret;
use hookshelf_base::credentials::SESSION_COOKIE;
use hookshelf_core::api::Identity;
use hookshelf_core::model::Role;
use hookshelf_process::settings::Settings;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::access::Call;
use crate::access::credentials::{
    SESSION_LIFE, bearer, caller_with_token, new_session, session_hash, sessions,
};
use crate::api::ApiResult;
use crate::api::input::{Fields, Json};
use crate::budget::Account;
use crate::error::ApiError;
use crate::origin::{called_scheme, headers_of};
use crate::state::State;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignIn {
    /// The admin token or a named one, unless it is in `Authorization`.
    token: Option<Secret>,
}

impl Fields for SignIn {
    /// Signing in needs no token, so its body gets a small limit.
    const LARGEST: usize = 8 << 10;
    const ACCOUNT: Account = Account::SignIn;
}

/// Sign in: trade a token for a cookie that lasts 30 days, or until the token ends.
#[utoipa::path(post, path = "/api/session", request_body = Option<SignIn>,
    responses((status = 204, description = "The cookie is set")))]
pub(crate) async fn sign_in(
    state: Data<State>,
    request: HttpRequest,
    Json(fields): Json<SignIn>,
) -> ApiResult {
    let Some(token) = &state.settings.admin_token else {
        return Err(ApiError::conflict(
            "no_admin_token",
            "No sign-in is needed: HOOKSHELF_ADMIN_TOKEN is not set.",
        ));
    };
    let offered =
        fields.token.map(|token| token.expose().to_owned()).or_else(|| bearer(&headers_of(&request)));
    let caller = caller_with_token(&state, token, &offered.unwrap_or_default()).await?;
    let problem = "token: that is not the admin token, nor a named token that is still valid";
    let session = new_session(&*caller.ok_or_else(|| ApiError::unauthorized(problem).at("token"))?);
    let hash = session_hash(token, &session);
    state.db.write(move |txn| Ok(txn.start_session(&hash, txn.now + SESSION_LIFE)?)).await?;
    Ok(with_cookie(&state.settings, &request, &session, SESSION_LIFE.as_secs()))
}

/// Say whose token or cookie this request has.
#[utoipa::path(get, path = "/api/session", responses((status = 200, description = "The caller", body = Identity)))]
pub(crate) async fn get_session(call: Call) -> ApiResult {
    let mut identity = call.caller.identity.clone();
    if let Some(ids) = identity.endpoints.take_if(|_| identity.role == Role::Monitor) {
        let labels = call.db.read(move |reader| ids.into_iter().map(|id| Ok(reader.label_of(id)?)).collect());
        identity.endpoints = Some(labels.await?);
    }
    Ok(HttpResponse::Ok().json(identity))
}

/// Sign out: end the session of this request's cookie.
#[utoipa::path(delete, path = "/api/session", responses((status = 204, description = "The cookie is void")))]
pub(crate) async fn sign_out(state: Data<State>, request: HttpRequest) -> ApiResult {
    if let Some(token) = &state.settings.admin_token {
        let hashes: Vec<_> =
            sessions(&headers_of(&request)).iter().map(|it| session_hash(token, it)).collect();
        state.db.write(move |txn| Ok(hashes.iter().try_for_each(|hash| txn.end_session(hash))?)).await?;
    }
    Ok(with_cookie(&state.settings, &request, "", 0))
}

/// It must not be sent to `/in`. An empty path has the browser take this route's folder, which is right behind a proxy
/// that adds a prefix too.
fn cookie_path(settings: &Settings, request: &HttpRequest) -> &'static str {
    let has_prefix =
        settings.public_url.iter().chain(&settings.dashboard_url).any(|url| url.matches('/').count() > 2);
    if has_prefix || request.headers().contains_key("x-forwarded-prefix") { "" } else { "/api" }
}

fn with_cookie(settings: &Settings, request: &HttpRequest, value: &str, seconds: u64) -> HttpResponse {
    let is_secure = called_scheme(settings, &headers_of(request)) == "https";
    let cookie = private_cookie(SESSION_COOKIE, value, cookie_path(settings, request), seconds, is_secure);
    HttpResponse::NoContent().insert_header((SET_COOKIE, cookie.to_string())).finish()
}

pub(super) fn private_cookie<'a>(
    name: &'a str,
    value: &'a str,
    path: &'a str,
    seconds: u64,
    is_secure: bool,
) -> CookieBuilder<'a> {
    Cookie::build((name, value))
        .max_age(cookie::time::Duration::seconds(seconds as i64))
        .path(path)
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_secure)
}
