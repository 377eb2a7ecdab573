//! `hookshelf apply`. The server checks and changes everything in one transaction.

use std::path::Path;

use hookshelf_shared::model::MASK;
use serde_json::Value;

use super::api::{Api, ApiError};
use super::manifest::Manifest;
use super::output::{BAD, GOOD, WARN, inert, list, paint, remark, shown, text};

pub async fn run(api: &Api, file: &Path, is_dry_run: bool) -> anyhow::Result<()> {
    let (manifest, mut fields) = Manifest::read(file)?;
    fields["dryRun"] = is_dry_run.into();
    let mut applied = api.post("apply", &fields).await.map_err(|error| match error {
        ApiError::Refused { message, field: Some(field), .. } => manifest.error_in(&field, &message),
        error => error.into(),
    })?;
    hide_variables(&mut applied, &manifest);
    hide_old_values(&mut applied);
    api.print(&applied, |applied| {
        list(&applied["warnings"]).iter().for_each(|warning| remark(&format!("Warning: {}", text(warning))));
        let mut lines: Vec<String> = list(&applied["changes"]).iter().flat_map(describe).collect();
        lines.push(match (lines.is_empty(), is_dry_run) {
            (true, true) => "No changes. Secrets are not compared.".into(),
            (true, false) => "No changes. Secrets were set, not compared.".into(),
            (false, true) => "This was a dry run: nothing was changed.".into(),
            (false, false) => "Applied.".into(),
        });
        lines.join("\n")
    })
}

/// Where a variable stands now, the old value held an earlier secret.
fn hide_old_values(applied: &mut Value) {
    let changes = applied["changes"].as_array_mut().into_iter().flatten();
    for field in changes.filter_map(|change| change["fields"].as_array_mut()).flatten() {
        if !field["from"].is_null() && field["to"].to_string().contains("${") {
            field["from"] = MASK.into();
        }
    }
}

fn hide_variables(value: &mut Value, manifest: &Manifest) {
    match value {
        Value::String(text) => *text = manifest.hide_variables(text),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_variables(item, manifest)),
        Value::Object(fields) => fields.values_mut().for_each(|field| hide_variables(field, manifest)),
        _ => {}
    }
}

fn describe(change: &Value) -> Vec<String> {
    let action = shown(&change["action"]);
    let (mark, style) = match action.as_str() {
        "create" => ('+', GOOD),
        "delete" => ('-', BAD),
        _ => ('~', WARN),
    };
    let what = match change["destination"].as_str() {
        Some(name) => format!("destination {} of", inert(name)),
        None => "endpoint".into(),
    };
    let field = |field: &Value| {
        let from = if action == "update" { format!("{} -> ", field["from"]) } else { String::new() };
        inert(&format!("    {}: {from}{}", text(&field["name"]), field["to"]))
    };
    let heading = paint(style, &format!("{mark} {action} {what} {}", shown(&change["endpoint"])));
    [heading].into_iter().chain(list(&change["fields"]).iter().map(field)).collect()
}
