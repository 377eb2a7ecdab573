//! Lists and searches of deliveries.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Data;
use hookshelf_shared::model::{DeliveryId, EndpointId, Page, Status, Time, check_range};
use hookshelf_shared::store::Filter;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::input::{Id, Query};
use super::{Reply, endpoints};
use crate::state::State;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `nextBefore` of the previous page, or the id of any delivery, even a deleted one.
    before: Option<DeliveryId>,
    status: Option<Status>,
    unresolved: Option<bool>,
    /// Those whose sender got an error, and that have not been recovered.
    refused: Option<bool>,
    event_type: Option<String>,
    event_id: Option<String>,
    /// Inclusive.
    since: Option<Time>,
    /// Exclusive.
    until: Option<Time>,
    /// Literal text in the body or the sub-path. A search may give a short page with `nextBefore` set.
    q: Option<String>,
    /// With no match, hold the answer for up to this many seconds until there is one.
    #[param(maximum = 300)]
    wait: Option<u64>,
}

/// List an endpoint's deliveries, newest first.
#[utoipa::path(get, path = "/api/endpoints/{id}/deliveries", params(("id" = EndpointId, Path), ListQuery),
    responses((status = 200, description = "One page", body = Page)))]
pub async fn list_endpoint_deliveries(
    state: Data<State>,
    Id(id): Id<EndpointId>,
    Query(query): Query<ListQuery>,
) -> Reply {
    list(&state, Some(id), query).await
}

/// List the deliveries of all endpoints, newest first.
#[utoipa::path(get, path = "/api/deliveries", params(ListQuery),
    responses((status = 200, description = "One page", body = Page)))]
pub async fn list_deliveries(state: Data<State>, Query(query): Query<ListQuery>) -> Reply {
    list(&state, None, query).await
}

async fn list(state: &State, endpoint: Option<EndpointId>, query: ListQuery) -> Reply {
    let ListQuery {
        limit,
        before,
        status,
        unresolved,
        refused,
        event_type,
        event_id,
        since,
        until,
        q: text,
        wait,
    } = query;
    check_range("limit", limit, 1..=500)?;
    check_range("wait", wait, 0..=300)?;
    let deadline = Instant::now() + Duration::from_secs(wait.unwrap_or(0));
    let mut commits = wait.map(|_| state.db.commits.subscribe());
    let mut filter = Filter {
        endpoint: None,
        after: None,
        before,
        status,
        unresolved,
        refused,
        event_type,
        event_id,
        since,
        until,
        text,
    };
    let mut searched_up_to = None;
    loop {
        let asked = filter.clone();
        let read = state.db.read(move |reader| {
            let filter = Filter { endpoint: endpoints::find_key(reader, endpoint)?, ..asked };
            Ok((reader.list(&filter, limit.unwrap_or(50))?, reader.last_delivery_id()?))
        });
        let (page, newest) = read.await?;
        let Some(commits) =
            commits.as_mut().filter(|_| page.deliveries.is_empty() && Instant::now() < deadline)
        else {
            return Ok(HttpResponse::Ok().json(page));
        };
        searched_up_to.get_or_insert(newest);
        if page.next_before.is_some() {
            state.between_batches().await?;
        } else if state.next_commit(commits, deadline).await {
            // Only a status can change, so otherwise what was searched need not be searched again.
            filter.after = searched_up_to.take().filter(|_| status.is_none() && unresolved.is_none());
        } else {
            return Ok(HttpResponse::Ok().json(page));
        }
        filter.before = page.next_before.or(before);
    }
}
