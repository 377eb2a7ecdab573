//! Tells the database that this receiver is alive, and warns of another whose settings differ.

use std::collections::HashSet;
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

impl Presence {
    /// Registers this receiver. Its id has a random part, because receivers in containers all have the same process id.
    pub(crate) async fn start(state: &Data<State>) -> Self {
        let status = ReceiverStatus {
            id: format!("{}-{:08x}", std::process::id(), rand::random::<u32>()),
            version: env!("CARGO_PKG_VERSION").into(),
            last_seen_at: clock::now(),
            settings: shared_settings(&state.settings),
        };
        let presence = Self { state: state.clone(), status };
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
    pub(crate) async fn leave(self) {
        let id = self.status.id;
        let _ = timeout(PATIENCE, self.state.db.write(move |txn| Ok(txn.receiver_gone(&id)?))).await;
    }

    /// Sends a heartbeat, and returns all the receivers that are alive.
    async fn report(&self) -> Result<Vec<ReceiverStatus>, ApiError> {
        let status = self.status.clone();
        self.state
            .db
            .write(move |txn| Ok(txn.receiver_seen(&status).and_then(|()| txn.receivers(txn.now))?))
            .await
    }
}
