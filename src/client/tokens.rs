//! `hookshelf tokens`.

use anyhow::Context;
use hookshelf_base::Time;
use hookshelf_core::api::{CreatedToken, EndpointView, TokenList};
use hookshelf_core::model::{EndpointId, Token};
use hookshelf_process::clock;
use serde_json::json;

use super::api::Api;
use super::args::TokensCommand;
use super::json::without_nulls;
use super::output::{escaped, remark, table};
use super::views::local_time;

pub(super) async fn run(api: &Api, command: TokensCommand) -> anyhow::Result<()> {
    match command {
        TokensCommand::Add { name, role, endpoint, expires } => {
            let mut ids = Vec::new();
            for wanted in &endpoint {
                ids.push(api.endpoint(wanted).await?.id);
            }
            let endpoints = Some(ids).filter(|ids| !ids.is_empty());
            let fields = json!({ "name": name, "role": role, "endpoints": endpoints, "expiresAt": expires });
            let created: CreatedToken = api.post("tokens", &without_nulls(fields)).await?;
            remark(
                "This token is shown only now. Its holder sets HOOKSHELF_TOKEN to it, or signs in with it.",
            );
            api.print(&created, |created| created.token.clone())
        }
        TokensCommand::List => {
            let (list, endpoints): (TokenList, _) = (api.get("tokens").await?, api.endpoints().await?);
            api.print(&list, |list| token_table(&list.tokens, &endpoints))
        }
        TokensCommand::Revoke { token } => revoke(api, token.trim()).await,
    }
}

async fn revoke(api: &Api, wanted: &str) -> anyhow::Result<()> {
    let TokenList { tokens } = api.get("tokens").await?;
    let by_id = tokens.iter().find(|token| wanted.parse() == Ok(token.id));
    let found =
        by_id.or_else(|| tokens.iter().find(|token| token.name.to_lowercase() == wanted.to_lowercase()));
    // What was typed is not repeated, since it may be the secret.
    let Token { id, name, .. } =
        found.context("no token has that id or name; see `hookshelf tokens list`")?;
    // Read first: the token may be this command's own.
    let endpoints = api.endpoints().await?;
    api.delete(&format!("tokens/{id}")).await?;
    let destinations = endpoints.iter().flat_map(|endpoint| &endpoint.destinations);
    for left in destinations.filter(|it| it.owner.as_ref().is_some_and(|owner| owner.id == *id)) {
        remark(&format!(
            "Deliveries still wait for {}. To end that: hookshelf destinations remove {}",
            left.name, left.id
        ));
    }
    api.print(&json!({ "id": id }), |_| format!("Revoked {}.", escaped(name)))
}

fn token_table(tokens: &[Token], endpoints: &[EndpointView]) -> String {
    if tokens.is_empty() {
        return "No tokens yet. Create one with `hookshelf tokens add NAME --role ROLE`.".into();
    }
    let name_of = |id: &EndpointId| {
        endpoints.iter().find(|it| it.id == *id).map_or(id.to_string(), |it| escaped(&it.settings.name))
    };
    let or_never = |time: Option<Time>| time.map_or("never".into(), local_time);
    let row = |token: &Token| {
        [
            token.id.to_string(),
            escaped(&token.name),
            token.role.to_string(),
            token
                .endpoints
                .as_ref()
                .map_or("all".into(), |ids| ids.iter().map(name_of).collect::<Vec<_>>().join(", ")),
            if token.has_expired(clock::now()) { "expired".into() } else { or_never(token.expires_at) },
            or_never(token.last_used_at),
        ]
    };
    let heading = ["ID", "NAME", "ROLE", "ENDPOINTS", "EXPIRES", "LAST USED"].map(String::from);
    table(&[heading].into_iter().chain(tokens.iter().map(row)).collect::<Vec<_>>())
}
