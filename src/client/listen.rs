//! `hookshelf listen`: a forwarder for one pull destination, which claims and settles over the API.

use std::cell::Cell;
use std::time::{Duration, Instant};

use actix_rt::time::{sleep, timeout};
use anyhow::{Context, anyhow, bail};
use data_encoding::BASE64;
use futures_util::future::join_all;
use hookshelf_base::Status;
use hookshelf_core::api::{Claimed, Settlement};
use hookshelf_core::model::{DestinationUrl, LeaseOutcome, Tls};
use hookshelf_core::outbound::SendOptions;
use hookshelf_core::pull::{PullReport, PullResult, Pulled};
use hookshelf_forwarder::{Sender, attempt};
use hookshelf_process::settings::Egress;
use hookshelf_process::{Stop, clock};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, ClientError};
use super::args::Listen;
use super::enrol::{default_name, enrol, forget};
use super::json::without_nulls;
use super::output::{DIM, as_json, escaped, paint, remark, shown};
use super::{secrets, views};
use crate::signals::on_signal;

/// Shorter than the client's patience, and than that of common proxies.
const HOLD_SECONDS: u64 = 20;
const BEFORE_RETRY: Duration = Duration::from_millis(500);
/// After a signal, wait this long for a claim that is already on its way, so that it is still delivered.
const GRACE: Duration = Duration::from_millis(200);

struct Listener<'a> {
    api: &'a Api,
    /// The destination's path in the API.
    path: String,
    to: &'a DestinationUrl,
    args: &'a Listen,
    tls: Option<Tls>,
    sender: Sender,
    stop: Stop,
    is_connected: Cell<bool>,
}

/// What is printed of one attempt.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(flatten)]
    report: PullReport,
    status: Option<Status>,
    event_type: Option<&'a str>,
}

fn tls_of(args: &Listen) -> anyhow::Result<Option<Tls>> {
    let ca = secrets::read_text("certificate", args.ca_file.as_deref(), None)?;
    let tls = Tls { ca, insecure: args.insecure, ..Tls::default() };
    tls.check().map_err(|invalid| anyhow!("--ca-file {}", invalid.problem))?;
    if args.insecure {
        remark("With --insecure, the app's certificate is not checked.");
    }
    Ok((tls != Tls::default()).then_some(tls))
}

pub(super) async fn run(api: &Api, args: Listen) -> anyhow::Result<()> {
    let tls = tls_of(&args)?;
    args.host.as_deref().map_or(Ok(()), DestinationUrl::check_host)?;
    let stop = Stop::default();
    let signalled = stop.clone();
    on_signal(move |_| signalled.request())?;
    let (endpoint, name) =
        (api.endpoint(&args.endpoint).await?, args.name.clone().unwrap_or_else(default_name));
    let Some(to) = &args.to else { return forget(api, &endpoint, name.trim()).await };
    let destination = enrol(api, &endpoint, name.trim(), &args).await?;
    let (url, endpoint, waiting) = (endpoint.url, endpoint.settings.name, destination.pending);
    remark(&format!(
        "Listening as {name}: {endpoint} ({url}) goes to {to}. {waiting} waiting. Ctrl-C ends it."
    ));
    if let Some(filter) = &destination.settings.filter {
        remark(&format!("It takes only {}; --event-type '*' takes all.", as_json(filter)));
    }
    if destination.settings.paused {
        remark("This destination is paused; resume it in the dashboard.");
    }
    let path = format!("destinations/{}", destination.id);
    let listener = Listener {
        api,
        path,
        to,
        args: &args,
        tls,
        sender: Sender::new(Egress::default()),
        stop,
        is_connected: Cell::new(true),
    };
    let work = async || {
        let result = listener.work().await;
        listener.stop.request();
        result
    };
    join_all((0..args.concurrency).map(|_| work())).await.into_iter().collect()
}

impl Listener<'_> {
    async fn work(&self) -> anyhow::Result<()> {
        // The server gets the URL without its password.
        let mut ask = without_nulls(
            json!({ "url": self.to.to_string(), "host": self.args.host, "wait": HOLD_SECONDS, "reopen": true }),
        );
        while !self.stop.is_requested() {
            let asked_at = Instant::now();
            let response = tokio::select! {
                response = self.call("claim", &ask) => response?,
                () = async { self.stop.requested().await; sleep(GRACE).await } => None,
            };
            let Some(Claimed { claim }) = response else { continue };
            ask["reopen"] = false.into();
            if let Some(pulled) = claim {
                self.deliver(&pulled, asked_at).await?;
            }
        }
        Ok(())
    }

    async fn deliver(&self, pulled: &Pulled, asked_at: Instant) -> anyhow::Result<()> {
        let mut outbound =
            pulled.outbound(self.to.clone()).context("the server's claim is not well formed")?;
        // They may be credentials, which a request that failed verification never gets.
        for (name, value) in self.args.header.iter().filter(|_| !pulled.is_unverified) {
            outbound.headers.set(name, value.as_bytes());
        }
        let title = pulled.event_type.clone().unwrap_or_else(|| {
            format!("{} /{}", outbound.method, outbound.target.sub_path().trim_start_matches('/'))
        });
        let lease_left = Duration::from_millis(pulled.lease_ms).saturating_sub(asked_at.elapsed());
        let (options, limit) = (
            SendOptions { tls: self.tls.clone(), ..pulled.options.clone() },
            Duration::from_millis(pulled.timeout_ms),
        );
        let (outcome, response) = attempt(&self.sender, outbound, &options, lease_left, limit).await;
        let mut report = match outcome {
            LeaseOutcome::Attempted(report) => PullReport::new(pulled, Some(&report)),
            LeaseOutcome::NotStarted => PullReport::new(pulled, None),
        };
        report.whole_response_base64 = response.map(|response| BASE64.encode(&response.body));
        let fields = serde_json::to_value(&report)?;
        report.whole_response_base64 = None;
        // An unsettled attempt would be sent again, so keep trying, even through a restart of the server.
        let Settlement { status, .. } = loop {
            match self.call("settle", &fields).await? {
                // A repeat of `not_started` could strike out the next attempt, which has the same number.
                None if !self.stop.is_requested() && !matches!(report.result, PullResult::NotStarted) => {}
                settlement => break settlement.unwrap_or_default(),
            }
        };
        let line = Line { report, status, event_type: pulled.event_type.as_deref() };
        self.api.print(&line, |line| describe(line, &title))
    }

    /// `None`, after a pause, if the server is away.
    async fn call<T: DeserializeOwned>(&self, action: &str, fields: &Value) -> anyhow::Result<Option<T>> {
        match self.api.post(&format!("{}/{action}", self.path), fields).await {
            Ok(response) => {
                if !self.is_connected.replace(true) {
                    remark("Connected again.");
                }
                Ok(Some(response))
            }
            Err(error) if error.is_transient() => {
                if self.is_connected.replace(false) {
                    remark("The connection is lost; reconnecting. What arrives meanwhile waits.");
                }
                let _ = timeout(BEFORE_RETRY, self.stop.requested()).await;
                Ok(None)
            }
            Err(ClientError::Refused { status: 404, .. }) => {
                bail!("this listener's destination, or its endpoint, was deleted")
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn describe(Line { report, status, .. }: &Line<'_>, title: &str) -> String {
    let response = report.status_code.map_or("---".into(), |code| code.to_string());
    let style = status.map(views::style_of).unwrap_or_default();
    let status = status.map_or("unsettled".into(), |status| status.to_string());
    let details = format!("{} ms  {}", report.duration_ms.unwrap_or(0), shown(report.error.as_ref()));
    format!(
        "{}  {}  {response} {}  {}  {}",
        paint(DIM, &views::local_time(clock::now())),
        report.delivery_id,
        paint(style, &format!("{status:9}")),
        escaped(title),
        paint(DIM, details.trim_end())
    )
}
