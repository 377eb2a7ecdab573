//! The admin token, and the cookies that stand for it.

use std::time::Duration;

use actix_web::http::StatusCode;
use hmac::{Hmac, KeyInit, Mac};
use hookshelf_shared::model::{Headers, Secret, Time, header_text};
use hookshelf_shared::signature::same_secret;
use sha2::{Digest, Sha256};

use crate::error::ApiError;
use crate::state::State;

pub const COOKIE: &str = "hookshelf_session";
pub const SESSION_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A session that would last this much longer than it may was started under a wrong clock, and is void.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_COOKIES_TRIED: usize = 4;

pub fn unauthorized(message: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
}

pub async fn check(state: &State, token: &Secret, headers: &Headers) -> Result<(), ApiError> {
    if bearer(headers).is_some_and(|offered| is_token(token, &offered)) {
        return Ok(());
    }
    for hash in sessions(token, headers) {
        let (end, now) = (state.db.read(move |reader| Ok(reader.session_end(&hash)?)).await?, Time::now());
        if end.is_some_and(|end| end > now && end.since(now) <= SESSION_LIFE + CLOCK_SLACK) {
            return Ok(());
        }
    }
    Err(unauthorized(
        "Send the admin token, HOOKSHELF_ADMIN_TOKEN, as Authorization: Bearer, or sign in to the dashboard.",
    ))
}

pub fn bearer(headers: &Headers) -> Option<String> {
    let value = headers.text("authorization")?;
    let (scheme, credentials) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credentials.to_owned())
}

/// Digests are compared, so that not even the length shows in the time.
pub fn is_token(token: &Secret, offered: &str) -> bool {
    same_secret(&Sha256::digest(token.expose()), &Sha256::digest(offered.trim()))
}

/// Keyed with the token, so a new token ends every session.
pub fn session_hash(token: &Secret, session: &str) -> Vec<u8> {
    let mac =
        Hmac::<Sha256>::new_from_slice(token.expose().as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(session).finalize().into_bytes().to_vec()
}

/// The hashes of the sessions that the request's cookies name.
pub fn sessions(token: &Secret, headers: &Headers) -> Vec<Vec<u8>> {
    let cookies = headers.all("cookie").map(header_text).collect::<Vec<_>>().join(";");
    let ours = cookies.split(';').filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='));
    ours.take(MOST_COOKIES_TRIED).map(|session| session_hash(token, session)).collect()
}
