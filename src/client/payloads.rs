//! `hookshelf event-types`, `schema` and `export --fixtures`: what a handler is written and tested from.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use hookshelf_base::Headers;
use hookshelf_base::body::Body;
use hookshelf_core::api::EventTypeList;
use hookshelf_core::model::{Details, EndpointId, StoredEventType};
use serde_json::{Value, json};

use super::api::{Api, ClientError, with_query};
use super::output::{escaped, escaped_lines, remark, table};
use super::views::local_time;

const NO_TYPES: &str =
    "No verified delivery with an event type is stored. Types come from the endpoint's provider.";

async fn stored_types(api: &Api, endpoint: &str) -> anyhow::Result<EventTypeList> {
    Ok(api.get(&format!("endpoints/{}/event-types", api.endpoint(endpoint).await?.id)).await?)
}

pub(super) async fn event_types(api: &Api, endpoint: &str) -> anyhow::Result<()> {
    api.print(&stored_types(api, endpoint).await?, |EventTypeList { event_types }| {
        let mut rows = vec![["EVENT TYPE", "COUNT", "FIRST", "LAST", "SAMPLE"].map(String::from)];
        rows.extend(event_types.iter().map(|it| {
            [
                escaped(&it.event_type),
                it.count.to_string(),
                local_time(it.first_at),
                local_time(it.last_at),
                it.sample_id.to_string(),
            ]
        }));
        if event_types.is_empty() { NO_TYPES.into() } else { table(&rows) }
    })
}

pub(super) async fn schema_of(
    api: &Api,
    endpoint: EndpointId,
    event_type: Option<&str>,
) -> anyhow::Result<Value> {
    match api
        .get(&with_query(&format!("endpoints/{endpoint}/schema"), json!({ "eventType": event_type })))
        .await
    {
        Err(ClientError::Refused { status: 404, .. }) => {
            bail!(
                "no such event with a body of JSON or a form is stored; `hookshelf event-types` lists the types"
            )
        }
        result => Ok(result?),
    }
}

pub(super) async fn schema(api: &Api, endpoint: &str, event_type: Option<&str>) -> anyhow::Result<()> {
    api.print(&schema_of(api, api.endpoint(endpoint).await?.id, event_type).await?, |it| {
        escaped_lines(&format!("{it:#}"))
    })
}

/// The sender chose the type, so nothing of it may lead out of the folder, or hide the file.
fn file_stem(event_type: &str) -> String {
    let safe = event_type
        .chars()
        .take(100)
        .map(|c| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' });
    let stem = String::from_iter(safe);
    if stem.starts_with(|c: char| c.is_ascii_alphanumeric()) { stem } else { format!("_{stem}") }
}

pub(super) async fn export_fixtures(api: &Api, endpoint: &str, folder: &Path) -> anyhow::Result<()> {
    let EventTypeList { mut event_types } = stored_types(api, endpoint).await?;
    ensure!(!event_types.is_empty(), NO_TYPES);
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // In a fixed order, so that two types with one stem get the same files each time.
    event_types.sort_by(|a, b| a.event_type.cmp(&b.event_type));
    let mut taken = HashSet::new();
    for StoredEventType { event_type, sample_id, .. } in &event_types {
        let Details { headers, .. } = api.get(&format!("deliveries/{sample_id}/details")).await?;
        let headers: Headers = headers.iter().map(|[name, value]| (name, value)).collect();
        let bytes = api.bytes(&format!("deliveries/{sample_id}/body")).await?;
        let extension = if Body::unpacked(&headers, &bytes[..]).is_json() { "json" } else { "body" };
        let mut stem = file_stem(event_type);
        while !taken.insert(stem.to_lowercase()) {
            stem.push('_');
        }
        let file = folder.join(format!("{stem}.{extension}"));
        fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display()))?;
        api.print(&json!({ "eventType": event_type, "file": file }), |_| {
            escaped(&file.display().to_string())
        })?;
    }
    remark("These are real payloads. Look for personal data before you commit them.");
    Ok(())
}
