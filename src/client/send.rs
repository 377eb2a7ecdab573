//! Sends one delivery: `hookshelf send`, and `hookshelf replay` with a delivery's id.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use data_encoding::BASE64;
use hookshelf_core::model::{DeliveryId, Summary};
use serde_json::json;

use super::api::{Api, destination_of};
use super::args::{Replay, Selection, SendSample};
use super::output::confirm;
use super::results;

pub(super) async fn sample(
    api: &Api,
    SendSample { endpoint, event_type, body, body_file, result }: SendSample,
) -> anyhow::Result<()> {
    let from_file = body_file.map(|file| {
        String::from_utf8(read_body(&file)?)
            .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))
    });
    // An editor may start a file with a byte order mark.
    let from_file = from_file.transpose()?.map(|text| text.trim_start_matches('\u{feff}').to_owned());
    let fields = json!({ "eventType": event_type, "body": from_file.or(body) });
    let sample: Summary =
        api.post(&format!("endpoints/{}/send", api.endpoint(&endpoint).await?.id), &fields).await?;

    results::print_one(api, sample, &result).await
}

pub(super) async fn replay(api: &Api, args: Replay) -> anyhow::Result<()> {
    let Replay { target, to, destination, body_file, signing, again, dry_run, yes, result, selection } = args;
    let id: DeliveryId = target
        .parse()
        .ok()
        .with_context(|| format!("{target} is no delivery's id, and no endpoint's id or name"))?;
    ensure!(
        selection == Selection::default() && !again && !dry_run,
        "--again, --dry-run and the flags that select deliveries take an endpoint, not one delivery"
    );
    let original: Summary = api.get(&format!("deliveries/{id}/details")).await?;
    if !yes && !original.is_trusted() {
        confirm("This request was refused, so it may be forged. Send it to the app anyway?")
            .context("the request was refused, so it may be forged")?;
    }
    let endpoint = api.get(&format!("endpoints/{}", original.endpoint_id)).await?;
    let fields = json!({
        "forwardUrl": to,
        "destinationId": destination.map(|wanted| destination_of(&endpoint, &wanted).map(|it| it.id)).transpose()?,
        "signing": signing,
        "bodyBase64": body_file.map(|file| read_body(&file)).transpose()?.map(|body| BASE64.encode(&body)),
    });
    results::print_one(api, api.post(&format!("deliveries/{id}/replay"), &fields).await?, &result).await
}

fn read_body(file: &Path) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    let read =
        if file == "-" { std::io::stdin().read_to_end(&mut body).map(|_| body) } else { std::fs::read(file) };
    read.with_context(|| format!("cannot read {}", file.display()))
}
