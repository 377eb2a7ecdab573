//! `hookshelf erase`.

use anyhow::{Context, bail, ensure};
use awc::http::Method;
use hookshelf_core::api::{Erased, ErasureProgress, ErasureStage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, ErrorBody, PATIENCE};
use super::args::Erase;
use super::bulk::report;
use super::json::merged;
use super::output::{check_can_ask, confirm, remark};

const UNFINISHED: &str = "the erasure is not finished; run the command again";
const UNSEARCHED: &str = "could not be searched to the end, since they are damaged, too large when unpacked, or in an unknown encoding.";

const SPOOLS: &str = "of the receivers' spools could not be searched. Erase again once every receiver is running and \
                      `hookshelf status` shows nothing spooled.";

pub(super) async fn run(api: &Api, Erase { endpoint, dry_run, yes, selection }: Erase) -> anyhow::Result<()> {
    ensure!(
        selection.search.is_some()
            || selection.account.is_some()
            || selection.subject.is_some()
            || selection.contains.is_some()
            || selection.event_id.is_some()
            || !selection.ids.is_empty(),
        "give --search, --contains, --event-id, --account, --subject or --ids, to say whose data to erase"
    );
    let endpoint = api.endpoint_id(endpoint.as_deref()).await?;
    let fields = |dry_run: bool| {
        merged(selection.fields(), json!({ "endpointId": endpoint, "dryRun": dry_run, "progress": true }))
    };
    if !dry_run && !yes {
        check_can_ask()?;
        let found = follow(api, &fields(true)).await?;
        confirm(&format!(
            "{} match. Erase them, with their replays and duplicates, for good?",
            found.matched
        ))?;
    }
    api.print(&follow(api, &fields(dry_run)).await?, |it| {
        report(
            &[("Matched", it.matched), ("Erased", it.erased)],
            &[(it.unsearched, UNSEARCHED), (it.unsearched_spools, SPOOLS)],
            dry_run,
        )
    })
}

async fn follow(api: &Api, fields: &Value) -> anyhow::Result<Erased> {
    let (_, mut body) = api.open(Method::POST, "erase", Some(fields), PATIENCE).await?;
    let mut unread = Vec::new();
    while let Some(piece) = api.next_piece(&mut body).await.context(UNFINISHED)? {
        unread.extend_from_slice(&piece);
        while let Some(end) = memchr::memchr(b'\n', &unread) {
            let line: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
            if let Ok(ErrorBody { error }) = ErrorBody::deserialize(&line) {
                bail!("{UNFINISHED}. {}", error.message);
            }
            let ErasureProgress { stage, counts } = serde_json::from_value(line)?;
            remark(&match stage {
                ErasureStage::Searching => format!("Searching: {} found", counts.matched),
                ErasureStage::Erasing => {
                    format!("Erasing: {} gone, for {} matches", counts.erased, counts.matched)
                }
                ErasureStage::Wiping => "Wiping the file's free space".into(),
                ErasureStage::Done => return Ok(counts),
            });
        }
    }
    bail!(UNFINISHED)
}
