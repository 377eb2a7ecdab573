//! `hookshelf audit`.

use hookshelf_core::api::{AuditEntry, AuditPage, FieldChange};
use serde_json::{Value, json};

use super::api::{Api, with_query};
use super::args::Audit;
use super::output::{as_json, escaped, table};
use super::views::local_time;

const LONGEST_PAGE: usize = 500;

pub(super) async fn run(api: &Api, Audit { endpoint, limit }: Audit) -> anyhow::Result<()> {
    let endpoint = match endpoint.as_deref().map(|wanted| wanted.trim().parse()) {
        Some(Ok(id)) => Some(id),
        _ => api.endpoint_id(endpoint.as_deref()).await?,
    };
    let mut all = AuditPage { entries: Vec::new(), next_before: None };
    loop {
        let wanted = LONGEST_PAGE.min(limit as usize - all.entries.len());
        let query = json!({ "endpoint": endpoint, "limit": wanted, "before": all.next_before });
        let page: AuditPage = api.get(&with_query("audit", query)).await?;
        all.entries.extend(page.entries);
        all.next_before = page.next_before;
        if all.next_before.is_none() || all.entries.len() >= limit as usize {
            return api.print(&all, |all| entry_table(&all.entries));
        }
    }
}

fn entry_table(entries: &[AuditEntry]) -> String {
    if entries.is_empty() {
        return "The audit log has no such entries.".into();
    }
    let change = |FieldChange { name, from, to }: &FieldChange| match (from, to) {
        (Value::Null, _) => format!("{}={}", escaped(name), as_json(to)),
        (_, Value::Null) => format!("{} cleared", escaped(name)),
        _ if from == to => format!("{} changed", escaped(name)),
        _ => format!("{}: {} -> {}", escaped(name), as_json(from), as_json(to)),
    };
    let row = |entry: &AuditEntry| {
        let target = entry
            .target_name
            .as_ref()
            .map_or(entry.target.clone(), |name| format!("{name} ({})", entry.target));
        let changes = entry.changes.iter().map(change).collect::<Vec<_>>().join(", ");
        [local_time(entry.at), escaped(&entry.actor), escaped(&entry.action), escaped(&target), changes]
    };
    let heading = ["TIME", "ACTOR", "ACTION", "TARGET", "CHANGES"].map(String::from);
    table(&[heading].into_iter().chain(entries.iter().map(row)).collect::<Vec<_>>())
}
