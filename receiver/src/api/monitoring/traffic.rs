//! Recent traffic by outcome.

use actix_web::HttpResponse;
use hookshelf_core::model::{EndpointId, StatsRange, TrafficMinute};
use hookshelf_process::clock;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::Query;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct TrafficQuery {
    /// Only this endpoint's deliveries.
    endpoint: Option<EndpointId>,
}

#[derive(Serialize, ToSchema)]
struct Traffic {
    minutes: Vec<TrafficMinute>,
}

/// Count the last hour's deliveries by minute and outcome.
#[utoipa::path(get, path = "/api/traffic", params(TrafficQuery),
    responses((status = 200, description = "60 minutes, oldest first", body = Traffic)))]
pub(crate) async fn get_traffic(call: Call, Query(query): Query<TrafficQuery>) -> ApiResult {
    let stats = call.db.read(move |reader| {
        Ok(reader.stats(endpoints::find_key(reader, query.endpoint)?, StatsRange::Hour, clock::now())?)
    });
    Ok(HttpResponse::Ok().json(Traffic { minutes: stats.await?.buckets }))
}
