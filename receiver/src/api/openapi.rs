//! The OpenAPI document: what the handlers declare, and what holds for all of them.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};

use super::{OPEN, Operations};

const DESCRIPTION: &str = "The API of a hookshelf receiver. Providers send webhooks, with any method, to \
    `/in/{endpointId}` or any path under it. In a request, a read-only field is ignored and `***` keeps a hidden \
    value, so what a GET gave can be edited and sent back.";

pub static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| {
    let mut document = Operations::openapi();
    document.info = Info::new("hookshelf", env!("CARGO_PKG_VERSION"));
    document.info.description = Some(DESCRIPTION.into());
    let error = ResponseBuilder::new()
        .description("An error: 400 for a bad field, 401, 403, 404, 405, 409, 413, or 503 with Retry-After")
        .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorBody"))))
        .build();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("adminToken", bearer);
    for (path, item) in &mut document.paths.paths {
        for operation in
            [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            if !OPEN.contains(&path.as_str()) {
                // The empty requirement stands for a server that has no token.
                operation.security = Some(vec![
                    SecurityRequirement::new("adminToken", [""; 0]),
                    SecurityRequirement::default(),
                ]);
            }
            operation.responses.responses.insert("default".into(), error.clone().into());
        }
    }
    document
});

/// This document.
#[utoipa::path(get, path = "/api/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn get_openapi() -> HttpResponse {
    HttpResponse::Ok().json(&*DOCUMENT)
}
