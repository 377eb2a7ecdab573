//! Asks the local receiver whether it is up, so that an image needs no curl.

use std::time::Duration;

use anyhow::{anyhow, bail};
use hookshelf_process::settings::{Address, Settings};

const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) fn check(settings: &Settings) -> anyhow::Result<()> {
    let host = match settings.listen.host.as_str() {
        "0.0.0.0" => "127.0.0.1",
        "::" => "::1",
        host => host,
    };
    let url = format!("http://{}/healthz", Address { host: host.into(), port: settings.listen.port });
    let status = actix_rt::System::new()
        .block_on(async {
            awc::Client::new().get(&url).timeout(PATIENCE).send().await.map(|response| response.status())
        })
        .map_err(|error| anyhow!("no receiver responds at {url}: {error}"))?;
    if !status.is_success() {
        bail!("{url} responded with {status}");
    }
    Ok(())
}
