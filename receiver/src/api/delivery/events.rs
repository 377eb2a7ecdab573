//! The event stream. Each stream reads the database from a cursor of its own, so it shows what any
//! process did, and a slow client holds no queue: it is told to reload.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hookshelf_core::model::{EndpointId, EndpointKey};
use hookshelf_store::{Change, Cursor};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep_until, timeout_at};
use utoipa::IntoParams;

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::Query;
use crate::error::ApiError;

/// How often an idle stream is written to. Only a write reveals that the client has gone, and frees its place.
const HEARTBEAT: Duration = Duration::from_secs(1);
const BETWEEN_READS: Duration = Duration::from_millis(10);
/// Gives the client time to reload before it can fall behind again.
const AFTER_RESYNC: Duration = Duration::from_millis(500);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventsQuery {
    /// Only this endpoint's events.
    endpoint: Option<EndpointId>,
}

struct Subscription {
    call: Call,
    endpoint: Option<EndpointKey>,
    cursor: Cursor,
    commits: watch::Receiver<()>,
    not_before: Instant,
    _permit: OwnedSemaphorePermit,
}

/// Follow changes as server-sent events.
///
/// `delivery` carries a Summary, on arrival and on each change; changes in quick succession may come as one.
/// `endpoint` carries the `id` of an endpoint that was created, changed or deleted. `deleted` carries the `id` of a
/// deleted delivery, and `dropped` that of an endpoint that had no room for a refused request.
/// `resync` tells a client to reload: it has lagged or reconnected, or many deliveries were deleted.
#[utoipa::path(get, path = "/api/events", params(EventsQuery),
    responses((status = 200, description = "The stream", content_type = "text/event-stream", body = String)))]
pub(crate) async fn stream_events(
    call: Call,
    request: HttpRequest,
    Query(query): Query<EventsQuery>,
) -> ApiResult {
    // Nothing is ever written for HEAD, so a client's leaving would never be noticed.
    if request.method() == Method::HEAD {
        return Ok(HttpResponse::Ok().content_type("text/event-stream").finish());
    }
    let permit = call.event_streams.clone().try_acquire_owned().map_err(|_| {
        let cause = "Too many event streams are open; close one, or raise HOOKSHELF_MAX_EVENT_STREAMS.";
        ApiError::unavailable("too_many_streams", cause)
    })?;
    let commits = call.db.commits.subscribe();
    let start =
        call.db.read(move |reader| Ok((endpoints::find_key(reader, query.endpoint)?, reader.cursor()?)));
    let (endpoint, cursor) = start.await?;

    // The id makes a browser send Last-Event-ID when it reconnects, even if no event came.
    let mut opening = String::from("retry: 1000\nid: 0\n\n");
    if request.headers().contains_key("last-event-id") {
        opening += &frame(&Change::Resync);
    }
    let subscription =
        Subscription { call, endpoint, cursor, commits, not_before: Instant::now(), _permit: permit };
    let frames = stream::unfold(subscription, async |mut subscription| {
        let stop = subscription.call.stop.clone();
        let frames = tokio::select! {
            () = stop.requested() => None,
            frames = subscription.next() => frames.ok(),
        };
        Some((frames?, subscription))
    });
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        // Keeps nginx from buffering it.
        .insert_header(("x-accel-buffering", "no"))
        .streaming(stream::iter([opening]).chain(frames).map(|text| Ok::<_, Infallible>(Bytes::from(text)))))
}

impl Subscription {
    async fn next(&mut self) -> Result<String, ApiError> {
        let heartbeat = Instant::now() + HEARTBEAT;
        while Instant::now() < heartbeat && timeout_at(heartbeat, self.commits.changed()).await.is_ok() {
            sleep_until(self.not_before).await;
            let (cursor, endpoint) = (self.cursor, self.endpoint);
            let (changes, cursor) =
                self.call.db.read(move |reader| Ok(reader.changes(cursor, endpoint)?)).await?;
            self.cursor = cursor;
            let lagged = matches!(changes[..], [Change::Resync]);
            self.not_before = Instant::now() + if lagged { AFTER_RESYNC } else { BETWEEN_READS };
            if !changes.is_empty() {
                return Ok(changes.iter().map(frame).collect());
            }
        }
        Ok(": heartbeat\n\n".into())
    }
}

fn frame(change: &Change) -> String {
    let (name, data) = match change {
        Change::Delivery(summary) => ("delivery", serde_json::to_string(summary).unwrap_or_default()),
        Change::Endpoint(id) => ("endpoint", json!({ "id": id }).to_string()),
        Change::Deleted(id) => ("deleted", json!({ "id": id }).to_string()),
        Change::Dropped(id) => ("dropped", json!({ "id": id }).to_string()),
        Change::Resync => ("resync", "{}".into()),
    };
    format!("event: {name}\ndata: {data}\n\n")
}
