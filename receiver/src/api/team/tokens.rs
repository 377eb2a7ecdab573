//! Creating, listing and revoking named tokens.

use actix_web::HttpResponse;
use hookshelf_base::{Invalid, Time};
use hookshelf_core::api::{CreatedToken, TokenList};
use hookshelf_core::model::{EndpointId, Role, Token, TokenId};
use hookshelf_process::clock;
use hookshelf_store::{Reader, TokenKey};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::access::Call;
use crate::access::credentials::{new_token, token_hash};
use crate::api::ApiResult;
use crate::api::input::{Fields, Id, Json, ResourceId};
use crate::audit_draft::AuditDraft;
use crate::error::ApiError;

const MOST_TOKENS: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TokenFields {
    /// The audit log shows it as the actor. No two tokens share one.
    #[schema(min_length = 1, max_length = 200)]
    name: String,
    role: Role,
    /// Limits the token to these endpoints, and hides all others from it. An admin token cannot be limited.
    #[schema(min_items = 1, max_items = 100)]
    endpoints: Option<Vec<EndpointId>>,
    expires_at: Option<Time>,
}

impl Fields for TokenFields {}

/// Create a named token. Only this response has its secret.
#[utoipa::path(post, path = "/api/tokens", request_body = TokenFields,
    responses((status = 201, description = "The new token", body = CreatedToken)))]
pub(crate) async fn create_token(call: Call, Json(fields): Json<TokenFields>) -> ApiResult {
    if call.settings.admin_token.is_none() {
        let advice =
            "Without HOOKSHELF_ADMIN_TOKEN everyone is admin, so a token would limit no one. Set it first.";
        return Err(ApiError::conflict("no_admin_token", advice));
    }
    let TokenFields { name, role, mut endpoints, expires_at } = fields;
    for id in endpoints.iter_mut().flatten().filter(|id| id.is_alias()) {
        let alias = *id;
        *id = call.db.read(move |reader| Ok(reader.resolve_alias(alias)?)).await?;
    }
    let mut seen = std::collections::HashSet::new();
    endpoints.iter_mut().for_each(|ids| ids.retain(|id| seen.insert(*id)));
    let (id, name, created_at) = (TokenId::random(), name.trim().to_owned(), clock::now());
    let details = Token { id, name, role, endpoints, expires_at, created_at, last_used_at: None };
    details.check()?;
    let entry = AuditDraft::new(&call.caller, "token.create").on_token(&details);
    let created = call.db.write(move |txn| {
        txn.lock_configuration()?;
        check_against_stored(**txn, &details)?;
        let token = new_token();
        txn.create_token(&details, &token_hash(&token))?;
        entry.save(txn, json!({ "role": role, "endpoints": details.endpoints, "expiresAt": expires_at }))?;
        Ok(CreatedToken { details, token })
    });
    Ok(HttpResponse::Created().json(created.await?))
}

fn check_against_stored(reader: Reader<'_>, new: &Token) -> Result<(), ApiError> {
    let others = reader.tokens()?;
    let mut names = others.iter().map(|other| other.name.as_str()).chain([Token::ADMIN, Token::ANONYMOUS]);
    if names.any(|name| name.to_lowercase() == new.name.to_lowercase()) {
        let message =
            "name: another token has it, or it is reserved. Choose another, or revoke that token first";
        return Err(ApiError::conflict("name_taken", message).at("name"));
    }
    if others.len() >= MOST_TOKENS {
        let message =
            format!("A server has at most {MOST_TOKENS} tokens, expired ones too; revoke one first.");
        return Err(ApiError::conflict("too_many_tokens", message));
    }
    for id in new.endpoints.iter().flatten() {
        reader
            .endpoint_key(*id)?
            .ok_or_else(|| Invalid::new("endpoints", format!("there is no endpoint {id}")))?;
    }
    Ok(())
}

/// List the named tokens, oldest first, expired ones too.
#[utoipa::path(get, path = "/api/tokens", responses((status = 200, description = "The tokens", body = TokenList)))]
pub(crate) async fn list_tokens(call: Call) -> ApiResult {
    Ok(HttpResponse::Ok().json(TokenList { tokens: call.db.read(|reader| Ok(reader.tokens()?)).await? }))
}

/// Revoke a token. Its sign-ins, streams and waits end within five seconds, on every receiver.
#[utoipa::path(delete, path = "/api/tokens/{id}", params(("id" = TokenId, Path)),
    responses((status = 204, description = "It is gone")))]
pub(crate) async fn revoke_token(call: Call, Id(id): Id<TokenId>) -> ApiResult {
    let entry = AuditDraft::new(&call.caller, "token.revoke");
    let revoked = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let token = txn.token(TokenKey::Id(id))?.ok_or_else(TokenId::unknown)?;
        txn.revoke_token(id)?;
        entry.on_token(&token).save(txn, ())
    });
    revoked.await?;
    call.tokens.clear();
    Ok(HttpResponse::NoContent().finish())
}
