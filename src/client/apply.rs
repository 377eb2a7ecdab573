//! `hookshelf apply`. The server checks and changes everything in one transaction.

use hookshelf_base::MASK;
use hookshelf_core::api::{Action, Applied, Difference, FieldChange};
use serde_json::Value;

use super::api::{Api, ClientError};
use super::args::Apply;
use super::bulk::DRY_RUN;
use super::manifest::Manifest;
use super::output::{BAD, GOOD, WARN, escaped, paint, remark};

/// How `--check` fails. It has an exit code of its own, so that a script can tell it from an error.
#[derive(Debug, thiserror::Error)]
#[error("the server differs from the file")]
pub(crate) struct WouldChange;

pub(super) async fn run(
    api: &Api,
    Apply { file, dry_run, check, prune, force }: Apply,
) -> anyhow::Result<()> {
    let (manifest, mut fields) = Manifest::read(&file)?;
    let is_dry_run = dry_run || check;
    if prune {
        fields["prune"] = true.into();
    }
    fields["dryRun"] = is_dry_run.into();
    fields["force"] = force.into();
    let mut applied: Applied = api.post("apply", &fields).await.map_err(|error| match error {
        ClientError::Refused { message, field: Some(field), .. } => manifest.error_in(&field, &message),
        error => error.into(),
    })?;
    applied.warnings.iter_mut().for_each(|warning| *warning = manifest.hide_variables(warning));
    for change in &mut applied.changes {
        [&mut change.endpoint]
            .into_iter()
            .chain(&mut change.destination)
            .for_each(|name| *name = manifest.hide_variables(name));
        for FieldChange { from, to, .. } in &mut change.fields {
            [&mut *from, &mut *to].into_iter().for_each(|value| hide_variables(value, &manifest));
            // Where a variable stands now, the old value held an earlier secret.
            if !from.is_null() && to.to_string().contains("${") {
                *from = MASK.into();
            }
        }
    }
    api.print(&applied, |applied| {
        applied.warnings.iter().for_each(|warning| remark(&format!("Warning: {warning}")));
        let mut lines: Vec<String> = applied.changes.iter().flat_map(describe).collect();
        lines.push(if lines.is_empty() {
            "No changes.".into()
        } else if is_dry_run {
            DRY_RUN.into()
        } else {
            "Applied.".into()
        });
        lines.join("\n")
    })?;
    anyhow::ensure!(!(check && applied.needs_force), "this would be refused without --force");
    if check && !applied.changes.is_empty() { Err(WouldChange.into()) } else { Ok(()) }
}

fn hide_variables(value: &mut Value, manifest: &Manifest) {
    match value {
        Value::String(text) => *text = manifest.hide_variables(text),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_variables(item, manifest)),
        Value::Object(fields) => fields.values_mut().for_each(|field| hide_variables(field, manifest)),
        _ => {}
    }
}

fn describe(Difference { action, endpoint, destination, fields }: &Difference) -> Vec<String> {
    let (mark, style) = match action {
        Action::Create => ('+', GOOD),
        Action::Delete => ('-', BAD),
        Action::Update => ('~', WARN),
    };
    let what = destination.as_ref().map_or("endpoint".into(), |name| format!("destination {name} of"));
    let field = |FieldChange { name, from, to }: &FieldChange| match action {
        Action::Update if from == to => format!("    {name}: changes to another value"),
        Action::Update => format!("    {name}: {from} -> {to}"),
        _ => format!("    {name}: {to}"),
    };
    let heading = paint(style, &escaped(&format!("{mark} {action} {what} {endpoint}")));
    [heading].into_iter().chain(fields.iter().map(field).map(|line| escaped(&line))).collect()
}
