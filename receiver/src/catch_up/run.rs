//! One run: it lists what the provider has sent, notes what is missing, and asks for that, oldest first.
//!
//! The missing events are kept in the database, so a run's memory does not grow with their number.

use std::collections::HashMap;
use std::time::Duration;

use actix_web::web::Data;
use hookshelf_base::Time;
use hookshelf_core::api::CaughtUp;
use hookshelf_core::model::{Endpoint, Payload, Target};
use hookshelf_core::rules::admit::EventHash;
use hookshelf_core::rules::catch_up::{CatchUp, MOST_ASKS, RunKind, Window, remembered_since};
use hookshelf_process::clock;
use hookshelf_store::MissingEvent;
use tokio::time::sleep;

use super::change_own;
use crate::error::ApiError;
use crate::ingest;
use crate::provider_api::{Api, CallError, Hook, Recovery, Sent};
use crate::state::State;

/// For a rate limit, if someone waits for the run.
const LONGEST_WAIT_WHEN_ASKED: Duration = Duration::from_secs(90);
/// Of what was most likely compared before.
const MOST_LISTED_AGAIN: usize = 500;
/// Ten million events. A list that is longer goes round in circles.
const MOST_PAGES: usize = 100_000;
/// Bodies from the list are kept up to here, which saves a call for each.
const MOST_KEPT_BYTES: usize = 4 << 20;
/// An event that would be fetched gets this long to arrive by itself.
const TIME_TO_ARRIVE: Duration = Duration::from_secs(5);
const MOST_FAULTS_IN_A_ROW: u32 = 3;

type Result<T> = std::result::Result<T, CallError>;

pub(super) struct Run<'a> {
    state: &'a Data<State>,
    endpoint: &'a Endpoint,
    api: Api<'a>,
    kind: RunKind,
    holder: i64,
    window: Window,
    /// The webhooks that lead here, each with the path and the query that it calls.
    hooks: Vec<(Hook, Target)>,
    counts: CaughtUp,
    /// Where the next run must start. An event that cannot be asked for yet holds it back.
    listed_until: Time,
    bodies: HashMap<String, String>,
    kept_bytes: usize,
    newest_to_fetch: Time,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        state: &'a Data<State>,
        endpoint: &'a Endpoint,
        kind: RunKind,
        before: &CatchUp,
        holder: i64,
    ) -> std::result::Result<Self, ApiError> {
        let longest_wait = if kind == RunKind::ByItself { Duration::MAX } else { LONGEST_WAIT_WHEN_ASKED };
        Ok(Self {
            api: Api::new(state, endpoint, longest_wait)?,
            window: before.window(kind, state.settings.dedupe_ttl, clock::now()),
            listed_until: clock::now(),
            state,
            endpoint,
            kind,
            holder,
            hooks: Vec::new(),
            counts: CaughtUp::default(),
            bodies: HashMap::new(),
            kept_bytes: 0,
            newest_to_fetch: Time(0),
        })
    }

    pub(super) async fn catch_up(mut self) -> Result<CaughtUp> {
        self.compare().await?;
        let (key, kind, until, oldest) =
            (self.endpoint.key, self.kind, self.listed_until, self.window.oldest);
        change_own(self.state, key, self.holder, move |it, _| it.note_listed(kind, until)).await?;
        sleep((self.newest_to_fetch + TIME_TO_ARRIVE).since(clock::now()).min(TIME_TO_ARRIVE)).await;
        self.forget_settled().await?;
        let (missing, given_up) =
            self.state.db.read(move |reader| Ok(reader.count_missing(key, oldest)?)).await?;
        self.counts.missing += missing as u64;
        change_own(self.state, key, self.holder, move |it, _| it.shown.given_up = given_up).await?;
        self.ask_for_missing().await.map(|()| self.counts)
    }

    /// It changes nothing in a dry run.
    pub(super) async fn compare(&mut self) -> Result<CaughtUp> {
        let (hooks, created_at) =
            (self.own_hooks().await?, Time::from_seconds(self.endpoint.created_at.seconds()));
        for (hook, target) in &hooks {
            let (mut query, mut position, mut listed_again) = (None, i64::MAX, 0);
            // A webhook that is older than the endpoint had another URL before.
            let was_elsewhere = hook.created_at.is_some_and(|at| at < created_at) && !self.kind.has_since();
            let from =
                if was_elsewhere { self.window.list_from.max(created_at) } else { self.window.list_from };
            for number in 1.. {
                let mut page = self.api.adapter.list(&self.api, hook, from, query.as_deref()).await?;
                page.sent.retain(|sent| sent.at >= from);
                listed_again += page.sent.iter().filter(|sent| sent.at < self.window.new_from).count();
                self.compare_page(hook, target, page.sent, &mut position).await?;
                let is_far_enough =
                    page.oldest.is_some_and(|at| at < from) || listed_again >= MOST_LISTED_AGAIN;
                if is_far_enough || page.next.is_none() {
                    break;
                }
                if page.next == query || number == MOST_PAGES {
                    return Err(self.api.unexpected());
                }
                query = page.next;
            }
        }
        self.hooks = hooks;
        Ok(self.counts)
    }

    /// Without `HOOKSHELF_PUBLIC_URL` the endpoint's id must do to tell them.
    async fn own_hooks(&self) -> Result<Vec<(Hook, Target)>> {
        let (path, base) = (format!("/in/{}", self.endpoint.id), self.state.settings.public_url.as_deref());
        let own = self.api.adapter.hooks(&self.api).await?.into_iter().filter_map(|hook| {
            let (theirs, rest) = hook.url.split_at(hook.url.find(&path)?);
            let target = Target(rest.split('#').next()?.into());
            base.is_none_or(|base| base.eq_ignore_ascii_case(theirs.trim_end_matches('/')))
                .then_some((hook, target))
        });
        let (active, disabled): (Vec<_>, Vec<_>) = own.partition(|(hook, _)| hook.is_active);
        let name = self.api.name;
        let problem = match (active.is_empty(), disabled.is_empty()) {
            (false, _) => return Ok(active),
            (true, true) => {
                format!("No webhook at {name} has this endpoint's URL. `hookshelf connect` creates one.")
            }
            (true, false) => format!("The webhook is disabled at {name}. `hookshelf connect` turns it on."),
        };
        Err(ApiError::conflict("no_webhook", problem).into())
    }

    /// `position` is that of the last event before this page.
    async fn compare_page(
        &mut self,
        hook: &Hook,
        target: &Target,
        sent: Vec<Sent>,
        position: &mut i64,
    ) -> Result<()> {
        self.counts.listed += sent.len() as u64;
        let events = Vec::from_iter(sent.iter().map(|it| {
            *position = (*position - 1)
                .clamp(MissingEvent::first_position_from(it.at), MissingEvent::position_of(it.at));
            MissingEvent {
                endpoint: self.endpoint.key,
                hash: EventHash::new(&it.event_id, target),
                event_id: it.event_id.clone(),
                hook_id: hook.id.clone(),
                reference: it.reference.clone().unwrap_or_default(),
                position: *position,
                asks: 0,
                asked_at: None,
            }
        }));
        let (_, mut missing) = self.state.db.read(move |reader| Ok(reader.part_arrived(events)?)).await?;
        if let RunKind::DryRun { .. } = self.kind {
            self.counts.missing += missing.len() as u64;
            return Ok(());
        }
        for event in
            sent.into_iter().filter(|it| missing.iter().any(|missing| missing.event_id == it.event_id))
        {
            self.note_missing(event);
        }
        missing.retain(|event| !event.reference.is_empty());
        if !missing.is_empty() {
            self.state.db.write(move |txn| Ok(txn.add_missing(&missing)?)).await?;
        }
        Ok(())
    }

    fn note_missing(&mut self, Sent { event_id, at, reference, body }: Sent) {
        if reference.is_none() {
            self.counts.missing += 1;
            self.listed_until = self.listed_until.min(at);
        }
        if let Some(body) = body {
            self.newest_to_fetch = self.newest_to_fetch.max(at);
            self.kept_bytes += body.len();
            self.bodies.extend((self.kept_bytes <= MOST_KEPT_BYTES).then_some((event_id, body)));
        }
    }

    async fn missing_after(&self, position: i64) -> Result<Vec<MissingEvent>> {
        let key = self.endpoint.key;
        Ok(self.state.db.read(move |reader| Ok(reader.missing_events(key, position)?)).await?)
    }

    /// Those that have come since they were noted, and those that are too old to tell.
    async fn forget_settled(&self) -> Result<()> {
        let mut batch = self.missing_after(i64::MIN).await?;
        while let Some(last) = batch.last().map(|event| event.position) {
            let (arrived, mut too_old) =
                self.state.db.read(move |reader| Ok(reader.part_arrived(batch)?)).await?;
            too_old.retain(|event| self.is_too_old(event));
            if !(arrived.is_empty() && too_old.is_empty()) {
                self.state.db.write(move |txn| Ok(txn.remove_missing(&arrived, &too_old)?)).await?;
            }
            batch = self.missing_after(last).await?;
        }
        Ok(())
    }

    fn is_too_old(&self, event: &MissingEvent) -> bool {
        event.position
            < MissingEvent::first_position_from(remembered_since(
                self.state.settings.dedupe_ttl,
                clock::now(),
            ))
    }

    async fn ask_for_missing(&mut self) -> Result<()> {
        let mut batch = self.missing_after(MissingEvent::first_position_from(self.window.oldest) - 1).await?;
        let (kind, mut faults_in_a_row, mut last_fault) = (self.kind, 0, None);
        while let Some(last) = batch.last().map(|event| event.position) {
            for event in
                batch.into_iter().filter(|event| kind.asks_again(event.asks, event.asked_at, clock::now()))
            {
                match self.ask(event).await {
                    Ok(()) => faults_in_a_row = 0,
                    // The provider no longer has that one, or will not send it.
                    Err(CallError { status: Some(400 | 404 | 409 | 410 | 422), .. }) => {}
                    Err(error @ CallError { status: Some(500..), .. })
                        if faults_in_a_row + 1 < MOST_FAULTS_IN_A_ROW =>
                    {
                        (faults_in_a_row, last_fault) = (faults_in_a_row + 1, Some(error));
                    }
                    Err(error) => return Err(error),
                }
            }
            batch = self.missing_after(last).await?;
        }
        last_fault.map_or(Ok(()), Err)
    }

    async fn ask(&mut self, event: MissingEvent) -> Result<()> {
        // A rate limit may have held the run up for long.
        let (_, still_missing) =
            self.state.db.read(move |reader| Ok(reader.part_arrived(vec![event])?)).await?;
        let Some(event) = still_missing.into_iter().find(|event| !self.is_too_old(event)) else {
            return Ok(());
        };
        let Some((hook, target)) = self.hooks.iter().find(|(hook, _)| hook.id == event.hook_id) else {
            return self.save_asks(&event, MOST_ASKS).await;
        };
        // It is counted first, so that a crash cannot lead to one more.
        self.save_asks(&event, event.asks + 1).await?;
        let recovery = match self.bodies.remove(&event.event_id) {
            Some(body) => Ok(Recovery::Fetched(body)),
            None => self.api.adapter.recover(&self.api, hook, &event.reference).await,
        };
        let result = match recovery {
            Ok(Recovery::Fetched(body)) => self.store_fetched(target, body).await,
            other => other.map(drop),
        };
        if let Err(CallError { status: None | Some(401 | 403), .. }) = result {
            // That says nothing of this event.
            self.save_asks(&event, event.asks).await?;
        }
        result.map(|()| self.counts.requested += 1)
    }

    async fn save_asks(&self, event: &MissingEvent, asks: u32) -> Result<()> {
        let event = MissingEvent { asks, ..event.clone() };
        Ok(self.state.db.write(move |txn| Ok(txn.save_asks(&event)?)).await?)
    }

    /// It came from the provider's own API, so it is signed as the provider would have signed it.
    async fn store_fetched(&self, target: &Target, body: String) -> Result<()> {
        let make = |endpoint: &Endpoint, now: Time| {
            let verifier = endpoint.settings.verifier().filter(|_| {
                endpoint.settings.secret.is_some()
                    && endpoint.settings.provider_api == self.endpoint.settings.provider_api
            });
            let signed = verifier.and_then(|verifier| verifier.sample("", None, Some(body.clone()), 0, now));
            let unsigned =
                "The endpoint has no secret to sign a fetched event with, or its providerApi has changed.";
            let mut signed = signed.ok_or_else(|| ApiError::conflict("cannot_sign", unsigned))?;
            signed.headers.push("user-agent", b"hookshelf");
            let mut target = target.clone();
            target.set_fetched();
            Ok(Payload {
                method: "POST".into(),
                target,
                remote_address: None,
                headers: signed.headers,
                body: signed.body.into(),
            })
        };
        Ok(ingest::store_own(self.state, self.endpoint.id, make).await.map(drop)?)
    }
}
