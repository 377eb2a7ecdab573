//! Reads a connection URL, as libpq would.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check};
use crate::{Result, StoreError};

/// For each host, unless the URL has `connect_timeout`. A sender's 503 waits for it.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// The client library knows no more of TLS than whether to use it.
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// libpq's environment variables, which give what the URL leaves out.
const VARIABLES: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Its `Debug` and `Display` leave the password out.
pub(crate) struct Address {
    /// One for each host.
    pub servers: Vec<Config>,
    pub tls: MakeRustlsConnect,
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

/// The parameters by name. The parts of the URL before the `?` are parameters too, and those after it replace them.
struct Parameters(BTreeMap<String, Vec<u8>>);

impl Parameters {
    fn of_url(url: &str) -> Result<Self> {
        let url = escape_at_signs_in_query(url);
        let rest = url.split_once("://").map_or("", |(_, rest)| rest);
        // A password may hold a `?` or a `/`, so those are looked for after it.
        let (login, rest) = rest.split_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        if rest.contains('@') {
            return Err(invalid("write an @ in the user or the password as %40"));
        }
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<&str>, Vec<&str>) = servers
            .split(',')
            .map(|server| server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, "")))
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let mut pairs = vec![
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", dbname),
        ];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            pairs.push(match pair.split_once('=') {
                // JDBC's word for it.
                Some(("ssl", "true")) => ("sslmode", "require"),
                Some(("keepalives_count", count)) => ("keepalives_retries", count),
                Some(pair) => pair,
                None => return Err(invalid("each parameter after the ? must be NAME=VALUE")),
            });
        }
        let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(Self(given.map(|(name, value)| (name.into(), percent_decode_str(value).collect())).collect()))
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).map(|value| String::from_utf8_lossy(&value).into())
    }

    fn take_list(&mut self, name: &str) -> Vec<String> {
        self.take(name).iter().flat_map(|list| list.split(',')).map(Into::into).collect()
    }

    /// For a parameter where only some values fit hookshelf, and those change nothing.
    fn allow(&mut self, name: &str, values: &[&str], reason: &str) -> Result<()> {
        match self.take(name) {
            Some(given) if !values.iter().any(|value| given.eq_ignore_ascii_case(value)) => {
                Err(invalid(format!("{name} must be {}: {reason}", values.join(" or "))))
            }
            _ => Ok(()),
        }
    }

    /// Hands those that are left to the client library, which refuses any that it does not know.
    fn into_config(mut self) -> Result<Config> {
        let password = self.0.remove("password");
        let pairs =
            self.0.iter().map(|(name, value)| format!("{name}={}", percent_encode(value, NON_ALPHANUMERIC)));
        let url = format!("postgres://?{}", pairs.collect::<Vec<_>>().join("&"));
        let mut config: Config = url.parse().map_err(|error| {
            invalid(std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default())
        })?;
        password.map(|password| config.password(password));
        if config.get_application_name().is_none() {
            config.application_name("hookshelf");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_PATIENCE);
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(config)
    }
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, |name| std::env::var(name).ok())
    }

    fn parse_with(url: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut given = Parameters::of_url(url)?;
        for (name, variable) in VARIABLES {
            if let Some(value) = environment(variable).filter(|value| !value.is_empty()) {
                given.0.entry(name.into()).or_insert(value.into());
            }
        }
        given.allow("client_encoding", &["UTF8", "UTF-8", "unicode", "auto"], "hookshelf's text is UTF-8")?;
        given.allow("gssencmode", &["disable", "prefer"], "hookshelf has no GSSAPI")?;
        given.allow("target_session_attrs", &["any", "read-write", "primary"], "hookshelf writes")?;
        let [mode, roots, certificate, key] = TLS_PARAMETERS.map(|name| given.take(name));
        let (mode, check) = tls_mode(mode.as_deref(), roots.as_deref())?;
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| given.take_list(name));
        let hosts = if hosts.is_empty() { &addresses } else { &hosts };
        if hosts.is_empty() || hosts.iter().any(String::is_empty) {
            return Err(invalid("it names no host"));
        }
        if ![0, 1, hosts.len()].contains(&ports.len()) || ![0, hosts.len()].contains(&addresses.len()) {
            return Err(invalid("give one port and one hostaddr for each host"));
        }
        // The library's timeout covers only the TCP handshake, and a frozen server completes that. So each host
        // gets a configuration of its own, which is tried under a timeout of ours.
        let config = given.into_config()?;
        let mut servers = vec![config.clone(); hosts.len()];
        for (index, (server, host)) in servers.iter_mut().zip(hosts).enumerate() {
            let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty());
            let port =
                port.map_or(Ok(5432), |port| port.parse()).map_err(|_| invalid("a port must be a number"))?;
            // PostgreSQL offers no TLS on a Unix socket.
            server.host(host).port(port).ssl_mode(if host.starts_with('/') {
                SslMode::Disable
            } else {
                mode
            });
            if let Some(address) = addresses.get(index) {
                server.hostaddr(address.parse().map_err(|_| invalid("hostaddr must be an IP address"))?);
            }
        }
        let hosts: Vec<String> = servers.iter().map(host_and_port).collect();
        let shown = format!("postgres://{}/{}", hosts.join(","), config.get_dbname().unwrap_or_default());
        let tls = tls::connector(check, roots.as_deref(), certificate.as_deref(), key.as_deref())?;
        Ok(Self { servers, tls, shown })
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

pub(crate) fn host_and_port(server: &Config) -> String {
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
    fn what_psql_takes_is_taken() {
        let parse = |rest: &str| Address::parse_with(&format!("postgres://{rest}"), |_| None).unwrap();
        assert_eq!(parse("db/hooks?port=6432").to_string(), "postgres://db:6432/hooks");
        assert_eq!(parse("a:1/x?host=b,c&dbname=y").to_string(), "postgres://b:1,c:1/y");
        assert_eq!(parse("[::1],[::2]:7/x").to_string(), "postgres://::1:5432,::2:7/x");
        assert_eq!(parse("db/x?ssl=true").servers[0].get_ssl_mode(), SslMode::Require);
        assert_eq!(parse("/x?host=/run/pg&sslmode=require").servers[0].get_ssl_mode(), SslMode::Disable);
        assert_eq!(parse("db/x?keepalives_count=4").servers[0].get_keepalives_retries(), Some(4));
        parse("db/x?client_encoding=utf8&gssencmode=disable&target_session_attrs=primary");
    }

    #[test]
    fn the_environment_gives_what_the_url_leaves_out() {
        let variables =
            BTreeMap::from([("PGPASSWORD", "p%40"), ("PGSSLMODE", "verify-full"), ("PGPORT", "7")]);
        let parse =
            |url| Address::parse_with(url, |name| variables.get(name).map(|it| it.to_string())).unwrap();
        let found = |it: &Config| (it.get_password().unwrap().to_vec(), it.get_ssl_mode(), it.get_ports()[0]);
        assert_eq!(found(&parse("postgres://me@db/x").servers[0]), (b"p%40".to_vec(), SslMode::Require, 7));
        let complete = parse("postgres://me:own@db:8/x?sslmode=disable");
        assert_eq!(found(&complete.servers[0]), (b"own".to_vec(), SslMode::Disable, 8));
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
            ("db/hooks?gssencmode=require", "no GSSAPI"),
            ("db/hooks?client_encoding=LATIN1", "UTF-8"),
            ("db/hooks?target_session_attrs=standby", "hookshelf writes"),
            ("a,b,c/hooks?port=1,2", "one port"),
        ] {
            let message = Address::parse_with(&format!("postgres://me:s3cret@{rest}"), |_| None)
                .unwrap_err()
                .to_string();
            assert!(message.contains(words) && !message.contains("s3cret"), "{message}");
        }
    }
}
