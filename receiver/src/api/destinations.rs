//! Creating, reading, changing and deleting destinations.

use actix_web::HttpResponse;
use actix_web::web::Data;
use hookshelf_shared::model::{
    DEFAULT_DESTINATION, Destination, DestinationId, DestinationSettings, Endpoint, EndpointId,
};
use hookshelf_shared::store::Reader;

use super::destination_fields::DestinationFields;
use super::input::{Id, Identifies, Json};
use super::views::DestinationView;
use super::{Reply, endpoints};
use crate::error::ApiError;
use crate::state::State;

const MOST_DESTINATIONS: usize = 32;

pub fn find(reader: Reader<'_>, id: DestinationId) -> Result<(Destination, Endpoint), ApiError> {
    let destination = reader.destination(id)?.ok_or_else(DestinationId::unknown)?;
    let endpoint = reader.endpoint_by_key(destination.endpoint)?.ok_or_else(DestinationId::unknown)?;
    Ok((destination, endpoint))
}

fn view(reader: Reader<'_>, id: DestinationId) -> Result<DestinationView, ApiError> {
    find(reader, id).map(|(destination, endpoint)| DestinationView::new(destination, endpoint.id))
}

/// Whether the endpoint has room for a destination of this name, beside all but `own`.
pub fn check_room(
    reader: Reader<'_>,
    endpoint: &Endpoint,
    name: &str,
    own: Option<DestinationId>,
) -> Result<(), ApiError> {
    let mut others = reader.destinations(endpoint.key)?;
    others.retain(|other| Some(other.id) != own);
    if others.iter().any(|other| other.name.as_deref() == Some(name)) {
        return Err(ApiError::conflict("name_taken", "name: another of this endpoint's destinations has it")
            .at("name"));
    }
    if others.len() >= MOST_DESTINATIONS {
        let message = format!("An endpoint has at most {MOST_DESTINATIONS} destinations; delete one first.");
        return Err(ApiError::conflict("too_many_destinations", message));
    }
    Ok(())
}

/// Add a destination. It gets what arrives from now on.
#[utoipa::path(post, path = "/api/endpoints/{id}/destinations", params(("id" = EndpointId, Path)),
    request_body = DestinationFields, responses((status = 201, description = "The new destination", body = DestinationView)))]
pub async fn create_destination(
    state: Data<State>,
    Id(id): Id<EndpointId>,
    Json(fields): Json<DestinationFields>,
) -> Reply {
    let created = state.db.write(move |txn| {
        let mut endpoint = endpoints::find(**txn, id)?;
        let (mut name, mut settings) = (String::new(), DestinationSettings::default());
        if fields.name() == Some(DEFAULT_DESTINATION) {
            settings.shorthand = std::mem::take(&mut endpoint.settings.for_default);
            txn.update_endpoint(endpoint.key, &endpoint.settings)?;
        }
        let kind = fields.kind.unwrap_or_default();
        fields.apply(kind, &mut name, &mut settings)?;
        settings.check(&name, &endpoint.settings)?;
        check_room(**txn, &endpoint, &name, None)?;
        let id = txn.create_destination(endpoint.key, &name, &settings)?;
        view(**txn, id)
    });
    Ok(HttpResponse::Created().json(created.await?))
}

/// Read a destination.
#[utoipa::path(get, path = "/api/destinations/{id}", params(("id" = DestinationId, Path)),
    responses((status = 200, description = "The destination", body = DestinationView)))]
pub async fn get_destination(state: Data<State>, Id(id): Id<DestinationId>) -> Reply {
    Ok(HttpResponse::Ok().json(state.db.read(move |reader| view(reader, id)).await?))
}

/// Change a destination. All but its filter holds for the forwards that wait too.
#[utoipa::path(patch, path = "/api/destinations/{id}", params(("id" = DestinationId, Path)), request_body = DestinationFields,
    responses((status = 200, description = "The changed destination", body = DestinationView)))]
pub async fn update_destination(
    state: Data<State>,
    Id(id): Id<DestinationId>,
    Json(fields): Json<DestinationFields>,
) -> Reply {
    let updated = state.db.write(move |txn| {
        let (mut destination, endpoint) = find(**txn, id)?;
        let name = destination.name.get_or_insert_default();
        fields.apply(destination.settings.kind(), name, &mut destination.settings)?;
        destination.settings.check(name, &endpoint.settings)?;
        check_room(**txn, &endpoint, name, Some(id))?;
        txn.update_destination(&destination)?;
        txn.flush_ledger()?;
        view(**txn, id)
    });
    Ok(HttpResponse::Ok().json(updated.await?))
}

/// Delete a destination. Its waiting forwards fail.
#[utoipa::path(delete, path = "/api/destinations/{id}", params(("id" = DestinationId, Path)),
    responses((status = 204, description = "It is gone")))]
pub async fn delete_destination(state: Data<State>, Id(id): Id<DestinationId>) -> Reply {
    state.db.write(move |txn| Ok(txn.delete_destination(&find(**txn, id)?.0)?)).await?;
    state.chores.notify_one();
    Ok(HttpResponse::NoContent().finish())
}
