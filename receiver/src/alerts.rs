//! Logs each alert's start and end, and posts them to each chat in `HOOKSHELF_ALERT_URL`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::rt;
use actix_web::web::Data;
use futures_util::future::join_all;
use hookshelf_core::api::AlertTest;
use hookshelf_core::model::{Alert, AlertKind, AlertMessage, AlertPost, AlertState};
use hookshelf_process::clock;
use hookshelf_process::settings::Address;
use hookshelf_send::http::Sender;
use hookshelf_store::{AlertRound, QueuedMessage, Reader, StoreError};
use rustix::system::uname;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::error::ApiError;
use crate::state::State;

const ROUND: Duration = Duration::from_secs(1);
/// With thousands of alerts a round takes a while. The rest after it is this many times as long, up to a limit.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(5);
/// A database that cannot be read for this long raises `cannot_store`, even if no sender has come.
const LONGEST_UNREADABLE: Duration = Duration::from_secs(5);
/// Of the messages about this receiver that a chat has not taken.
const MOST_UNSENT: usize = 100;
const POST_TIMEOUT: Duration = Duration::from_secs(5);

/// Each chat is served by tasks of its own, so that a dead one holds up no other.
struct Chats {
    state: Data<State>,
    sender: Sender,
    dashboard: String,
}

pub(crate) async fn run(state: Data<State>) {
    let (chats, mut worked_at) = (Chats::of(&state), Instant::now());
    while !state.stop.is_requested() {
        let (count, began) = (chats.count(), Instant::now());
        let mut rest = ROUND;
        match save(&state, move |reader| reader.plan_alerts(count, clock::now())).await {
            Ok(round) => {
                worked_at = Instant::now();
                rest = (began.elapsed() * REST_FACTOR).clamp(ROUND, LONGEST_REST);
                round.iter().flat_map(|round| &round.to_log).for_each(log_change);
                round.iter().for_each(|round| chats.start_sending(round));
            }
            Err(error) if worked_at.elapsed() > LONGEST_UNREADABLE => state.store_trouble.note(&error, 0),
            // The next round tries again.
            Err(_) => {}
        }
        sleep(rest).await;
    }
}

/// Announces what is wrong with this receiver itself, with no help from the database.
pub(crate) async fn watch_receiver(state: Data<State>) {
    let chats = Chats::of(&state);
    let queues: Vec<_> = (0..chats.count()).map(|chat| chats.clone().queue_in_memory(chat)).collect();
    let receiver = format!("{}:{}", uname().nodename().to_string_lossy(), state.settings.listen.port);
    let message = |alert: Alert, state: AlertState| AlertMessage { alert, state, incident: receiver.clone() };
    // A restart may have been the cure for an incident that the last process opened. If not, it opens again.
    for (queue, _) in queues.iter().zip(&state.settings.alert_targets).filter(|(_, it)| it.keeps_incidents())
    {
        for kind in [AlertKind::CannotStore, AlertKind::Certificate] {
            let alert = Alert {
                kind,
                endpoint_id: None,
                destination_id: None,
                since: clock::now(),
                count: 0,
                text: String::new(),
            };
            let _ = queue.try_send(message(alert, AlertState::Resolved));
        }
    }
    let tell = |alert: Alert, state: AlertState| {
        let message = message(alert, state);
        log_change(&message);
        queues.iter().for_each(|queue| drop(queue.try_send(message.clone())));
    };
    let (mut cannot_store, mut about_certificate) = (false, None);
    while !state.stop.is_requested() {
        sleep(ROUND).await;
        match state.cannot_store() {
            Some(alert) if !cannot_store => {
                cannot_store = true;
                tell(alert, AlertState::Firing);
            }
            Some(_) => {
                if let Some(alert) = state.db.probe().await.ok().and_then(|()| state.store_trouble.end()) {
                    cannot_store = false;
                    tell(alert, AlertState::Resolved);
                }
            }
            None => {}
        }
        let present = state.certificate_alert();
        match (std::mem::replace(&mut about_certificate, present.clone()), present) {
            (None, Some(alert)) => tell(alert, AlertState::Firing),
            (Some(alert), None) => {
                tell(Alert { text: "HTTPS has a good certificate.".into(), ..alert }, AlertState::Resolved)
            }
            _ => {}
        }
    }
}

/// Posts a test message to every chat. The result is that of the first that fails, with the errors of all.
pub(crate) async fn test(state: &Data<State>) -> Option<AlertTest> {
    let chats = Chats::of(state);
    let results = join_all((0..chats.count()).map(|chat| chats.test(chat))).await;
    let errors: Vec<&str> = results.iter().filter_map(|result| result.error.as_deref()).collect();
    let status_code = results.iter().find(|result| result.error.is_some()).or(results.first())?.status_code;
    Some(AlertTest { status_code, error: (!errors.is_empty()).then(|| errors.join(" ")) })
}

fn log_change(AlertMessage { alert, state, .. }: &AlertMessage) {
    match state {
        AlertState::Firing => log::warn!("alert {} firing: {}", alert.kind, alert.text),
        AlertState::Resolved => log::info!("alert {} resolved: {}", alert.kind, alert.text),
    }
}

/// Plans a change to the alerts on a snapshot, and saves it. Returns `None` if someone else changed them first.
async fn save(
    state: &State,
    plan: impl FnOnce(Reader<'_>) -> Result<AlertRound, StoreError> + Send + 'static,
) -> Result<Option<Arc<AlertRound>>, ApiError> {
    let round = Arc::new(state.db.read(move |reader| Ok(plan(reader)?)).await?);
    let saved = round.clone();
    let is_ours = !round.is_change() || state.db.write(move |txn| Ok(txn.save_alerts(&saved)?)).await?;
    Ok(is_ours.then_some(round))
}

impl Chats {
    fn of(state: &Data<State>) -> Rc<Self> {
        // The operator chose these addresses, so the rules for destinations do not hold for them.
        let sender = Sender::new(state.settings.egress.without_rules());
        Rc::new(Self { state: state.clone(), sender, dashboard: dashboard_url(state) })
    }

    fn count(&self) -> usize {
        self.state.settings.alert_targets.len()
    }

    fn start_sending(self: &Rc<Self>, round: &AlertRound) {
        for (chat, queued) in round.to_send.iter().cloned() {
            // Shutdown waits until the result is saved. Otherwise the next receiver would post this message again.
            let (chats, in_flight) = (self.clone(), self.state.in_flight.enter());
            rt::spawn(async move {
                // If the result cannot be saved, the message falls due again when its lease ends.
                chats.send(chat, queued).await.iter().for_each(|next| chats.start_sending(next));
                drop(in_flight);
            });
        }
    }

    async fn send(&self, chat: usize, queued: QueuedMessage) -> Result<Arc<AlertRound>, ApiError> {
        let AlertTest { status_code, error } =
            self.post(chat, Some(&queued.message), queued.message.state).await;
        error.inspect(|error| log::warn!("an alert was not taken, and will be sent again: {error}"));
        loop {
            let queued = queued.clone();
            let plan =
                move |reader: Reader<'_>| reader.plan_after_sending(chat, &queued, status_code, clock::now());
            if let Some(next) = save(&self.state, plan).await? {
                return Ok(next);
            }
        }
    }

    fn queue_in_memory(self: Rc<Self>, chat: usize) -> mpsc::Sender<AlertMessage> {
        let (queue, mut messages) = mpsc::channel(MOST_UNSENT);
        rt::spawn(async move {
            while let Some(message) = messages.recv().await {
                while self.post(chat, Some(&message), message.state).await.error.is_some() {
                    sleep(POST_TIMEOUT).await;
                }
            }
        });
        queue
    }

    /// A test leaves no incident open, into which the next one would vanish.
    async fn test(&self, chat: usize) -> AlertTest {
        let result = self.post(chat, None, AlertState::Firing).await;
        let is_open = result.error.is_none() && self.state.settings.alert_targets[chat].keeps_incidents();
        if is_open { self.post(chat, None, AlertState::Resolved).await } else { result }
    }

    /// Without a message, it posts a test. The error has no more of the URL than its host, since the rest is a secret.
    async fn post(&self, chat: usize, message: Option<&AlertMessage>, state: AlertState) -> AlertTest {
        let target = &self.state.settings.alert_targets[chat];
        let report = self
            .sender
            .send(target.request(&AlertPost { message, state, dashboard: &self.dashboard }), POST_TIMEOUT)
            .await;
        let name = format!("{} in HOOKSHELF_ALERT_URL", target.host());
        let error = match report.status_code {
            Some(200..300) => None,
            Some(status) => Some(format!("{name} responded with {status}.")),
            None => Some(format!("{name} did not respond. {}", report.error.unwrap_or_default())),
        };
        AlertTest { status_code: report.status_code, error }
    }
}

/// The base URL for links in alerts. The public URL is not used where it leads to ingest alone.
fn dashboard_url(State { settings, listening, .. }: &State) -> String {
    let listening = listening.get();
    let serves_dashboard = match settings.https {
        Some(_) => settings.admin_token.is_some(),
        None => listening.is_none_or(|it| it.ingest.is_none()),
    };
    settings
        .dashboard_url
        .clone()
        .or(settings.public_url.clone().filter(|_| serves_dashboard))
        .unwrap_or_else(|| {
            let Address { host, port } = listening.map_or(&settings.listen, |it| &it.main).clone();
            let host = if ["0.0.0.0", "::"].contains(&host.as_str()) { "localhost".into() } else { host };
            format!("http://{}", Address { host, port })
        })
}
