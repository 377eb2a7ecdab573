//! The `HOOKSHELF_*` environment variables, checked once at start.

mod egress;
mod https;
mod oidc;
mod proxy;
mod variables;

use std::path::PathBuf;
use std::time::Duration;

pub use egress::Egress;
use egress::parse_networks;
use hookshelf_base::Secret;
use hookshelf_core::model::AlertTarget;
pub use hookshelf_core::model::LARGEST_BODY;
pub use https::{CertificateSource, Https};
use ipnet::IpNet;
use log::LevelFilter;
pub use oidc::{Oidc, Person};
pub use proxy::Proxies;
use url::Url;
use variables::Variables;
pub use variables::{SettingError, check_secret_file, is_quoted};

const HOST: &str = "an IP address or a host name, without a port";
const MOST_ALERT_URLS: usize = 16;
const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const CENTURY_SECONDS: u64 = 100 * 365 * 24 * 60 * 60;

#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: Address,
    pub ingest_listen: Option<Address>,
    pub https: Option<Https>,
    pub db_path: PathBuf,
    /// A `postgres://` URL. It wins over `db_path`.
    pub database_url: Option<Secret>,
    /// Where a receiver keeps requests while the database cannot take them.
    pub spool_path: Option<PathBuf>,
    pub spool_max_bytes: u64,
    /// How long a receiver that was told to stop still takes requests.
    pub drain: Duration,
    pub keep_alive: Duration,
    pub max_body_bytes: Option<usize>,
    pub dedupe_ttl: Duration,
    pub lease: Duration,
    pub forward_timeout: Duration,
    pub poll_interval: Duration,
    /// The most attempts that a forwarder may have in flight, if the user has chosen a number.
    pub batch_size: Option<usize>,
    pub max_event_streams: usize,
    pub log_level: LevelFilter,
    /// Without a final slash.
    pub public_url: Option<String>,
    /// Where the dashboard is served from, in place of the embedded copy.
    pub public_dir: Option<PathBuf>,
    /// Lower-case names without a port, or `*`.
    pub allowed_hosts: Vec<String>,
    pub admin_token: Option<Secret>,
    pub oidc: Option<Oidc>,
    /// Without a token, lets in whoever reaches the main port.
    pub no_auth: bool,
    pub encryption_key: Option<Secret>,
    pub previous_encryption_key: Option<Secret>,
    pub egress: Egress,
    /// The path of the hookshelf binary, which is started to run transforms. No variable sets this field.
    pub program: PathBuf,
    /// Where alerts are posted: as it was given, and as a list.
    pub alert_url: Option<Secret>,
    pub alert_targets: Vec<AlertTarget>,
    /// For the links in alerts. Without a final slash.
    pub dashboard_url: Option<String>,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    pub retention: Option<Duration>,
    pub max_unverified_bytes: i64,
    pub logs_json: bool,
    /// Warnings about unknown `HOOKSHELF_*` variables, and about settings that have no effect.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(Variables::new([])).expect("the defaults are valid")
    }
}

impl Settings {
    pub fn from_environment() -> Result<Self, SettingError> {
        Self::from_environment_and(None)
    }

    /// `flag` is a variable's name and the value that an argument gives it.
    pub fn from_environment_and(flag: Option<(&str, &str)>) -> Result<Self, SettingError> {
        Self::read(Variables::new(
            std::env::vars_os().chain(flag.map(|(name, value)| (name.into(), value.into()))),
        ))
    }

    /// Whether `HOOKSHELF_DB_PATH` asks for a database that is removed at exit.
    pub fn is_throwaway(&self) -> bool {
        self.database_url.is_none() && self.db_path.as_os_str() == ":memory:"
    }

    fn read(mut variables: Variables) -> Result<Self, SettingError> {
        let mut warnings = Vec::from_iter(variables.remove_service_links());
        let host = variables.parsed("HOST", HOST, parse_host)?.unwrap_or_else(|| "127.0.0.1".into());
        let ingest_host = variables.parsed("INGEST_HOST", HOST, parse_host)?;
        let ingest_port = variables.number("INGEST_PORT", 0..=u16::MAX)?;

        let (db_path, database_url) = (variables.path("DB_PATH")?, read_database_url(&mut variables)?);
        if db_path.is_some() && database_url.is_some() {
            warnings.push("HOOKSHELF_DB_PATH is not used, since HOOKSHELF_DATABASE_URL is set".into());
        }
        if ingest_host.is_some() && ingest_port.is_none() {
            warnings.push("HOOKSHELF_INGEST_HOST has no effect without HOOKSHELF_INGEST_PORT".into());
        }
        let (spool_path, spool_max_bytes) =
            (variables.path("SPOOL_PATH")?, variables.number("SPOOL_MAX_BYTES", 1..=1 << 50)?);
        if spool_max_bytes.is_some() && spool_path.is_none() {
            warnings.push("HOOKSHELF_SPOOL_MAX_BYTES has no effect without HOOKSHELF_SPOOL_PATH".into());
        }
        let https = https::read(&mut variables, &mut warnings)?;
        let alert_url = variables.secret(["ALERT_URL", "ALERT_URL_FILE"], "text", |_| true)?;
        let mut millis = |name: &'static str, default: u64| -> Result<Duration, SettingError> {
            Ok(Duration::from_millis(variables.number(name, 1..=DAY_MS)?.unwrap_or(default)))
        };
        let mut settings = Self {
            lease: millis("LEASE_MS", 60_000)?,
            forward_timeout: millis("FORWARD_TIMEOUT_MS", 10_000)?,
            poll_interval: millis("POLL_INTERVAL_MS", 1000)?,
            ingest_listen: ingest_port
                .map(|port| Address { host: ingest_host.unwrap_or(host.clone()), port }),
            listen: Address { host, port: variables.number("PORT", 0..=u16::MAX)?.unwrap_or(3000) },
            db_path: db_path.unwrap_or_else(|| "./data/hookshelf.sqlite".into()),
            database_url,
            spool_path,
            spool_max_bytes: spool_max_bytes.unwrap_or(1 << 30),
            drain: Duration::from_millis(variables.number("DRAIN_MS", 0..=DAY_MS)?.unwrap_or(0)),
            keep_alive: Duration::from_secs(
                variables.number("KEEP_ALIVE_SECONDS", 1..=DAY_MS / 1000)?.unwrap_or(75),
            ),
            max_body_bytes: variables.number("MAX_BODY_BYTES", 1..=LARGEST_BODY)?,
            dedupe_ttl: Duration::from_secs(
                variables.number("DEDUPE_TTL_SECONDS", 1..=CENTURY_SECONDS)?.unwrap_or(8 * DAY_MS / 1000),
            ),
            batch_size: variables.number("BATCH_SIZE", 1..=10_000)?,
            max_event_streams: variables.number("MAX_EVENT_STREAMS", 0..=10_000)?.unwrap_or(32),
            log_level: variables
                .parsed(
                    "LOG_LEVEL",
                    "one of fatal, error, warn, info, debug, trace, silent",
                    parse_log_level,
                )?
                .unwrap_or(LevelFilter::Info),
            public_url: variables
                .parsed(
                    "PUBLIC_URL",
                    "an http or https URL without credentials or a query, such as https://hooks.example.com",
                    parse_public_url,
                )?
                .or(https.as_ref().and_then(|https| https.public_url.clone())),
            https,
            oidc: oidc::read(&mut variables)?,
            alert_targets: parse_alert_targets(alert_url.as_ref().map_or("", Secret::expose))?,
            alert_url,
            trusted_proxies: variables
                .list("TRUSTED_PROXIES", NETWORKS, parse_networks)?
                .unwrap_or_default()
                .concat(),
            dashboard_url: variables.parsed(
                "DASHBOARD_URL",
                "an http or https URL without credentials or a query, such as https://hookshelf.example.com",
                parse_public_url,
            )?,
            public_dir: variables.path("PUBLIC_DIR")?,
            allowed_hosts: variables
                .list("ALLOWED_HOSTS", "host names separated by commas, or *", parse_allowed_host)?
                .unwrap_or_default(),
            admin_token: read_admin_token(&mut variables)?,
            no_auth: variables
                .parsed("NO_AUTH", "true or false", |text| text.to_ascii_lowercase().parse().ok())?
                == Some(true),
            encryption_key: read_key(&mut variables, ["ENCRYPTION_KEY", "ENCRYPTION_KEY_FILE"])?,
            previous_encryption_key: read_key(
                &mut variables,
                ["PREVIOUS_ENCRYPTION_KEY", "PREVIOUS_ENCRYPTION_KEY_FILE"],
            )?,
            egress: read_egress(&mut variables)?,
            program: "hookshelf".into(),
            retention: variables.number("RETENTION_SECONDS", 1..=CENTURY_SECONDS)?.map(Duration::from_secs),
            max_unverified_bytes: variables.number("MAX_UNVERIFIED_BYTES", 0..=i64::MAX)?.unwrap_or(1 << 30),
            logs_json: variables.parsed("LOG_FORMAT", "text or json", |text| {
                ["text", "json"].iter().position(|known| known.eq_ignore_ascii_case(text))
            })? == Some(1),
            warnings,
        };
        // These are the client commands' settings, and may well be in the same environment.
        for name in ["URL", "TOKEN", "TOKEN_FILE", "PROXY"] {
            variables.parsed(name, "text", |_| Some(()))?;
        }
        if settings.oidc.is_some() && settings.admin_token.is_none() {
            return Err(SettingError::new(
                "ADMIN_TOKEN",
                "set for single sign-on. It is the way in while the identity provider is down",
            ));
        }
        if settings.lease <= settings.forward_timeout {
            return Err(SettingError::new(
                "LEASE_MS",
                format!(
                    "more than HOOKSHELF_FORWARD_TIMEOUT_MS ({}), or a second forwarder could send a delivery \
                     that the first is still sending",
                    settings.forward_timeout.as_millis()
                ),
            ));
        }
        settings
            .warnings
            .extend(variables.unread().map(|name| format!("{name} is not a setting; it is ignored")));
        Ok(settings)
    }
}

/// For the client commands, which need no other setting.
pub fn admin_token_from_environment() -> Result<Option<Secret>, SettingError> {
    read_admin_token(&mut Variables::new(std::env::vars_os()))
}

/// `HOOKSHELF_TOKEN`, which the client commands prefer to the admin token.
pub fn token_from_environment() -> Result<Option<Secret>, SettingError> {
    const TOKEN: &str = "a token, as `hookshelf tokens add` printed it";
    Variables::new(std::env::vars_os()).secret(["TOKEN", "TOKEN_FILE"], TOKEN, is_token)
}

fn read_admin_token(variables: &mut Variables) -> Result<Option<Secret>, SettingError> {
    const TOKEN: &str = "24 to 1,024 visible ASCII characters, as from `openssl rand -hex 24`";
    variables.secret(["ADMIN_TOKEN", "ADMIN_TOKEN_FILE"], TOKEN, is_token)
}

fn is_token(text: &str) -> bool {
    (24..=1024).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn read_key(variables: &mut Variables, names: [&'static str; 2]) -> Result<Option<Secret>, SettingError> {
    const KEY: &str = "at least 32 random characters, as from `openssl rand -hex 32`";
    variables.secret(names, KEY, |text| text.chars().count() >= 32)
}

const NETWORKS: &str = "CIDRs or the words link-local, private, loopback and none, separated by commas";

fn read_egress(variables: &mut Variables) -> Result<Egress, SettingError> {
    const EXCEPTIONS: &str = "host names, addresses or CIDRs separated by commas, or *";
    let usual = parse_networks("link-local").unwrap_or_default();
    let deny = variables
        .list("FORWARD_DENY", NETWORKS, parse_networks)?
        .map_or(usual.clone(), |lists| lists.concat());
    let proxy = variables.parsed("FORWARD_PROXY", proxy::PROXY_URL, proxy::parse_proxy)?;
    let exceptions = variables.list("FORWARD_NO_PROXY", EXCEPTIONS, proxy::parse_exception)?;
    Ok(Egress {
        is_strict: deny.iter().any(|network| !usual.contains(network)),
        deny,
        allow: variables.list("FORWARD_ALLOW", NETWORKS, parse_networks)?.unwrap_or_default().concat(),
        proxies: Proxies::new(proxy, exceptions.unwrap_or_default()),
    })
}

fn read_database_url(variables: &mut Variables) -> Result<Option<Secret>, SettingError> {
    const URL: &str =
        "a URL such as postgres://user:password@host/database (a SQLite file goes in HOOKSHELF_DB_PATH)";
    variables.secret(["DATABASE_URL", "DATABASE_URL_FILE"], URL, |text| {
        text.starts_with("postgres://") || text.starts_with("postgresql://")
    })
}

fn parse_alert_targets(text: &str) -> Result<Vec<AlertTarget>, SettingError> {
    if text.split_whitespace().count() > MOST_ALERT_URLS {
        return Err(SettingError::new("ALERT_URL", format!("at most {MOST_ALERT_URLS} URLs")));
    }
    let parse = |url: &str| {
        AlertTarget::parse(url.trim_end_matches(','))
            .map_err(|expected| SettingError::new("ALERT_URL", expected))
    };
    text.split_whitespace().map(parse).collect()
}

fn parse_host(text: &str) -> Option<String> {
    let bare = text.trim_start_matches('[').trim_end_matches(']');
    let is_name = !bare.is_empty() && bare.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b));
    (is_name || bare.parse::<std::net::IpAddr>().is_ok()).then(|| bare.to_owned())
}

fn parse_log_level(text: &str) -> Option<LevelFilter> {
    match text.to_ascii_lowercase().as_str() {
        // The error that ends a process is printed whatever the level.
        "silent" | "fatal" => Some(LevelFilter::Off),
        level => level.parse().ok(),
    }
}

/// Keeps the text as typed, since providers sign the URL as it was typed for them.
fn parse_public_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let usable = matches!(url.scheme(), "http" | "https")
        && text.contains("://")
        && !text.contains(['?', '#', ' '])
        && url.username().is_empty()
        && url.password().is_none();
    usable.then(|| text.trim_end_matches('/').to_owned())
}

/// Takes a name as people copy it from a browser too: with a scheme, a port or a final slash.
fn parse_allowed_host(text: &str) -> Option<String> {
    if text == "*" {
        return Some(text.to_owned());
    }
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    parse_host(url.ok()?.host_str()?.trim_end_matches('.'))
}

#[cfg(test)]
mod tests;
