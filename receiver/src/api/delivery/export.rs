//! All of an endpoint's deliveries in one response.

use std::iter;

use actix_web::rt::task::JoinHandle;
use actix_web::{HttpResponse, rt};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use hookshelf_core::api::Matched;
use hookshelf_core::model::EndpointId;
use hookshelf_store::{Export, Reader, StoredDelivery};

use super::delivery_json::DeliveryJson;
use super::selection::with_selection;
use crate::access::Call;
use crate::api::ApiResult;
use crate::api::configuration::endpoints;
use crate::api::input::{Id, Query};
use crate::db::blocking;
use crate::error::ApiError;

/// Deliveries are encoded in groups with about this many bytes of bodies. A whole batch would take so much memory at
/// once that the allocator would return it to the system, and fetch it again for the next.
const GROUP_BYTES: i64 = 256 << 10;
/// The HTTP server copies each piece whole into its own buffer.
const PIECE_BYTES: usize = 60 << 10;

with_selection!(query ExportQuery {
    /// Give only `{matched}`, the count.
    dry_run: Option<bool>,
});

type Batch = Vec<StoredDelivery>;
type Pieces = Box<dyn Iterator<Item = Bytes> + Send>;

/// Export an endpoint's deliveries with their bodies, oldest first.
///
/// Each line is what `GET /api/deliveries/{id}` gives. What arrives meanwhile is left out. If the export
/// cannot be finished, the connection is closed before the last chunk.
#[utoipa::path(get, path = "/api/endpoints/{id}/export", params(("id" = EndpointId, Path), ExportQuery),
    responses((status = 200, description = "One JSON object on each line",
        content(("application/x-ndjson"), (Matched = "application/json")))))]
pub(crate) async fn export_deliveries(
    call: Call,
    Id(id): Id<EndpointId>,
    Query(query): Query<ExportQuery>,
) -> ApiResult {
    let is_dry_run = query.dry_run == Some(true);
    let start = call
        .db
        .read(move |reader| Ok(Export::start(reader, endpoints::find(reader, id)?.key, query.filter()?)?));
    if is_dry_run {
        return count(&call, start.await?).await;
    }
    // The next batch is read while this one is encoded and sent.
    let first = read_batch(&call, start.await?);
    let batches = stream::try_unfold(first, move |reading| {
        let call = call.clone();
        async move {
            let Some(reading) = reading else { return Ok(None) };
            let (batch, export) = reading.await.map_err(ApiError::internal)??;
            Ok::<_, ApiError>(Some((
                stream::iter(groups(batch).into_iter().map(Ok)),
                read_batch(&call, export),
            )))
        }
    });
    let encoded = batches
        .try_flatten()
        .map_ok(async |group| blocking(move || lines(group)).await?.map_err(ApiError::internal));
    let pieces = encoded
        .try_buffered(2)
        .map_ok(|lines| stream::iter(lines.into_iter().flatten().map(Ok::<_, ApiError>)));
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(pieces.try_flatten()))
}

/// Starts to read at once. `None` at the end.
fn read_batch(call: &Call, mut export: Export) -> Option<JoinHandle<Result<(Batch, Export), ApiError>>> {
    let call = call.clone();
    (!export.is_done()).then(|| {
        rt::spawn(async move {
            if call.stop.is_requested() {
                return Err(ApiError::stopping());
            }
            call.db.scan(move |reader| Ok((export.next_batch(reader)?, export))).await
        })
    })
}

fn groups(batch: Batch) -> Vec<Batch> {
    let (mut groups, mut group, mut bytes) = (Vec::new(), Vec::new(), 0);
    for delivery in batch {
        bytes += delivery.details.summary.size;
        group.push(delivery);
        if bytes > GROUP_BYTES {
            groups.push(std::mem::take(&mut group));
            bytes = 0;
        }
    }
    if !group.is_empty() {
        groups.push(group);
    }
    groups
}

async fn count(call: &Call, mut export: Export) -> ApiResult {
    let mut counts = Matched::default();
    while !export.is_done() {
        let count = move |reader: Reader<'_>| {
            Ok(export.count_batch(reader, &mut counts).map(|()| (export, counts))?)
        };
        (export, counts) = call.db.scan(count).await?;
        call.between_batches().await?;
    }
    Ok(HttpResponse::Ok().json(counts))
}

fn lines(group: Batch) -> serde_json::Result<Vec<Pieces>> {
    // A body is written twice, as base64 and as escaped text.
    let (mut pieces, mut written) = (Vec::new(), Vec::with_capacity(4 * GROUP_BYTES as usize));
    for delivery in group {
        let json = DeliveryJson::new(delivery)?;
        if json.is_small() {
            json.write_whole(&mut written);
        } else {
            pieces.extend([in_pieces(std::mem::take(&mut written)), Box::new(json.into_pieces())]);
        }
        written.push(b'\n');
    }
    pieces.push(in_pieces(written));
    Ok(pieces)
}

fn in_pieces(written: Vec<u8>) -> Pieces {
    let mut rest = Bytes::from(written);
    Box::new(iter::from_fn(move || (!rest.is_empty()).then(|| rest.split_to(rest.len().min(PIECE_BYTES)))))
}
