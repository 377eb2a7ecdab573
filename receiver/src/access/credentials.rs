//! Tokens, and the cookies that stand for them.

use std::sync::Arc;
use std::time::Duration;

use actix_web::web::Data;
use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use hookshelf_base::credentials::{SESSION_COOKIE, TOKEN_PREFIX};
use hookshelf_base::{Headers, Secret, header_text};
use hookshelf_core::model::{Role, Token};
use hookshelf_process::clock;
use hookshelf_process::settings::Oidc;
use hookshelf_signature::same_secret;
use hookshelf_store::TokenKey;
use sha2::{Digest, Sha256};

use super::Caller;
use crate::error::ApiError;
use crate::state::{State, TokenCache};

pub(crate) const SESSION_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A session that ends more than this beyond [`SESSION_LIFE`] from now was started under a wrong clock, and is refused.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_COOKIES_TRIED: usize = 4;

/// Who sent a request with these headers.
pub(crate) async fn identify(
    state: &Data<State>,
    admin: &Secret,
    headers: &Headers,
) -> Result<Arc<Caller>, ApiError> {
    if let Some(offered) = bearer(headers)
        && let Some(caller) = caller_with_token(state, admin, &offered).await?
    {
        return Ok(caller);
    }
    for session in sessions(headers) {
        if let Some(caller) = signed_in_by(state, admin, &session).await? {
            return Ok(caller);
        }
    }
    Err(ApiError::unauthorized(
        "Send HOOKSHELF_ADMIN_TOKEN, or a named token that has not expired or been revoked, as Authorization: Bearer. \
         Or sign in to the dashboard.",
    ))
}

pub(crate) async fn caller_with_token(
    state: &Data<State>,
    admin: &Secret,
    offered: &str,
) -> Result<Option<Arc<Caller>>, ApiError> {
    // Comparing hashes keeps the time taken from revealing even the admin token's length.
    let hash = token_hash(offered);
    if same_secret(&hash, &token_hash(admin.expose())) {
        return Ok(Some(Caller::admin(Token::ADMIN)));
    }
    if !offered.trim().starts_with(TOKEN_PREFIX) {
        return Ok(None);
    }
    TokenCache::find(state, TokenKey::Hash(hash)).await
}

async fn signed_in_by(
    state: &Data<State>,
    admin: &Secret,
    session: &str,
) -> Result<Option<Arc<Caller>>, ApiError> {
    let hash = session_hash(admin, session);
    let (end, now) = (state.db.read(move |reader| Ok(reader.session_end(&hash)?)).await?, clock::now());
    let Some(end) = end.filter(|end| *end > now && end.since(now) <= SESSION_LIFE + CLOCK_SLACK) else {
        return Ok(None);
    };
    if let Some((name, role)) = state.settings.oidc.as_ref().and_then(|oidc| person_of(oidc, session)) {
        return Ok(Some(Caller::without_token(&name, role, Some(end))));
    }
    match session.split_once('.').map(|(id, _)| id.parse()) {
        None => Ok(Some(Caller::admin(Token::ADMIN))),
        Some(Ok(id)) => TokenCache::find(state, TokenKey::Id(id)).await,
        Some(Err(_)) => Ok(None),
    }
}

pub(crate) fn random_text() -> String {
    HEXLOWER.encode(&rand::random::<[u8; 32]>())
}

pub(crate) fn new_token() -> String {
    format!("{TOKEN_PREFIX}{}", random_text())
}

/// A named token's session starts with that token's id. The stored hash covers the id too, so it cannot be swapped.
pub(crate) fn new_session(caller: &Caller) -> String {
    caller.identity.token_id.map_or_else(random_text, |id| format!("{id}.{}", random_text()))
}

/// It changes with the provider and with the rules for roles, and each sign-in made under the old ones then ends.
fn person_prefix(oidc: &Oidc) -> String {
    let digest = Sha256::digest(format!("{oidc:?} {}", oidc.client_secret.expose()));
    format!("oidc-{}.", HEXLOWER.encode(&digest[..4]))
}

/// A session from single sign-on holds the person's name and role, which its stored hash covers too.
pub(crate) fn person_session(oidc: &Oidc, name: &str, role: Role) -> String {
    format!("{}{role}.{}.{}", person_prefix(oidc), HEXLOWER.encode(name.as_bytes()), random_text())
}

fn person_of(oidc: &Oidc, session: &str) -> Option<(String, Role)> {
    let mut parts = session.strip_prefix(&person_prefix(oidc))?.split('.');
    let role = serde_json::from_value(parts.next()?.into()).ok()?;
    Some((String::from_utf8(HEXLOWER.decode(parts.next()?.as_bytes()).ok()?).ok()?, role))
}

pub(crate) fn bearer(headers: &Headers) -> Option<String> {
    let value = headers.text("authorization")?;
    let (scheme, credentials) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credentials.to_owned())
}

pub(crate) fn token_hash(token: &str) -> [u8; 32] {
    Sha256::digest(token.trim()).into()
}

/// The hash under which a session is stored. Its key is the admin token, so changing that token ends every session.
pub(crate) fn session_hash(token: &Secret, session: &str) -> Vec<u8> {
    let mac =
        Hmac::<Sha256>::new_from_slice(token.expose().as_bytes()).expect("HMAC takes a key of any length");
    // The first release hashed the session alone. Its cookies went to `/in` too and were stored, so none may count.
    mac.chain_update("/api ").chain_update(session).finalize().into_bytes().to_vec()
}

/// The sessions that the request's cookies name.
pub(crate) fn sessions(headers: &Headers) -> Vec<String> {
    cookies(headers, SESSION_COOKIE)
}

pub(crate) fn cookies(headers: &Headers, name: &str) -> Vec<String> {
    let cookies = headers.all("cookie").map(header_text).collect::<Vec<_>>().join(";");
    let ours = cookie::Cookie::split_parse(cookies).flatten().filter(|cookie| cookie.name() == name);
    ours.take(MOST_COOKIES_TRIED).map(|cookie| cookie.value().to_owned()).collect()
}
