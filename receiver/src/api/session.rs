//! Signing in to the dashboard, and out.

use actix_web::http::header::SET_COOKIE;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use data_encoding::HEXLOWER;
use hookshelf_shared::model::Secret;
use serde::Deserialize;
use utoipa::ToSchema;

use super::Reply;
use super::input::{Fields, Json};
use crate::budget::Account;
use crate::credentials::{COOKIE, SESSION_LIFE, bearer, is_token, session_hash, sessions, unauthorized};
use crate::error::ApiError;
use crate::origin::{called_scheme, headers_of};
use crate::state::State;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// The admin token, unless it is in `Authorization`.
    token: Option<Secret>,
}

impl Fields for SignIn {
    /// Anyone can send this request.
    const LARGEST: usize = 8 << 10;
    const ACCOUNT: Account = Account::SignIn;
}

/// Sign in: trade the admin token for a cookie that lasts 30 days.
#[utoipa::path(post, path = "/api/session", request_body = Option<SignIn>,
    responses((status = 204, description = "The cookie is set")))]
pub async fn sign_in(state: Data<State>, request: HttpRequest, Json(fields): Json<SignIn>) -> Reply {
    let Some(token) = &state.settings.admin_token else {
        return Err(ApiError::conflict(
            "no_admin_token",
            "No sign-in is needed: HOOKSHELF_ADMIN_TOKEN is not set.",
        ));
    };
    let offered =
        fields.token.map(|token| token.expose().to_owned()).or_else(|| bearer(&headers_of(&request)));
    if !offered.is_some_and(|offered| is_token(token, &offered)) {
        return Err(unauthorized("token: that is not the admin token").at("token"));
    }
    let session = HEXLOWER.encode(&rand::random::<[u8; 32]>());
    let hash = session_hash(token, &session);
    state.db.write(move |txn| Ok(txn.start_session(&hash, txn.now + SESSION_LIFE)?)).await?;
    Ok(with_cookie(&request, &session, SESSION_LIFE.as_secs()))
}

/// Sign out: end the session of this request's cookie.
#[utoipa::path(delete, path = "/api/session", responses((status = 204, description = "The cookie is void")))]
pub async fn sign_out(state: Data<State>, request: HttpRequest) -> Reply {
    if let Some(token) = &state.settings.admin_token {
        let hashes = sessions(token, &headers_of(&request));
        state.db.write(move |txn| Ok(hashes.iter().try_for_each(|hash| txn.end_session(hash))?)).await?;
    }
    Ok(with_cookie(&request, "", 0))
}

fn with_cookie(request: &HttpRequest, value: &str, seconds: u64) -> HttpResponse {
    let secure = if called_scheme(&headers_of(request)) == "https" { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}");
    HttpResponse::NoContent().insert_header((SET_COOKIE, cookie)).finish()
}
