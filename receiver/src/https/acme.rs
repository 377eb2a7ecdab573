//! Keeps a certificate from an ACME authority in the database, where all receivers share it.
//!
//! Each receiver follows one stored record. Whoever first moves its next try ahead orders the certificate. The
//! authority may call any receiver, so the answer to its challenge goes into the record too.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::rt;
use actix_web::web::Data;
use hookshelf_base::Time;
use hookshelf_process::clock;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::authority::{Authority, Failure, Issued, challenge_certificate};
use super::{Certificate, Certificates, ROUND};
use crate::error::ApiError;
use crate::state::State;

const LONGEST_ORDER: Duration = Duration::from_secs(90);
/// After a refusal the wait starts at this, and doubles. Let's Encrypt allows five failed validations an hour.
const AFTER_REFUSAL: Duration = Duration::from_secs(2 * 60);
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
/// An authority that cannot be reached counts nothing against its limits.
const AFTER_OUTAGE: Duration = Duration::from_secs(2);
const LONGEST_OUTAGE_WAIT: Duration = Duration::from_secs(5 * 60);
/// A restart cuts a wait down to this, since someone has likely fixed something. A loop of restarts stays within limits.
const WAIT_AFTER_RESTART: Duration = Duration::from_secs(15 * 60);
/// A start waits no longer than this for the database.
const PATIENCE: Duration = Duration::from_secs(2);

/// By domain and authority.
type Records = BTreeMap<String, Record>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Record {
    account: Option<Value>,
    issued: Option<Issued>,
    /// The digest that answers the present challenge.
    challenge: Option<Vec<u8>>,
    tried_at: Time,
    next_try_at: Time,
    /// Since the last certificate.
    refusals: u32,
    /// In a row.
    outages: u32,
    error: Option<String>,
}

struct Acme {
    state: Data<State>,
    certificates: Arc<Certificates>,
    authority: Authority,
    /// Of its record.
    name: String,
    started_at: Time,
}

/// What another release wrote may be unreadable, and then a new certificate is ordered.
fn parse(stored: &[u8]) -> Records {
    serde_json::from_slice(stored).unwrap_or_default()
}

impl Record {
    fn certificate(&self) -> Option<Certificate> {
        self.issued.as_ref()?.certificate().ok()
    }
    /// A certificate is renewed after two thirds of its life.
    fn is_due(&self, started_at: Time, now: Time) -> bool {
        let is_wanted = self.certificate().is_none_or(|it| now >= it.expires_at - it.life() / 3);
        // A wait beyond the longest was set before the clock went back.
        let has_waited = now >= self.next_try_at || self.next_try_at.since(now) > LONGEST_WAIT;
        is_wanted
            && (has_waited || (self.tried_at < started_at && now.since(self.tried_at) >= WAIT_AFTER_RESTART))
    }

    fn note(&mut self, result: Result<Issued, Failure>, now: Time) {
        let doubled =
            |first: Duration, count: &mut u32| first * (1 << std::mem::replace(count, *count + 1).min(10));
        let wait = match result {
            Ok(issued) => {
                (self.issued, self.error, self.refusals, self.outages) = (Some(issued), None, 0, 0);
                // In case a wrong clock makes even this one look old.
                LONGEST_WAIT.min(self.certificate().map_or(LONGEST_WAIT, |it| it.life() / 3))
            }
            Err(Failure::Outage(error)) => {
                self.error = Some(error);
                doubled(AFTER_OUTAGE, &mut self.outages).min(LONGEST_OUTAGE_WAIT)
            }
            Err(Failure::Refusal(error)) => {
                (self.error, self.outages) = (Some(error), 0);
                doubled(AFTER_REFUSAL, &mut self.refusals).min(LONGEST_WAIT)
            }
        };
        (self.challenge, self.next_try_at) = (None, now + wait);
    }
}

pub(super) async fn start(
    state: &Data<State>,
    certificates: &Arc<Certificates>,
    domain: String,
    directory: String,
) {
    let acme = Rc::new(Acme {
        state: state.clone(),
        certificates: certificates.clone(),
        name: format!("{domain} {directory}"),
        authority: Authority { egress: state.settings.egress.clone(), domain, directory },
        started_at: clock::now(),
    });
    if let Some(spool) = &state.spool {
        let saved = spool.with_file(|file| file.saved_certificates()).await.unwrap_or_default();
        parse(&saved).get(&acme.name).into_iter().for_each(|record| acme.serve(record));
    }
    let mut known = Vec::new();
    let _ = timeout(PATIENCE, acme.follow(&mut known)).await;
    rt::spawn(async move {
        loop {
            // It lets the ports open before the first order.
            sleep(ROUND / 4).await;
            if acme.follow(&mut known).await.is_ok_and(|record| record.is_due(acme.started_at, clock::now()))
            {
                rt::spawn(acme.clone().renew());
            }
            sleep(ROUND - ROUND / 4).await;
        }
    });
}

impl Acme {
    /// Serves what is stored, if that is not `known` already.
    async fn follow(&self, known: &mut Vec<u8>) -> Result<Record, ApiError> {
        let stored = self.state.db.read(|reader| Ok(reader.certificates()?)).await?;
        let record = parse(&stored).remove(&self.name).unwrap_or_default();
        if stored != *known {
            self.serve(&record);
            if let Some(spool) = &self.state.spool {
                let copy = String::from_utf8_lossy(&stored).into_owned();
                // A spool's trouble has an alert of its own.
                let _ = spool.with_file(move |file| file.save_certificates(&copy)).await;
            }
            *known = stored;
        }
        Ok(record)
    }

    fn serve(&self, record @ Record { challenge, error, next_try_at, .. }: &Record) {
        record.certificate().into_iter().for_each(|certificate| self.certificates.serve(certificate));
        let answer =
            challenge.as_ref().and_then(|digest| challenge_certificate(&self.authority.domain, digest));
        self.certificates.change(|served| served.challenge = answer);
        self.certificates.note_trouble(error.clone(), error.as_ref().map(|_| *next_try_at));
    }

    /// Changes the stored record, and serves it.
    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Record, Time) -> T + Send + 'static,
    ) -> Result<(Record, T), ApiError> {
        let name = self.name.clone();
        let write = self.state.db.write(move |txn| {
            txn.lock_configuration()?;
            let mut records = parse(&txn.certificates()?);
            let record = records.entry(name).or_default();
            let (result, record) = (change(record, txn.now), record.clone());
            txn.save_certificates(&serde_json::to_string(&records).map_err(ApiError::internal)?)?;
            Ok((record, result))
        });
        write.await.inspect(|(record, _)| self.serve(record))
    }

    async fn renew(self: Rc<Self>) {
        let started_at = self.started_at;
        let take_turn = move |record: &mut Record, now: Time| {
            let is_ours = record.is_due(started_at, now);
            if is_ours {
                // If this receiver dies in the middle, that counts as a first refusal would.
                (record.tried_at, record.next_try_at) = (now, now + AFTER_REFUSAL);
            }
            is_ours
        };
        let Ok((Record { mut account, .. }, true)) = self.change(take_turn).await else { return };
        let order = self.authority.order(&mut account, async |digest| {
            self.publish(digest).await.map_err(|error| error.cause().into())
        });
        let late = |_| Err(Failure::Refusal("The certificate authority did not finish in time.".into()));
        let result = timeout(LONGEST_ORDER, order).await.unwrap_or_else(late);
        // A certificate that is not saved would be ordered again, and an authority gives only a few a week.
        loop {
            let (account, result) = (account.clone(), result.clone());
            let save = move |record: &mut Record, now: Time| {
                record.account = account;
                record.note(result, now);
            };
            if self.change(save).await.is_ok() {
                return;
            }
            sleep(ROUND).await;
        }
    }

    /// Returns once every receiver can answer the challenge.
    async fn publish(&self, digest: Vec<u8>) -> Result<(), ApiError> {
        self.change(|record, _| record.challenge = Some(digest)).await?;
        if self.state.db.read(|reader| Ok(reader.receivers(clock::now())?)).await?.len() > 1 {
            sleep(3 * ROUND).await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_dns_record_stays_within_five_failures_an_hour_however_often_it_restarts() {
        for restarts in [false, true] {
            let (mut record, mut tries) = (Record::default(), Vec::new());
            for now in (1..3 * 86_400).step_by(10).map(|second| Time::from_seconds(1_800_000_000 + second)) {
                if record.is_due(if restarts { now } else { Time(0) }, now) {
                    record.tried_at = now;
                    record.note(Err(Failure::Refusal(String::new())), now);
                    tries.push(now);
                }
            }
            // The authority's allowance starts at five, and gains one every 12 minutes.
            for (count, time) in tries.iter().enumerate() {
                assert!(count as u64 <= 4 + time.since(tries[0]).as_secs() / 720, "try {count}");
            }
            assert!(tries.len() >= 72);
        }
    }
}
