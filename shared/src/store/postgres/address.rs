//! Reads a connection URL, as libpq would.

use std::collections::HashMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check};
use crate::store::{Result, StoreError};

/// For each host, unless the URL has `connect_timeout`. A sender's 503 waits for it.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// The client library knows no more of TLS than whether to use it.
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// Its `Debug` and `Display` leave the password out.
pub struct Address {
    /// One for each host.
    pub servers: Vec<Config>,
    pub tls: AssertUnwindSafe<MakeRustlsConnect>,
    shown: String,
}

fn invalid(problem: impl fmt::Display) -> StoreError {
    StoreError::Other(format!("the URL is not valid: {problem}"))
}

/// In `postgres://db/hooks?user=me@corp`, the `@` would otherwise be taken for the end of a user name. A password with
/// a `/` can look the same, but has no `name=` after a `?`.
fn escape_at_signs_in_query(url: &str) -> String {
    let Some((start, query)) = url.split_once('?') else { return url.into() };
    let has_path = start.matches('/').count() > 2;
    let first_name = query.split_once('=').map(|(name, _)| name);
    if has_path && first_name.is_some_and(|name| !name.contains('@')) {
        format!("{start}?{}", query.replace('@', "%40"))
    } else {
        url.into()
    }
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let url = &escape_at_signs_in_query(url);
        // A password may hold a `?`, so the query is looked for after it.
        let query_at = url.find('@').map_or(0, |at| at + 1);
        let (base, query) = url[query_at..].split_once('?').unwrap_or((&url[query_at..], ""));
        if base.contains('@') {
            return Err(invalid("write an @ in the user or the password as %40"));
        }
        let (mut tls_values, mut others) = (HashMap::new(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').filter(|(name, _)| TLS_PARAMETERS.contains(name)) {
                Some((name, value)) => {
                    drop(tls_values.insert(name, percent_decode_str(value).decode_utf8_lossy()))
                }
                None => others.push(pair),
            }
        }
        let config: Config =
            format!("{}{base}?{}", &url[..query_at], others.join("&")).parse().map_err(|error| {
                invalid(std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default())
            })?;

        let [mode, roots, certificate, key] =
            TLS_PARAMETERS.map(|name| tls_values.get(name).map(|value| &**value));
        let (mode, check) = tls_mode(mode, roots)?;
        let servers: Vec<Config> =
            (0..config.get_hosts().len()).map(|place| one_server(&config, place, mode)).collect();
        if servers.is_empty() {
            return Err(invalid("it names no host"));
        }
        let hosts: Vec<String> = servers.iter().map(host_and_port).collect();
        let shown = format!("postgres://{}/{}", hosts.join(","), config.get_dbname().unwrap_or_default());
        Ok(Self { servers, tls: AssertUnwindSafe(tls::connector(check, roots, certificate, key)?), shown })
    }
}

fn tls_mode(mode: Option<&str>, roots: Option<&str>) -> Result<(SslMode, Check)> {
    let if_roots_are_given = if roots.is_some() { Check::Authority } else { Check::Nothing };
    match (mode, roots) {
        (Some("verify-full"), _) | (None, Some("system")) => Ok((SslMode::Require, Check::AuthorityAndName)),
        (_, Some("system")) => Err(invalid("sslrootcert=system needs sslmode=verify-full")),
        (Some("disable"), _) => Ok((SslMode::Disable, Check::Nothing)),
        (None | Some("allow" | "prefer"), _) => Ok((SslMode::Prefer, if_roots_are_given)),
        (Some("require"), _) => Ok((SslMode::Require, if_roots_are_given)),
        (Some("verify-ca"), Some(_)) => Ok((SslMode::Require, Check::Authority)),
        (Some("verify-ca"), None) => Err(invalid("sslmode=verify-ca needs sslrootcert")),
        _ => Err(invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
    }
}

/// The library's timeout covers only the TCP handshake, and a frozen server completes that. So each host
/// gets a configuration of its own, which is tried under a timeout of ours.
fn one_server(all: &Config, place: usize, mode: SslMode) -> Config {
    let mut one = Config::new();
    match &all.get_hosts()[place] {
        Host::Tcp(name) => one.host(name),
        Host::Unix(path) => one.host_path(path),
    };
    one.port(all.get_ports().get(place).or(all.get_ports().first()).copied().unwrap_or(5432))
        .ssl_mode(mode)
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .application_name(all.get_application_name().unwrap_or("hookshelf"))
        .connect_timeout(all.get_connect_timeout().copied().unwrap_or(CONNECT_PATIENCE))
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle())
        // A standby is of no use, whatever the URL says.
        .target_session_attrs(TargetSessionAttrs::ReadWrite);
    all.get_hostaddrs().get(place).map(|address| one.hostaddr(*address));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    all.get_tcp_user_timeout().map(|timeout| one.tcp_user_timeout(*timeout));
    all.get_keepalives_interval().map(|interval| one.keepalives_interval(interval));
    all.get_keepalives_retries().map(|retries| one.keepalives_retries(retries));
    one
}

pub fn host_and_port(server: &Config) -> String {
    match &server.get_hosts()[0] {
        Host::Tcp(name) => format!("{name}:{}", server.get_ports()[0]),
        Host::Unix(path) => path.display().to_string(),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_hosts_share_the_rest_and_the_password_is_never_shown() {
        let address =
            Address::parse("postgresql://me:p?s%40s@one,two:6432/hooks?sslmode=require&connect_timeout=7")
                .unwrap();
        assert_eq!(format!("{address:?}"), "postgres://one:5432,two:6432/hooks");
        let second = &address.servers[1];
        assert_eq!((second.get_password(), second.get_ssl_mode()), (Some(&b"p?s@s"[..]), SslMode::Require));
        assert_eq!(second.get_connect_timeout(), Some(&Duration::from_secs(7)));
    }

    #[test]
    fn an_at_sign_in_the_query_is_part_of_its_value() {
        let address = Address::parse("postgres://db/hooks?sslmode=require&user=me@corp").unwrap();
        assert_eq!(format!("{address:?}"), "postgres://db:5432/hooks");
        let server = &address.servers[0];
        assert_eq!((server.get_user(), server.get_ssl_mode()), (Some("me@corp"), SslMode::Require));
    }

    #[test]
    fn a_wrong_url_is_explained_without_being_quoted() {
        for (rest, words) in [
            ("x@db/hooks", "as %40"),
            ("db:port/hooks", "port"),
            ("db/hooks?sslmode=always", "sslmode must be"),
            ("db/hooks?sslmode=verify-ca", "needs sslrootcert"),
            ("db/hooks?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
            ("db/hooks?sslrootcert=/missing.pem", "cannot read sslrootcert"),
            ("db/hooks?sslcert=a.pem", "both sslcert and sslkey"),
            ("db/hooks?schema=a", "unknown option `schema`"),
            ("/hooks", "no host"),
        ] {
            let message = Address::parse(&format!("postgres://me:s3cret@{rest}")).unwrap_err().to_string();
            assert!(message.contains(words) && !message.contains("s3cret"), "{message}");
        }
    }
}
