//! Signing in to the dashboard through an identity provider.
//!
//! Between the two routes nothing is stored. The browser holds a random seed in a cookie, and the state, the nonce and
//! the proof key all follow from it and the admin token, so any receiver can finish what another has started.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::{LOCATION, SET_COOKIE};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use cookie::SameSite;
use data_encoding::HEXLOWER;
use hookshelf_base::credentials::SESSION_COOKIE;
use hookshelf_base::{Headers, Secret};
use hookshelf_process::settings::{Oidc, Settings};
use hookshelf_signature::same_secret;
use serde::Deserialize;
use utoipa::IntoParams;

use super::session::private_cookie;
use crate::access::credentials::{cookies, person_session, random_text, session_hash};
use crate::access::identity_provider::{IdentityProvider, Secrets};
use crate::api::ApiResult;
use crate::api::input::Query;
use crate::error::ApiError;
use crate::origin::{called_host, called_scheme, headers_of};
use crate::state::State;

const SEED_COOKIE: &str = "hookshelf_sign_in";
const SEED_LIFE_SECONDS: u64 = 15 * 60;
const SIGN_IN_LIFE: Duration = Duration::from_secs(12 * 60 * 60);

/// Providers add parameters of their own, so an unknown one is no error here.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Callback {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

struct SignOn<'a> {
    settings: &'a Settings,
    oidc: &'a Oidc,
    admin_token: &'a Secret,
    /// The dashboard's URL as the browser knows it, without a final slash.
    base: String,
}

impl<'a> SignOn<'a> {
    fn of(settings: &'a Settings, headers: &Headers) -> Result<Self, ApiError> {
        let is_off = || {
            ApiError::conflict(
                "no_single_sign_on",
                "Single sign-on is off: HOOKSHELF_OIDC_ISSUER is not set.",
            )
        };
        let (oidc, admin_token) =
            settings.oidc.as_ref().zip(settings.admin_token.as_ref()).ok_or_else(is_off)?;
        let host = called_host(headers).unwrap_or_default();
        // The cookie is for the host that was called, so a setting counts only if it names that one.
        let known = settings
            .dashboard_url
            .iter()
            .chain(&settings.public_url)
            .find(|url| url.split('/').nth(2) == Some(&host));
        let prefix = headers.text("x-forwarded-prefix").unwrap_or_default();
        let called =
            || format!("{}://{host}{}", called_scheme(settings, headers), prefix.trim_end_matches('/'));
        Ok(Self { settings, oidc, admin_token, base: known.cloned().unwrap_or_else(called) })
    }

    async fn provider(&self) -> Result<IdentityProvider<'a>, ApiError> {
        IdentityProvider::discover(
            self.oidc,
            &self.settings.egress,
            format!("{}/api/session/oidc/callback", self.base),
        )
        .await
    }

    fn secrets(&self, seed: &str) -> Secrets {
        let derive =
            |purpose: &str| HEXLOWER.encode(&session_hash(self.admin_token, &format!("{purpose} {seed}")));
        Secrets { state: derive("state"), nonce: derive("nonce"), proof_key: derive("proof key") }
    }

    fn cookie(&self, name: &str, value: &str, route: &str, seconds: u64, same_site: SameSite) -> String {
        let prefix = self.base.splitn(4, '/').nth(3).map(|path| format!("/{path}")).unwrap_or_default();
        let path = prefix + route;
        private_cookie(name, value, &path, seconds, self.base.starts_with("https:"))
            .same_site(same_site)
            .to_string()
    }

    /// It must come along when the provider sends the browser back.
    fn seed_cookie(&self, seed: &str, seconds: u64) -> String {
        self.cookie(SEED_COOKIE, seed, "/api/session/oidc", seconds, SameSite::Lax)
    }
}

/// Start single sign-on: send the browser to the identity provider.
#[utoipa::path(get, path = "/api/session/oidc", responses((status = 302, description = "To the identity provider")))]
pub(crate) async fn start_single_sign_on(state: Data<State>, request: HttpRequest) -> ApiResult {
    let (sign_on, seed) = (SignOn::of(&state.settings, &headers_of(&request))?, random_text());
    let url = sign_on.provider().await?.sign_in_url(sign_on.secrets(&seed));
    let cookie = sign_on.seed_cookie(&seed, SEED_LIFE_SECONDS);
    Ok(HttpResponse::Found().insert_header((LOCATION, url)).insert_header((SET_COOKIE, cookie)).finish())
}

/// Finish single sign-on: the identity provider sends the browser here, which gets a cookie for 12 hours.
#[utoipa::path(get, path = "/api/session/oidc/callback", params(Callback),
    responses((status = 302, description = "To the dashboard")))]
pub(crate) async fn finish_single_sign_on(
    state: Data<State>,
    request: HttpRequest,
    Query(callback): Query<Callback>,
) -> ApiResult {
    let headers = headers_of(&request);
    let sign_on = SignOn::of(&state.settings, &headers)?;
    if let Some(error) = callback.error {
        let code: String = error.chars().filter(|c| c.is_ascii_lowercase() || *c == '_').take(40).collect();
        return Err(ApiError::unauthorized(&format!("The identity provider did not sign you in ({code}).")));
    }
    let is_ours = |secrets: &Secrets| {
        callback.state.as_ref().is_some_and(|state| same_secret(state.as_bytes(), secrets.state.as_bytes()))
    };
    let secrets = cookies(&headers, SEED_COOKIE).iter().map(|seed| sign_on.secrets(seed)).find(is_ours);
    let stale = "This sign-in was not started in this browser, or took over 15 minutes. Open the dashboard and sign in again.";
    let (secrets, code) = secrets.zip(callback.code).ok_or_else(|| ApiError::unauthorized(stale))?;

    let claims = sign_on.provider().await?.claims(code, secrets).await?;
    let (name, role) = (claims.name(), sign_on.oidc.role_of(&claims.person()));
    let role = role.ok_or_else(|| {
        let message = format!("HOOKSHELF_OIDC_ROLES gives {name} no role. An address counts only if the identity provider has verified it.");
        ApiError::new(StatusCode::FORBIDDEN, "no_role", message)
    })?;
    let session = person_session(sign_on.oidc, &name, role);
    let hash = session_hash(sign_on.admin_token, &session);
    state.db.write(move |txn| Ok(txn.start_session(&hash, txn.now + SIGN_IN_LIFE)?)).await?;
    Ok(HttpResponse::Found()
        .insert_header((LOCATION, format!("{}/", sign_on.base)))
        .append_header((
            SET_COOKIE,
            sign_on.cookie(SESSION_COOKIE, &session, "/api", SIGN_IN_LIFE.as_secs(), SameSite::Strict),
        ))
        .append_header((SET_COOKIE, sign_on.seed_cookie("", 0)))
        .finish())
}
