//! Which connections go through an HTTP proxy.

use std::net::IpAddr;

use hookshelf_core::model::DestinationUrl;
use ipnet::IpNet;

#[derive(Clone, Debug, Default)]
pub struct Proxies {
    for_http: Option<DestinationUrl>,
    for_https: Option<DestinationUrl>,
    exceptions: Vec<Exception>,
}

#[derive(Clone, Debug)]
pub(super) enum Exception {
    All,
    /// It covers URLs that have an address in place of a name.
    Network(IpNet),
    /// With all the names under it, and on this port if there is one.
    Domain(String, Option<u16>),
}

pub(super) const PROXY_URL: &str = "an HTTP proxy's URL, such as http://user:password@proxy:3128";

/// The scheme may be left out, as curl allows.
pub(super) fn parse_proxy(text: &str) -> Option<DestinationUrl> {
    let url = if text.contains("://") { text.into() } else { format!("http://{text}") };
    DestinationUrl::parse(&url).ok().filter(|url| !url.is_https())
}

pub(super) fn parse_exception(text: &str) -> Option<Exception> {
    if text == "*" {
        return Some(Exception::All);
    }
    if let Ok(network) =
        text.parse().or_else(|_| text.trim_matches(['[', ']']).parse::<IpAddr>().map(IpNet::from))
    {
        return Some(Exception::Network(network));
    }
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) => (name, Some(port.parse().ok()?)),
        None => (text, None),
    };
    Some(Exception::Domain(
        super::parse_host(name.trim_start_matches('*').trim_matches('.'))?.to_ascii_lowercase(),
        port,
    ))
}

impl Proxies {
    pub(super) fn new(proxy: Option<DestinationUrl>, exceptions: Vec<Exception>) -> Self {
        Self { for_http: proxy.clone(), for_https: proxy, exceptions }
    }

    /// A proxy's URL, or `env` for what the usual variables say. The error quotes nothing, since it may be a password.
    pub fn named(text: &str) -> Result<Self, String> {
        if text.trim() != "env" {
            return parse_proxy(text.trim())
                .map(|url| Self::new(Some(url), Vec::new()))
                .ok_or(format!("must be env, or {PROXY_URL}"));
        }
        let variable = |name: &str| {
            let mut values =
                [name.to_lowercase(), name.into()].into_iter().filter_map(|name| std::env::var(name).ok());
            values.find(|value| !value.trim().is_empty())
        };
        let proxy = |name: &str| {
            variable(name)
                .map(|url| parse_proxy(url.trim()).ok_or(format!("is env, so {name} must be {PROXY_URL}")))
                .transpose()
        };
        // Entries that cannot be parsed are skipped, because other programs read `NO_PROXY` too and have their own
        // syntax.
        let exceptions =
            variable("NO_PROXY").unwrap_or_default().split([',', ' ']).filter_map(parse_exception).collect();
        Ok(Self { for_http: proxy("HTTP_PROXY")?, for_https: proxy("HTTPS_PROXY")?, exceptions })
    }

    /// `socket` is a host and a port.
    pub fn choose(&self, socket: &str, is_https: bool) -> Option<&DestinationUrl> {
        let proxy = if is_https { &self.for_https } else { &self.for_http }.as_ref()?;
        let (host, port) = socket.rsplit_once(':')?;
        let host = host.trim_matches(['[', ']', '.']);
        let applies = |exception: &Exception| match exception {
            Exception::All => true,
            Exception::Network(network) => {
                host.parse().is_ok_and(|address: IpAddr| network.contains(&address))
            }
            Exception::Domain(name, only) => {
                host.strip_suffix(name.as_str()).is_some_and(|start| start.is_empty() || start.ends_with('.'))
                    && only.is_none_or(|only| port.parse() == Ok(only))
            }
        };
        (!self.exceptions.iter().any(applies)).then_some(proxy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_names_with_what_is_under_them_networks_and_ports() {
        let exceptions = [".Corp.example", "*.lan", "10.0.0.0/8", "::1", "app:4000"]
            .map(|it| parse_exception(it).unwrap());
        let proxies = Proxies::new(parse_proxy("proxy:3128"), exceptions.into());
        for direct in
            ["corp.example:80", "a.corp.example.:443", "a.lan:1", "10.1.2.3:80", "[::1]:80", "app:4000"]
        {
            assert!(proxies.choose(direct, true).is_none(), "{direct}");
        }
        for proxied in ["notcorp.example:80", "11.0.0.1:80", "app:4001", "localhost:80"] {
            assert!(proxies.choose(proxied, false).is_some(), "{proxied}");
        }
        assert!(parse_proxy("socks5://proxy").is_none() && parse_exception("a/b").is_none());
    }
}
