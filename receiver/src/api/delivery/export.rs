//! All of an endpoint's deliveries in one response.

use actix_web::HttpResponse;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use hookshelf_shared::api::Matched;
use hookshelf_shared::model::EndpointId;
use hookshelf_shared::store::{Export, Reader, StoredDelivery};

use super::delivery_json::DeliveryJson;
use super::selection::with_selection;
use crate::access::Call;
use crate::api::Reply;
use crate::api::configuration::endpoints;
use crate::api::input::{Id, Query};
use crate::db::blocking;
use crate::error::ApiError;

/// Small enough that the allocator uses the same memory again and again.
const PIECE_BYTES: usize = 60 << 10;

with_selection!(query ExportQuery {
    /// Give only `{matched}`, the count.
    dry_run: Option<bool>,
});

type Pieces = Box<dyn Iterator<Item = Bytes> + Send>;

/// Export an endpoint's deliveries with their bodies, oldest first.
///
/// Each line is what `GET /api/deliveries/{id}` gives. What arrives meanwhile is left out. If the export
/// cannot be finished, the connection is closed before the last chunk.
#[utoipa::path(get, path = "/api/endpoints/{id}/export", params(("id" = EndpointId, Path), ExportQuery),
    responses((status = 200, description = "One JSON object on each line", content(("application/x-ndjson"), (Matched = "application/json")))))]
pub async fn export_deliveries(
    call: Call,
    Id(id): Id<EndpointId>,
    Query(query): Query<ExportQuery>,
) -> Reply {
    let is_dry_run = query.dry_run == Some(true);
    let start = call
        .db
        .read(move |reader| Ok(Export::start(reader, endpoints::find(reader, id)?.key, query.filter()?)?));
    if is_dry_run {
        return count(&call, start.await?).await;
    }
    let batches = stream::try_unfold((call.clone(), start.await?), async |(call, mut export)| {
        if export.is_done() {
            return Ok(None);
        }
        if call.stop.is_requested() {
            return Err(ApiError::stopping());
        }
        let (batch, export) = call.db.scan(move |reader| Ok((export.next_batch(reader)?, export))).await?;
        Ok(Some((batch, (call, export))))
    });
    // One batch is encoded while the next is read and the last is sent.
    let encoded =
        batches.map_ok(async |batch| blocking(move || lines(batch)).await?.map_err(ApiError::internal));
    let pieces = encoded
        .try_buffered(2)
        .map_ok(|lines| stream::iter(lines.into_iter().flatten().map(Ok::<_, ApiError>)));
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(pieces.try_flatten()))
}

async fn count(call: &Call, mut export: Export) -> Reply {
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

fn lines(batch: Vec<StoredDelivery>) -> serde_json::Result<Vec<Pieces>> {
    let whole = |written: Vec<u8>| -> Pieces {
        Box::new(Some(Bytes::from(written)).filter(|it| !it.is_empty()).into_iter())
    };
    let (mut pieces, mut written) = (Vec::new(), Vec::new());
    for delivery in batch {
        let json = DeliveryJson::new(delivery)?;
        if json.is_small() {
            json.write_whole(&mut written);
        } else {
            pieces.extend([whole(std::mem::take(&mut written)), Box::new(json.into_pieces())]);
        }
        written.push(b'\n');
        if written.len() > PIECE_BYTES {
            pieces.push(whole(std::mem::replace(&mut written, Vec::with_capacity(2 * PIECE_BYTES))));
        }
    }
    pieces.push(whole(written));
    Ok(pieces)
}
