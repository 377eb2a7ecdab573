//! Lists and searches of deliveries, and waits for one.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use hookshelf_base::check_range;
use hookshelf_core::model::{DeliveryId, EndpointId, Page};
use hookshelf_core::rules::select::Filter;
use hookshelf_store::{Cursor, NewMatches, Reader};
use tokio::time::{Instant, sleep};

use super::selection::with_selection;
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::{Id, Query};
use crate::connection::Client;
use crate::error::ApiError;

/// However busy the database is, a wait looks no more often than this.
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);
const USUAL_ROW_BYTES: usize = 768;

with_selection!(query ListQuery {
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `nextBefore` of the previous page, or the id of any delivery, even a deleted one. A search may give
    /// a short page with `nextBefore` set.
    before: Option<DeliveryId>,
    /// With no match, hold the response for up to this many seconds until there is one.
    #[param(maximum = 300)]
    wait: Option<u64>,
});

/// List an endpoint's deliveries, newest first.
#[utoipa::path(get, path = "/api/endpoints/{id}/deliveries", params(("id" = EndpointId, Path), ListQuery),
    responses((status = 200, description = "One page", body = Page)))]
pub(crate) async fn list_endpoint_deliveries(
    call: Call,
    request: HttpRequest,
    Id(id): Id<EndpointId>,
    Query(query): Query<ListQuery>,
) -> ApiResult {
    list(&call, &request, Some(id), query).await
}

/// List the deliveries of all endpoints, newest first.
#[utoipa::path(get, path = "/api/deliveries", params(ListQuery),
    responses((status = 200, description = "One page", body = Page)))]
pub(crate) async fn list_deliveries(
    call: Call,
    request: HttpRequest,
    Query(query): Query<ListQuery>,
) -> ApiResult {
    list(&call, &request, None, query).await
}

async fn list(
    call: &Call,
    request: &HttpRequest,
    endpoint: Option<EndpointId>,
    query: ListQuery,
) -> ApiResult {
    let ListQuery { limit, before, wait, .. } = query;
    check_range("limit", limit, 1..=500)?;
    check_range("wait", wait, 0..=300)?;
    let search =
        Search { call, endpoint, filter: Filter { before, ..query.filter()? }, limit: limit.unwrap_or(50) };
    let page = match wait {
        None | Some(0) => search.page(before).await?,
        Some(seconds) => {
            search.wait(&Client::of(request), Instant::now() + Duration::from_secs(seconds)).await?
        }
    };
    let mut json = Vec::with_capacity(USUAL_ROW_BYTES * (page.deliveries.len() + 1));
    serde_json::to_writer(&mut json, &page).map_err(ApiError::internal)?;
    Ok(HttpResponse::Ok().content_type("application/json").body(json))
}

struct Search<'s> {
    call: &'s Call,
    endpoint: Option<EndpointId>,
    filter: Filter,
    limit: usize,
}

impl Search<'_> {
    async fn page(&self, before: Option<DeliveryId>) -> Result<Page, ApiError> {
        let limit = self.limit;
        self.read(move |reader, filter| Ok(reader.list(&Filter { before, ..filter }, limit)?)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader<'_>, Filter) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (endpoint, filter) = (self.endpoint, self.filter.clone());
        let read = move |reader: Reader<'_>| {
            read(reader, Filter { endpoint: endpoints::find_key(reader, endpoint)?, ..filter })
        };
        if self.filter.reads_content() {
            self.call.db.scan(read).await
        } else {
            self.call.db.read(read).await
        }
    }

    /// Searches what is stored, and then looks only at what changes.
    async fn wait(&self, client: &Client, deadline: Instant) -> Result<Page, ApiError> {
        let (mut commits, limit) = (self.call.db.commits.subscribe(), self.limit);
        let is_over = || Instant::now() >= deadline || client.is_gone();
        let mut cursor: Cursor = self.call.db.read(|reader| Ok(reader.cursor()?)).await?;
        let (mut page, mut is_behind) = (self.page(self.filter.before).await?, false);
        while page.deliveries.is_empty() && !is_over() {
            if page.next_before.is_some() {
                self.call.between_batches().await?;
                page = self.page(page.next_before).await?;
                continue;
            }
            if !is_behind && !self.call.next_commit(&mut commits, client, deadline).await {
                break;
            }
            let found;
            NewMatches { page: found, cursor, is_behind } =
                self.read(move |reader, filter| Ok(reader.new_matches(&filter, cursor, limit)?)).await?;
            page = match found {
                Some(found) => found,
                None => self.page(self.filter.before).await?,
            };
            if page.deliveries.is_empty() && !is_behind {
                sleep(BETWEEN_LOOKS).await;
            }
        }
        Ok(page)
    }
}
