//! Tells the database that this receiver is alive, and warns of another whose settings differ.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use actix_web::web::Data;
use data_encoding::HEXLOWER;
use hookshelf_base::Secret;
use hookshelf_process::clock;
use hookshelf_process::settings::Settings;
use hookshelf_store::ReceiverStatus;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use crate::error::ApiError;
use crate::state::State;

const HEARTBEAT: Duration = Duration::from_secs(4);
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// A start and a stop wait no longer than this for the database.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Presence {
    state: Data<State>,
    status: ReceiverStatus,
}

/// `NAME=hash` for each setting that makes receivers behave differently. Two bytes show a difference, and
/// give nothing away.
fn shared_settings(settings: &Settings) -> String {
    let values = [
        ("ADMIN_TOKEN", format!("{:?}", settings.admin_token.as_ref().map(Secret::expose))),
        ("ALERT_URL", format!("{:?}", settings.alert_url.as_ref().map(Secret::expose))),
        ("DEDUPE_TTL_SECONDS", format!("{:?}", settings.dedupe_ttl)),
        ("MAX_BODY_BYTES", settings.max_body_bytes.map_or("unset".into(), |bytes| bytes.to_string())),
        ("MAX_UNVERIFIED_BYTES", settings.max_unverified_bytes.to_string()),
        ("PUBLIC_URL", format!("{:?}", settings.public_url)),
        ("RETENTION_SECONDS", format!("{:?}", settings.retention)),
    ];
    values.map(|(name, value)| format!("{name}={}", HEXLOWER.encode(&Sha256::digest(value)[..2]))).join(" ")
}

/// The names that both have, with different hashes.
fn differences<'a>(ours: &'a str, theirs: &str) -> Vec<&'a str> {
    let pairs = |settings: &'a str| settings.split(' ').filter_map(|pair| pair.split_once('='));
    let differs = |(name, hash): &(&str, &str)| {
        theirs
            .split(' ')
            .filter_map(|pair| pair.split_once('='))
            .any(|their| their.0 == *name && their.1 != *hash)
    };
    pairs(ours).filter(differs).map(|(name, _)| name).collect()
}

pub(crate) fn own_status(state: &State) -> ReceiverStatus {
    // It has a random part, because receivers in containers all have the same process id.
    static ID: LazyLock<String> =
        LazyLock::new(|| format!("{}-{:08x}", std::process::id(), rand::random::<u32>()));
    ReceiverStatus {
        id: ID.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        last_seen_at: clock::now(),
        spooled: state.spool.as_ref().map_or(0, |spool| spool.status().usage.requests),
        settings: shared_settings(&state.settings),
    }
}

impl Presence {
    /// Registers this receiver.
    pub(crate) async fn start(state: &Data<State>) -> Self {
        let presence = Self { state: state.clone(), status: own_status(state) };
        let _ = timeout(PATIENCE, presence.report()).await;
        presence
    }

    pub(crate) async fn keep_reporting(&self) -> std::convert::Infallible {
        let mut warned_of = HashSet::new();
        loop {
            let receivers = self.report().await;
            for other in receivers.iter().flatten() {
                let names = differences(&self.status.settings, &other.settings);
                if !names.is_empty() && warned_of.insert(other.id.clone()) {
                    let names = names.join(", HOOKSHELF_");
                    log::warn!(
                        "the receiver {} has another HOOKSHELF_{names}; give every role the same settings",
                        other.id
                    );
                }
            }
            tokio::time::sleep(if receivers.is_ok() { HEARTBEAT } else { AFTER_FAILURE }).await;
        }
    }

    /// Removes this receiver from the list. If that fails, its entry expires, as that of a killed receiver does.
    pub(crate) async fn leave(&self) {
        let id = self.status.id.clone();
        let _ = timeout(PATIENCE, self.state.db.write(move |txn| Ok(txn.receiver_gone(&id)?))).await;
    }

    /// Call it once no more requests can come. An erasure then knows that the spool holds none.
    pub(crate) async fn close_spool(&self) {
        let Some(spool) = &self.state.spool else { return };
        match (spool.status().usage.requests, spool.id.clone()) {
            (0, id) => {
                drop(timeout(PATIENCE, self.state.db.write(move |txn| Ok(txn.spool_closed(&id)?))).await)
            }
            (count, _) => {
                log::warn!("{count} requests stay in the spool until a receiver starts with it again")
            }
        }
    }

    /// Sends a heartbeat, and returns all the receivers that are alive.
    async fn report(&self) -> Result<Vec<ReceiverStatus>, ApiError> {
        let state = self.state.clone();
        let write = self.state.db.write(move |txn| {
            let status = own_status(&state);
            txn.receiver_seen(&status)?;
            if let Some(spool) = &state.spool {
                txn.spool_seen(&spool.id, &status.id, spool.status().usage)?;
            }
            Ok(txn.receivers(txn.now)?)
        });
        write.await
    }
}
