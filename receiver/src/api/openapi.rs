//! The OpenAPI document: what the handlers declare, and what holds for all of them.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use hookshelf_core::config::{DESTINATION_FIELDS, ENDPOINT_FIELDS};
use serde_json::{Value, json};
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};

use super::{OPEN, Operations};

const DESCRIPTION: &str = "The API of a hookshelf receiver. Providers send webhooks, with any method, to \
    `/in/{endpointId}` or any path under it. In a request, a read-only field is ignored and `***` keeps a hidden \
    value, so what a GET gave can be edited and sent back.";

pub(crate) static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| {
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

/// The document, with what follows from the options' declarations.
static PUBLISHED: LazyLock<Value> = LazyLock::new(|| {
    let mut document = json!(*DOCUMENT);
    let schemas = &mut document["components"]["schemas"];
    for (name, fields) in [("EndpointFields", &ENDPOINT_FIELDS), ("DestinationFields", &DESTINATION_FIELDS)] {
        schemas[name]["properties"] =
            fields.iter().map(|(name, schema)| (name.clone(), as_field(name, schema))).collect();
        schemas[name]["additionalProperties"] = false.into();
    }
    for (name, flattened) in
        [("Endpoint", "EndpointSettings"), ("Destination", "DestinationSettings"), ("Pulled", "SendOptions")]
    {
        let options = schemas.as_object_mut().and_then(|all| all.shift_remove(flattened)).unwrap_or_default();
        let mut whole = schemas[name]["allOf"][1].take();
        for (name, schema) in
            options["properties"].as_object().into_iter().flatten().filter(|(_, it)| it["writeOnly"] != true)
        {
            whole["properties"][name] = without_default(schema);
            whole["required"]
                .as_array_mut()
                .into_iter()
                .for_each(|required| required.push(name.as_str().into()));
        }
        schemas[name] = whole;
    }
    document
});

fn without_default(schema: &Value) -> Value {
    let mut schema = schema.clone();
    schema.as_object_mut().map(|keywords| keywords.shift_remove("default"));
    schema
}

/// In a request an absent field keeps its value, and each but `name` may be `null`.
fn as_field(name: &str, schema: &Value) -> Value {
    let schema = without_default(schema);
    match (&schema["type"], &schema["$ref"]) {
        (Value::String(kind), _) if name != "name" => {
            let mut nullable = schema.clone();
            nullable["type"] = json!([kind, "null"]);
            nullable
        }
        (_, Value::String(_)) => json!({ "oneOf": [{ "type": "null" }, schema] }),
        _ if schema["oneOf"]
            .as_array()
            .is_some_and(|kinds| kinds.iter().all(|kind| kind["type"] != "null")) =>
        {
            json!({ "oneOf": [{ "type": "null" }, schema] })
        }
        _ => schema,
    }
}

/// This document.
#[utoipa::path(get, path = "/api/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub(crate) async fn get_openapi() -> HttpResponse {
    HttpResponse::Ok().json(&*PUBLISHED)
}
