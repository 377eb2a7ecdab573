//! The routes that use a provider's API: creating the webhook there, and catching up.

use std::net::IpAddr;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, rt};
use data_encoding::HEXLOWER;
use hookshelf_base::{Invalid, Secret, Time};
use hookshelf_core::api::{CaughtUp, Connected};
use hookshelf_core::config::RouteChange;
use hookshelf_core::model::{DestinationUrl, EndpointId};
use hookshelf_core::rules::catch_up::RunKind;
use serde::Deserialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::endpoints::find_readable;
use super::save::save_route;
use super::views::ViewMaker;
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::input::{Fields, Id, Json};
use crate::audit_draft::AuditDraft;
use crate::catch_up;
use crate::error::ApiError;
use crate::origin::{headers_of, ingest_base_url};
use crate::provider_api::{Api, Wanted, cannot_catch_up};

/// For a rate limit.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MOST_EVENTS: usize = 1000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConnectFields {
    /// In the provider's own names. Without it a new webhook gets all events, and one that exists keeps its own.
    #[schema(min_items = 1, max_items = 1000)]
    events: Option<Vec<String>>,
}

impl Fields for ConnectFields {}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CatchUpFields {
    /// Compare what was sent from this time on. It never looks back further than event ids are remembered.
    since: Option<Time>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
}

impl Fields for CatchUpFields {}

/// Create the webhook at the provider for this endpoint's URL, or update the one that has it, and keep its secret.
#[utoipa::path(post, path = "/api/endpoints/{id}/connect", params(("id" = EndpointId, Path)), request_body = Option<ConnectFields>,
    responses((status = 200, description = "The webhook", body = Connected)))]
pub(crate) async fn connect(
    call: Call,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Json(ConnectFields { events }): Json<ConnectFields>,
) -> ApiResult {
    let events = events.map(|events| Vec::from_iter(events.iter().map(|event| event.trim().to_owned())));
    if events
        .as_ref()
        .is_some_and(|events| !(1..=MOST_EVENTS).contains(&events.len()) || events.contains(&String::new()))
    {
        return Err(Invalid::new("events", format!("give 1 to {MOST_EVENTS} names, or leave it out")).into());
    }
    let url = format!("{}/in/{id}", ingest_base_url(&call, &headers_of(&request)));
    let views = ViewMaker::new(&call, &request);
    // It goes on even if the caller leaves, since a provider may show a new secret only once.
    let connected = rt::spawn(async move { connect_at(&call, &views, id, &url, events.as_deref()).await });
    Ok(HttpResponse::Ok().json(connected.await.map_err(ApiError::internal)??))
}

async fn connect_at(
    call: &Call,
    views: &ViewMaker,
    id: EndpointId,
    url: &str,
    events: Option<&[String]>,
) -> Result<Connected, ApiError> {
    // Two at once would each find no webhook, and create one.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let endpoint = call.db.read(move |reader| Ok(find_readable(reader, id)?.endpoint)).await?;
    let api = Api::new(call, &endpoint, LONGEST_WAIT)?;
    if is_local(url) && !is_local(&api.base) {
        let message =
            format!("{} cannot reach {url}. Set HOOKSHELF_PUBLIC_URL to the URL that it can.", api.name);
        return Err(ApiError::conflict("no_public_url", message));
    }
    let hooks = api.adapter.hooks(&api).await.map_err(|it| it.error)?;
    let mut secret = endpoint.settings.secret.clone();
    if secret.is_none() && api.adapter.takes_secret() {
        // It is saved first, since the provider may send at once.
        let made = secret.insert(Secret::new(HEXLOWER.encode(&rand::random::<[u8; 24]>())));
        save_secret(call, views, id, made.clone(), false).await?;
    }
    let wanted =
        Wanted { url, events, secret: secret.as_ref(), is_connected: endpoint.settings.is_connected };
    let (connected, theirs) = api.adapter.connect(&api, &hooks, &wanted).await.map_err(|it| it.error)?;
    if let Some(secret) = theirs.or(secret) {
        save_secret(call, views, id, secret, true).await?;
    }
    let (entry, key) =
        (AuditDraft::new(&call.caller, "endpoint.connect").on_endpoint(&endpoint), endpoint.key);
    let noted = call.db.write(move |txn| {
        // It may have failed for want of this webhook.
        txn.change_catch_up(key, |it, _| it.shown.error.is_some().then(|| it.started_at = Time(0)))?;
        entry.save(txn, &connected).map(|_| connected)
    });
    noted.await
}

fn is_local(url: &str) -> bool {
    let socket = DestinationUrl::parse(url).map(|url| url.socket()).unwrap_or_default();
    let host = socket.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

async fn save_secret(
    call: &Call,
    views: &ViewMaker,
    id: EndpointId,
    secret: Secret,
    is_connected: bool,
) -> Result<(), ApiError> {
    let (caller, views) = (call.caller.clone(), views.clone());
    let saved = call.db.write(move |txn| {
        txn.lock_configuration()?;
        let before = find_readable(**txn, id)?;
        let mut after = before.clone();
        after.endpoint.settings.connect_secret(secret);
        after.endpoint.settings.is_connected = is_connected;
        after.endpoint.settings.check_verification()?;
        save_route(txn, &caller, &views, &RouteChange { before: Some(before), after })
    });
    saved.await.map(drop)
}

/// Compare what the provider has sent to this endpoint with what has arrived, and get what is missing.
///
/// It takes as long as the provider's rate limits need. Without `since` it lists only what no earlier call has.
#[utoipa::path(post, path = "/api/endpoints/{id}/catch-up", params(("id" = EndpointId, Path)), request_body = Option<CatchUpFields>,
    responses((status = 200, description = "The counts", body = CaughtUp)))]
pub(crate) async fn catch_up_now(
    call: Call,
    Id(id): Id<EndpointId>,
    Json(CatchUpFields { since, dry_run }): Json<CatchUpFields>,
) -> ApiResult {
    let endpoint = call.db.read(move |reader| Ok(find_readable(reader, id)?.endpoint)).await?;
    Api::new(&call, &endpoint, LONGEST_WAIT)?;
    if !endpoint.settings.catches_up() {
        return Err(cannot_catch_up().into());
    }
    if dry_run == Some(true) {
        return Ok(HttpResponse::Ok().json(catch_up::now(&call, &endpoint, RunKind::DryRun { since }).await?));
    }
    let entry = AuditDraft::new(&call.caller, "endpoint.catch_up").on_endpoint(&endpoint);
    let entry = entry.with_options(serde_json::json!({ "since": since }));
    let entry = call.db.write(move |txn| entry.save(txn, ())).await?;
    let counts = catch_up::now(&call, &endpoint, RunKind::Asked { since }).await?;
    call.db.write(move |txn| entry.save(txn, counts)).await?;
    Ok(HttpResponse::Ok().json(counts))
}
