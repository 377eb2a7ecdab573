//! `hookshelf export`.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use awc::http::Method;
use memchr::{memchr, memchr_iter, memrchr};

use super::api::{Api, PATIENCE, with_query};
use super::args::Export;
use super::output::{print_json_lines, remark};

const BETWEEN_REPORTS: Duration = Duration::from_secs(2);

pub(super) async fn run(api: &Api, Export { endpoint, fixtures, selection }: Export) -> anyhow::Result<()> {
    if let Some(folder) = fixtures {
        return super::payloads::export_fixtures(api, &endpoint, &folder).await;
    }
    let path =
        with_query(&format!("endpoints/{}/export", api.endpoint(&endpoint).await?.id), selection.fields());
    let (_, mut body) = api.open(Method::GET, &path, None, PATIENCE).await?;
    let (mut unfinished, mut exported, mut reported) = (Vec::new(), 0, Instant::now());
    let broke_off =
        |exported: usize| format!("the export broke off after {exported} deliveries; run it again");
    while let Some(piece) = api.next_piece(&mut body).await.with_context(|| broke_off(exported))? {
        // Only whole lines are printed, so that what was printed is valid whatever happens next.
        let (ended, rest) = piece.split_at(memrchr(b'\n', &piece).map_or(0, |at| at + 1));
        if !ended.is_empty() {
            let (end_of_first, others) = ended.split_at(memchr(b'\n', ended).map_or(0, |at| at + 1));
            unfinished.extend_from_slice(end_of_first);
            print_json_lines(&unfinished).and_then(|()| print_json_lines(others))?;
            unfinished.clear();
            exported += memchr_iter(b'\n', ended).count();
        }
        unfinished.extend_from_slice(rest);
        if reported.elapsed() > BETWEEN_REPORTS {
            remark(&format!("Exported {exported}"));
            reported = Instant::now();
        }
    }
    if !unfinished.is_empty() {
        bail!(broke_off(exported));
    }
    remark(&format!("Exported {exported}."));
    Ok(())
}
