//! Logs each alert's start and end, and posts them to `HOOKSHELF_ALERT_URL`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::web::Data;
use hookshelf_base::{Headers, Secret};
use hookshelf_core::model::{
    Alert, AlertKind, AlertMessage, AlertState, AttemptReport, DestinationUrl, Target,
};
use hookshelf_core::outbound::Outbound;
use hookshelf_process::clock;
use hookshelf_process::settings::Address;
use hookshelf_send::http::Sender;
use hookshelf_store::{AlertRound, Reader, StoreError};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_secs(1);
/// A database that cannot be read for this long raises `cannot_store`, even if no sender has come.
const LONGEST_UNREADABLE: Duration = Duration::from_secs(5);
/// Of the messages about `cannot_store` that the chat has not taken.
const MOST_UNSENT: usize = 100;
const POST_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct AlertWebhook {
    sender: Sender,
    url: DestinationUrl,
    dashboard: String,
}

pub(crate) async fn run(state: Data<State>) {
    let chat = AlertWebhook::of(&state);
    let mut worked_at = Instant::now();
    while !state.stop.is_requested() {
        let result = round(&state, chat.as_ref()).await;
        match &result {
            Ok(_) => worked_at = Instant::now(),
            Err(error) if worked_at.elapsed() > LONGEST_UNREADABLE => state.store_trouble.note(error, 0),
            // The next round tries again.
            Err(_) => {}
        }
        if !result.unwrap_or(false) {
            sleep(ROUND).await;
        }
    }
}

/// Announces `cannot_store` with no help from the database, so each receiver does so for itself.
pub(crate) async fn watch_store(state: Data<State>) {
    let (chat, mut is_firing, mut unsent) = (AlertWebhook::of(&state), false, VecDeque::new());
    while !state.stop.is_requested() {
        sleep(ROUND).await;
        let change = match state.cannot_store() {
            Some(alert) if !is_firing => Some(AlertMessage { alert, state: AlertState::Firing }),
            Some(_) => {
                let ended = state.db.probe().await.ok().and_then(|()| state.store_trouble.end());
                ended.map(|alert| AlertMessage { alert, state: AlertState::Resolved })
            }
            None => None,
        };
        if let Some(message) = change {
            is_firing = message.state == AlertState::Firing;
            log_change(&message);
            unsent.extend(
                chat.as_ref().filter(|_| unsent.len() < MOST_UNSENT).map(|chat| chat.describe(&message)),
            );
        }
        if let Some((chat, first)) = chat.as_ref().zip(unsent.front()) {
            match explain(&chat.post(first).await) {
                None => drop(unsent.pop_front()),
                Some(_) => sleep(POST_TIMEOUT).await,
            }
        }
    }
}

fn log_change(AlertMessage { alert, state }: &AlertMessage) {
    match state {
        AlertState::Firing => log::warn!("alert {} firing: {}", alert.kind, alert.text),
        AlertState::Resolved => log::info!("alert {} resolved: {}", alert.kind, alert.text),
    }
}

/// Works out the alerts once, logs the changes, and posts at most one message. Returns true if it tried to post, since
/// another message may then be due.
async fn round(state: &State, chat: Option<&AlertWebhook>) -> Result<bool, ApiError> {
    let has_chat = chat.is_some();
    let Some(round) = save(state, move |reader| reader.plan_alerts(has_chat, clock::now())).await? else {
        return Ok(false);
    };
    round.to_log.iter().for_each(log_change);
    let (Some(chat), Some(queued)) = (chat, round.to_send.clone()) else { return Ok(false) };
    // Shutdown waits until the result is saved. Otherwise the next receiver would post this message again.
    let _in_flight = state.in_flight.enter();
    let report = chat.post(&chat.describe(&queued.message)).await;
    if let Some(error) = explain(&report) {
        log::warn!("an alert was not taken, and will be sent again: {error}");
    }
    loop {
        let queued = queued.clone();
        let plan =
            move |reader: Reader<'_>| reader.plan_after_sending(&queued, report.status_code, clock::now());
        if save(state, plan).await?.is_some() {
            return Ok(true);
        }
    }
}

/// Plans a change to the alerts on a snapshot, and saves it. Returns `None` if another receiver changed them first.
async fn save(
    state: &State,
    plan: impl FnOnce(Reader<'_>) -> Result<AlertRound, StoreError> + Send + 'static,
) -> Result<Option<Arc<AlertRound>>, ApiError> {
    let round = Arc::new(state.db.read(move |reader| Ok(plan(reader)?)).await?);
    let saved = round.clone();
    let is_ours = !round.is_change() || state.db.write(move |txn| Ok(txn.save_alerts(&saved)?)).await?;
    Ok(is_ours.then_some(round))
}

/// Says why posting an alert failed, or returns `None` if it succeeded. The text never has the URL, which is a secret.
pub(crate) fn explain(report: &AttemptReport) -> Option<String> {
    match report.status_code {
        Some(200..300) => None,
        Some(status) => Some(format!("HOOKSHELF_ALERT_URL responded with {status}.")),
        None => Some(format!(
            "HOOKSHELF_ALERT_URL did not respond. {}",
            report.error.as_deref().unwrap_or_default()
        )),
    }
}

impl AlertWebhook {
    pub(crate) fn of(state: &State) -> Option<Self> {
        let url = DestinationUrl::parse(state.settings.alert_url.as_ref().map(Secret::expose)?).ok()?;
        // The operator chose this address, so the rules for destinations do not hold for it.
        Some(Self {
            sender: Sender::new(state.settings.egress.without_rules()),
            url,
            dashboard: dashboard_url(state),
        })
    }

    pub(crate) async fn post_test(&self) -> AttemptReport {
        let url = format!("{}/", self.dashboard);
        let text = format!("This is a test. hookshelf's alerts will come here. {url}");
        let fields = json!({
            "text": text, "kind": "test", "state": AlertState::Firing,
            "endpointId": null, "destinationId": null, "count": 0, "url": url,
        });
        self.post(&fields).await
    }

    fn describe(&self, AlertMessage { alert, state }: &AlertMessage) -> Value {
        let Alert { kind, endpoint_id, destination_id, count, text, .. } = alert;
        let page = match (endpoint_id, kind, state) {
            (None, ..) => String::new(),
            (Some(id), AlertKind::Refused, AlertState::Firing) => {
                format!("#/endpoints/{id}?show=refused&overview=1")
            }
            (Some(id), ..) => format!("#/endpoints/{id}?overview=1"),
        };
        let (url, prefix) = (
            format!("{}/{page}", self.dashboard),
            if *state == AlertState::Resolved { "Resolved. " } else { "" },
        );
        json!({
            "text": format!("{prefix}{text} {url}"), "kind": kind, "state": state,
            "endpointId": endpoint_id, "destinationId": destination_id, "count": count, "url": url,
        })
    }

    async fn post(&self, fields: &Value) -> AttemptReport {
        let outbound = Outbound {
            method: "POST".into(),
            url: self.url.clone(),
            target: Target(String::new()),
            headers: Headers::from_iter([("content-type", "application/json"), ("user-agent", "hookshelf")]),
            body: fields.to_string().into(),
            is_outdated: false,
        };
        self.sender.send(outbound, POST_TIMEOUT).await
    }
}

/// The base URL for links in alerts. If ingest has its own port, the public URL leads there and not to the dashboard,
/// so it is not used.
fn dashboard_url(State { settings, listening, .. }: &State) -> String {
    let listening = listening.get();
    let public_url = settings.public_url.clone().filter(|_| listening.is_none_or(|it| it.ingest.is_none()));
    settings.dashboard_url.clone().or(public_url).unwrap_or_else(|| {
        let Address { host, port } = listening.map_or(&settings.listen, |it| &it.main).clone();
        let host = if ["0.0.0.0", "::"].contains(&host.as_str()) { "localhost".into() } else { host };
        format!("http://{}", Address { host, port })
    })
}
