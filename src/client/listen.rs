//! `hookshelf listen`: a forwarder for one pull destination, which claims and settles over the API.

use std::cell::Cell;
use std::time::{Duration, Instant};

use actix_rt::time::{sleep, timeout};
use anyhow::{Context, anyhow, bail};
use data_encoding::HEXLOWER;
use futures_util::future::join_all;
use hookshelf_forwarder::{Sender, attempt};
use hookshelf_shared::Stop;
use hookshelf_shared::api::{Claimed, DestinationView, EndpointView, Identity, Settlement};
use hookshelf_shared::model::{DestinationKind, DestinationUrl, Role, Signing, Status, Time};
use hookshelf_shared::pull::{PullReport, PullResult, Pulled};
use hookshelf_shared::settings::Egress;
use hookshelf_shared::store::Outcome;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{Api, ApiError, merged, without_nulls};
use super::args::Listen;
use super::output::{DIM, inert, paint, remark, shown};
use super::views;
use crate::roles::on_signal;

/// Shorter than the client's patience, and than that of common proxies.
const HOLD_SECONDS: u64 = 20;
const BEFORE_RETRY: Duration = Duration::from_millis(500);
/// A claim whose answer is on its way is still taken up after a signal.
const GRACE: Duration = Duration::from_millis(200);

struct Listener<'a> {
    api: &'a Api,
    /// The destination's path in the API.
    path: String,
    to: DestinationUrl,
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

pub async fn run(
    api: &Api,
    Listen { endpoint, to, name, signing, concurrency, forget: _ }: Listen,
) -> anyhow::Result<()> {
    let stop = Stop::default();
    let signalled = stop.clone();
    on_signal(move |_| signalled.request())?;
    let (endpoint, name) = (api.endpoint(&endpoint).await?, name.unwrap_or_else(default_name));
    let Some(to) = to else { return forget(api, &endpoint, name.trim()).await };
    let destination = enrol(api, &endpoint, name.trim(), signing).await?;
    let (EndpointView { name: endpoint, url, .. }, waiting) = (endpoint, destination.pending);
    remark(&format!(
        "Listening as {name}: {endpoint} ({url}) goes to {to}. {waiting} waiting. Ctrl-C ends it."
    ));
    if destination.paused {
        remark("This destination is paused; resume it in the dashboard.");
    }
    let path = format!("destinations/{}", destination.id);
    let listener = Listener {
        api,
        path,
        to,
        sender: Sender::new(Egress::default()),
        stop,
        is_connected: Cell::new(true),
    };
    let work = async || {
        let result = listener.work().await;
        listener.stop.request();
        result
    };
    join_all((0..concurrency).map(|_| work())).await.into_iter().collect()
}

fn default_name() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

async fn forget(api: &Api, endpoint: &EndpointView, name: &str) -> anyhow::Result<()> {
    let own = endpoint.destinations.iter().find(|it| it.name == name && it.kind == DestinationKind::Pull);
    let id = own.with_context(|| format!("no one listens as {name} on this endpoint"))?.id;
    api.delete(&format!("destinations/{id}")).await?;
    api.print(&json!({ "id": id }), |_| format!("Deliveries no longer wait for {}.", inert(name)))
}

/// Finds this name's destination, or creates it.
async fn enrol(
    api: &Api,
    endpoint: &EndpointView,
    name: &str,
    signing: Option<String>,
) -> anyhow::Result<DestinationView> {
    let known = endpoint.destinations.iter().find(|destination| destination.name == name);
    let refreshes = match &signing {
        Some(signing) => signing == "refresh",
        None => known.is_some_and(|known| known.signing == Signing::Refresh),
    };
    let secret = if refreshes { own_signing_secret(api, endpoint).await? } else { None };
    let signing = without_nulls(json!({ "signing": signing, "signingSecret": secret }));
    let destination = match known {
        Some(known) if known.kind != DestinationKind::Pull => {
            bail!("the endpoint already forwards to a destination named {name}; give another --name")
        }
        Some(known) => {
            api.patch(&format!("destinations/{}", known.id), &signing).await.map_err(|error| match error {
                ApiError::Refused { status: 403, message, .. } => {
                    anyhow!("{message} If {name} is not yours, give another --name")
                }
                error => error.into(),
            })?
        }
        None => {
            // An app under development is down often, and should lose nothing by it.
            let fields = merged(signing, json!({ "name": name, "kind": "pull", "holdWhenDown": true }));
            let created = api.post(&format!("endpoints/{}/destinations", endpoint.id), &fields).await?;
            remark("From now on deliveries wait for this name, until `hookshelf listen --forget` ends that.");
            created
        }
    };
    if let Some(secret) = secret {
        remark(&format!("Deliveries are signed with a secret of your own. Give your app this one: {secret}"));
    }
    Ok(destination)
}

/// For a listener's token, which may not sign with the endpoint's secret. It is the same at each start, and has a form
/// that every provider's library takes.
async fn own_signing_secret(api: &Api, endpoint: &EndpointView) -> anyhow::Result<Option<String>> {
    let Some(token) = &api.token else { return Ok(None) };
    let role = match api.get::<Identity>("session").await {
        // A server from before named tokens has no such route.
        Err(ApiError::Refused { status: 405, .. }) => Role::Admin,
        identity => identity?.role,
    };
    let hash = Sha256::digest(format!("signing secret {} {}", endpoint.id, token.expose()));
    Ok((role == Role::Listener).then(|| format!("whsec_{}", HEXLOWER.encode(&hash[..24]))))
}

impl Listener<'_> {
    async fn work(&self) -> anyhow::Result<()> {
        // The server gets the URL without its password.
        let mut ask = json!({ "url": self.to.to_string(), "wait": HOLD_SECONDS, "reopen": true });
        while !self.stop.is_requested() {
            let asked_at = Instant::now();
            let answer = tokio::select! {
                answer = self.call("claim", &ask) => answer?,
                () = async { self.stop.requested().await; sleep(GRACE).await } => None,
            };
            let Some(Claimed { claim }) = answer else { continue };
            ask["reopen"] = false.into();
            if let Some(pulled) = claim {
                self.deliver(&pulled, asked_at).await?;
            }
        }
        Ok(())
    }

    async fn deliver(&self, pulled: &Pulled, asked_at: Instant) -> anyhow::Result<()> {
        let outbound = pulled.outbound(self.to.clone()).context("the server's claim is not well formed")?;
        let title = pulled.event_type.clone().unwrap_or_else(|| {
            format!("{} /{}", outbound.method, outbound.target.sub_path().trim_start_matches('/'))
        });
        let lease_left = Duration::from_millis(pulled.lease_ms).saturating_sub(asked_at.elapsed());
        let report =
            match attempt(&self.sender, outbound, lease_left, Duration::from_millis(pulled.timeout_ms)).await
            {
                Outcome::Attempted(report) => PullReport::new(pulled, Some(&report)),
                Outcome::NotStarted => PullReport::new(pulled, None),
            };
        let fields = serde_json::to_value(&report)?;
        // Left unsettled it would be sent again, so this outlasts a restart of the server.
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
            Ok(answer) => {
                if !self.is_connected.replace(true) {
                    remark("Connected again.");
                }
                Ok(Some(answer))
            }
            Err(error) if error.is_passing() => {
                if self.is_connected.replace(false) {
                    remark("The connection is lost; reconnecting. What arrives meanwhile waits.");
                }
                let _ = timeout(BEFORE_RETRY, self.stop.requested()).await;
                Ok(None)
            }
            Err(ApiError::Refused { status: 404, .. }) => {
                bail!("this listener's destination, or its endpoint, was deleted")
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn describe(Line { report, status, .. }: &Line<'_>, title: &str) -> String {
    let answer = report.status_code.map_or("---".into(), |code| code.to_string());
    let status = status.map_or("unsettled".into(), |status| status.to_string());
    let details = format!("{} ms  {}", report.duration_ms.unwrap_or(0), shown(report.error.as_ref()));
    format!(
        "{}  {}  {answer} {}  {}  {}",
        paint(DIM, &Time::now().to_string()),
        report.delivery_id,
        views::status(&format!("{status:9}")),
        inert(title),
        paint(DIM, details.trim_end())
    )
}
