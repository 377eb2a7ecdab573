//! Gets what an app's gateway asks for, and adds it to the request: the last step before sending.

mod aws;
mod oauth2;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_credential_types::Credentials;
use hookshelf_core::model::Auth;
use hookshelf_core::outbound::Outbound;
use hookshelf_core::rules::masks::without_token;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Client;

/// Past this many different `auth` settings, the cache starts afresh.
const MOST_CACHED: usize = 10_000;
/// A failure is shared for this long, so that a backlog does not flood a token server that is in trouble.
const FAILURE_LIFE: Duration = Duration::from_secs(1);
/// If the app refuses even a token that replaced a refused one, a third would not help. None is fetched for this long.
const BETWEEN_REPLACEMENTS: Duration = Duration::from_secs(10);
const LONGEST_EARLY_RENEWAL: Duration = Duration::from_secs(60);
const LARGEST_RESPONSE: usize = 256 << 10;

/// All of a process's threads share it. Whoever holds an entry's lock fetches for everyone.
static CACHE: LazyLock<Mutex<HashMap<Auth, Arc<tokio::sync::Mutex<Entry>>>>> = LazyLock::new(Mutex::default);

#[derive(Clone, PartialEq)]
pub(super) enum Grant {
    Bearer(Arc<str>),
    Aws(Credentials),
}

#[derive(Default)]
struct Entry {
    /// With the time until which it counts.
    newest: Option<(Result<Grant, String>, Instant)>,
    /// Set while the token replaces a refused one, and the app has not taken it yet.
    replaced_at: Option<Instant>,
    style: oauth2::Style,
}

/// The credentials for one `auth` setting.
pub(super) struct Authority<'a> {
    auth: &'a Auth,
    client: &'a Client,
    entry: Arc<tokio::sync::Mutex<Entry>>,
}

impl<'a> Authority<'a> {
    pub(super) fn new(auth: &'a Auth, client: &'a Client) -> Self {
        let mut cache = CACHE.lock();
        if cache.len() >= MOST_CACHED && !cache.contains_key(auth) {
            cache.clear();
        }
        Self { auth, client, entry: cache.entry(auth.clone()).or_default().clone() }
    }

    /// The error is the attempt's.
    pub(super) async fn grant(&self, patience: Duration) -> Result<Grant, String> {
        let mut entry = self.entry.lock().await;
        if let Some((result, _)) = entry.newest.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return result.clone();
        }
        let fetched = match self.auth {
            Auth::OAuth2(settings) => oauth2::fetch(self.client, settings, &mut entry.style, patience).await,
            Auth::Aws(settings) => aws::credentials(self.client, settings, patience).await,
        };
        let life =
            fetched.as_ref().map_or(FAILURE_LIFE, |(_, life)| *life - LONGEST_EARLY_RENEWAL.min(*life / 5));
        entry.newest.insert((fetched.map(|(grant, _)| grant), Instant::now() + life)).0.clone()
    }

    /// Notes how the app responded to a grant. True if the request should go again, with a new one.
    pub(super) async fn should_repeat(&self, used: &Grant, status: u16) -> bool {
        let Grant::Bearer(_) = used else { return false };
        if status != 401 {
            // A response must not wait for another attempt's fetch.
            self.entry.try_lock().into_iter().for_each(|mut entry| entry.replaced_at = None);
            return false;
        }
        let mut entry = self.entry.lock().await;
        if entry.newest.as_ref().is_none_or(|(newest, _)| newest.as_ref() != Ok(used)) {
            return true;
        }
        let is_worth_it = entry.replaced_at.is_none_or(|at| at.elapsed() > BETWEEN_REPLACEMENTS);
        if is_worth_it {
            (entry.newest, entry.replaced_at) = (None, Some(Instant::now()));
        }
        is_worth_it
    }

    /// `host` is the `Host` header, if that is not the URL's.
    pub(super) fn add(
        &self,
        grant: &Grant,
        request: &mut Outbound,
        host: Option<&str>,
    ) -> Result<(), String> {
        match (grant, self.auth) {
            (Grant::Aws(credentials), Auth::Aws(settings)) => {
                aws::sign(request, host, settings, credentials)?
            }
            (grant, _) => {
                request.headers.set("authorization", format!("Bearer {}", grant.token()).as_bytes())
            }
        }
        Ok(())
    }
}

impl Grant {
    /// The part that is sent as it is. It is empty if there is none.
    fn token(&self) -> &str {
        match self {
            Self::Bearer(token) => token,
            Self::Aws(credentials) => credentials.session_token().unwrap_or_default(),
        }
    }

    /// An app may echo its request, and AWS does so when a signature is wrong.
    pub(super) fn masked(&self, text: &[u8]) -> Option<Vec<u8>> {
        if text.is_empty() { None } else { without_token(text, self.token()) }
    }
}

/// An error's code from a token server. Its longer texts may quote the request, and so a secret.
fn shown_code(code: Option<&str>) -> String {
    let is_code =
        |code: &&str| code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    code.filter(is_code).map(|code| format!(", {code}")).unwrap_or_default()
}
