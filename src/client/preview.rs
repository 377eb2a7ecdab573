//! `hookshelf preview`.

use anyhow::bail;
use hookshelf_core::api;
use hookshelf_core::model::{Details, SentRequest};
use serde_json::json;

use super::api::{Api, destination_of};
use super::args::Preview;
use super::json::without_nulls;
use super::output::{BOLD, escaped, escaped_lines, paint, remark};
use super::secrets;

pub(super) async fn run(
    api: &Api,
    Preview { id, transform_file, destination }: Preview,
) -> anyhow::Result<()> {
    let mut fields = json!({ "transform": secrets::read_text("script", transform_file.as_deref(), None)? });
    if let Some(wanted) = destination {
        let Details { summary, .. } = api.get(&format!("deliveries/{id}/details")).await?;
        let endpoint = api.endpoint(&summary.endpoint_id.to_string()).await?;
        fields["destinationId"] = json!(destination_of(&endpoint, &wanted)?.id);
    }
    let preview: api::Preview = api.post(&format!("deliveries/{id}/preview"), &without_nulls(fields)).await?;
    preview.request.logs.iter().for_each(|line| remark(&format!("console: {line}")));
    if preview.error.is_none() || api.prints_json {
        api.print(&preview, |preview| request(&preview.request))?;
    }
    preview.error.map_or(Ok(()), |error| bail!("the transform failed: {error}"))
}

pub(super) fn request(
    SentRequest { method, path, query, headers, body_text, size, cancelled, .. }: &SentRequest,
) -> String {
    if *cancelled {
        return "The transform cancelled it: nothing is sent.".into();
    }
    let line = format!(
        "{method} /{}{}{query}",
        path.trim_start_matches('/'),
        if query.is_empty() { "" } else { "?" }
    );
    let headers: String =
        headers.iter().map(|[name, value]| format!("\n{}: {}", escaped(name), escaped(value))).collect();
    let body =
        body_text.as_ref().map_or(format!("{size} bytes that are not UTF-8"), |text| escaped_lines(text));
    format!("{}{headers}\n\n{body}", paint(BOLD, &escaped(&line)))
}
