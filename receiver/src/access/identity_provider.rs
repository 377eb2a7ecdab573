//! Talks OpenID Connect to the identity provider. Its document and its keys are read anew for each sign-in, so a
//! rotated key needs no handling.

use std::fmt::Write;
use std::io;
use std::time::Duration;

use actix_web::http::StatusCode;
use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use hookshelf_process::settings::{Egress, Oidc, Person};
use hookshelf_send::http::exchange;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, DiscoveryError, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, TokenResponse,
};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::error::ApiError;

const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_NAME: usize = 200;
/// Anyone can start a sign-in, and must not be able to flood the provider through that.
static CALLS: Semaphore = Semaphore::const_new(8);

pub(crate) struct IdentityProvider<'a> {
    client: CoreClient<
        EndpointSet,
        EndpointNotSet,
        EndpointNotSet,
        EndpointNotSet,
        EndpointMaybeSet,
        EndpointMaybeSet,
    >,
    egress: &'a Egress,
    scopes: Vec<Scope>,
}

/// What ties the end of a sign-in to its start.
pub(crate) struct Secrets {
    pub state: String,
    pub nonce: String,
    pub proof_key: String,
}

/// Of a verified ID token.
pub(crate) struct Claims(Value);

async fn call(egress: &Egress, request: HttpRequest) -> io::Result<HttpResponse> {
    let _turn = CALLS.acquire().await;
    Ok(exchange(egress, request.map(Bytes::from), PATIENCE).await?.map(Vec::from))
}

/// The crate keeps the cause in an error's sources.
fn described(error: &dyn std::error::Error) -> String {
    std::iter::successors(error.source(), |it| it.source()).fold(error.to_string(), |mut text, cause| {
        let _ = write!(text, ": {cause}");
        text
    })
}

fn unusable(cause: &str) -> ApiError {
    log::warn!("single sign-on failed: {cause}");
    let message =
        "The identity provider cannot be used; the receiver's log says why. A token still signs you in.";
    ApiError::new(StatusCode::BAD_GATEWAY, "identity_provider_failed", message)
}

fn refused(cause: &str) -> ApiError {
    log::warn!("single sign-on was refused: {cause}");
    ApiError::unauthorized("The identity provider's word could not be verified; the receiver's log says why.")
}

impl<'a> IdentityProvider<'a> {
    pub(crate) async fn discover(
        oidc: &Oidc,
        egress: &'a Egress,
        callback: String,
    ) -> Result<Self, ApiError> {
        let discover = async |issuer: String| {
            CoreProviderMetadata::discover_async(
                IssuerUrl::new(issuer).map_err(DiscoveryError::UrlParse)?,
                &|it| call(egress, it),
            )
            .await
        };
        let metadata = match discover(oidc.issuer.clone()).await {
            Err(error @ DiscoveryError::Validation(_)) => {
                discover(format!("{}/", oidc.issuer)).await.or(Err(error))
            }
            result => result,
        };
        let metadata = metadata.map_err(|error| unusable(&described(&error)))?;

        let mut scopes = ["email", "profile"].map(|name| Scope::new(name.into())).to_vec();
        // A provider that has no such scope would refuse it.
        let offered = metadata.scopes_supported().into_iter().flatten();
        scopes.extend(offered.filter(|scope| oidc.needs_groups() && scope.as_str() == "groups").cloned());
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_header =
            methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let (id, secret) =
            (ClientId::new(oidc.client_id.clone()), ClientSecret::new(oidc.client_secret.expose().into()));
        let client = CoreClient::from_provider_metadata(metadata, id, Some(secret))
            .set_auth_type(if takes_header { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(
                RedirectUrl::new(callback)
                    .map_err(|_| hookshelf_base::Invalid::new("Host", "is no host name"))?,
            );
        Ok(Self { client, egress, scopes })
    }

    pub(crate) fn sign_in_url(self, Secrets { state, nonce, proof_key }: Secrets) -> String {
        let request = self.client.authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            || CsrfToken::new(state),
            || Nonce::new(nonce),
        );
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(proof_key));
        request.add_scopes(self.scopes).set_pkce_challenge(challenge).url().0.into()
    }

    /// Trades the code for an ID token, and checks its signature, issuer, audience, time and nonce.
    pub(crate) async fn claims(&self, code: String, secrets: Secrets) -> Result<Claims, ApiError> {
        let request = self
            .client
            .exchange_code(AuthorizationCode::new(code))
            .map_err(|error| unusable(&described(&error)))?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(secrets.proof_key));
        let response =
            request.request_async(&|it| call(self.egress, it)).await.map_err(|error| match error {
                RequestTokenError::ServerResponse(refusal) => {
                    refused(&format!("the code was refused with {}", refusal.error()))
                }
                // Its cause may quote a token.
                RequestTokenError::Parse(..) => unusable("the token response cannot be read"),
                error => unusable(&described(&error)),
            })?;
        let token = response.id_token().ok_or_else(|| unusable("it gave no ID token"))?;
        // Zitadel names its project as a further audience. The token must then say that it was made for this client.
        let verifier = self.client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let checked = token
            .claims(&verifier, &Nonce::new(secrets.nonce))
            .map_err(|error| refused(&described(&error)))?;
        if checked.audiences().len() > 1 && checked.authorized_party() != Some(self.client.client_id()) {
            return Err(refused("the ID token was made for another client"));
        }

        // The crate's types have no place for groups.
        let payload =
            token.to_string().split('.').nth(1).and_then(|part| BASE64URL_NOPAD.decode(part.as_bytes()).ok());
        let mut claims: Value =
            serde_json::from_slice(&payload.unwrap_or_default()).map_err(ApiError::internal)?;
        // Some providers give these only at their UserInfo endpoint. An address and the word on it must come together.
        if (claims["groups"].is_null() || claims["email_verified"].is_null())
            && let Some(more) =
                self.user_info(response.access_token().secret()).await.filter(|it| it["sub"] == claims["sub"])
        {
            for names in [&["groups"][..], &["email_verified", "email"]] {
                if claims[names[0]].is_null() && !more[names[0]].is_null() {
                    names.iter().for_each(|name| claims[name] = more[name].clone());
                }
            }
        }
        Ok(Claims(claims))
    }

    async fn user_info(&self, access_token: &str) -> Option<Value> {
        let request = http::Request::get(self.client.user_info_url()?.as_str())
            .header("authorization", format!("Bearer {access_token}"));
        serde_json::from_slice(call(self.egress, request.body(Vec::new()).ok()?).await.ok()?.body()).ok()
    }
}

impl Claims {
    pub(crate) fn person(&self) -> Person<'_> {
        let Self(claims) = self;
        let groups =
            claims["groups"].as_array().map_or(std::slice::from_ref(&claims["groups"]), Vec::as_slice);
        let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
        Person {
            groups: groups.iter().filter_map(Value::as_str).collect(),
            verified_email: claims["email"].as_str().filter(|_| is_verified),
            // Anyone who once had an address can keep a private Google account under it.
            is_managed: claims["iss"] != "https://accounts.google.com" || claims["hd"].is_string(),
        }
    }

    /// For the audit log. A name that people may choose comes with the provider's id, so that none passes for another.
    pub(crate) fn name(&self) -> String {
        let text = |name: &str| {
            self.0[name].as_str().map(|text| &text[..text.floor_char_boundary(LONGEST_NAME / 2)])
        };
        let chosen = || {
            format!(
                "{} ({})",
                text("preferred_username").or(text("email")).unwrap_or("someone"),
                text("sub").unwrap_or_default()
            )
        };
        let name = self
            .person()
            .verified_email
            .filter(|it| it.len() <= LONGEST_NAME)
            .map_or_else(chosen, String::from);
        name.replace(hookshelf_core::model::drives_terminal, " ")
    }
}
