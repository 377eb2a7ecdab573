//! Diagnoses a signature that covers a different URL than the one that this server thinks was called.

use super::{Case, Cause, Finding};
use crate::Request;
use crate::message::split_url;

const COMMON_PORTS: [&str; 9] = ["80", "443", "3000", "4433", "4443", "5000", "8000", "8080", "8443"];
const HOST_HEADERS: [&str; 4] = ["host", "x-forwarded-host", "x-original-host", "x-forwarded-server"];
const MOST_HOSTS: usize = 8;

pub(crate) fn without_query(url: &str) -> &str {
    url.split('?').next().unwrap_or_default()
}

pub(crate) fn other_url(case: &Case<'_>) -> Option<Finding> {
    let Request { method, url: assumed, headers, body, .. } = *case.request;
    let shown = without_query(assumed);
    let query = &assumed[shown.len()..];
    let (.., path) = split_url(shown).filter(|_| case.scheme.signs_url())?;
    let own_path = &path[path.find("/in/").unwrap_or(0)..];
    let toggled = own_path.strip_suffix('/').map_or_else(|| format!("{own_path}/"), str::to_owned);
    let mut prefixes = vec![path[..path.len() - own_path.len()].to_owned(), String::new()];
    prefixes.extend(headers.text("x-forwarded-prefix"));
    prefixes.dedup();
    for origin in origins(case.request) {
        for (prefix, path) in prefixes.iter().flat_map(|prefix| [(prefix, own_path), (prefix, &toggled)]) {
            let url = format!("{origin}{prefix}{path}{query}");
            if case.matches(&case.scheme, &case.offer, &Request::new(method, &url, headers, body)) {
                let slash = if path == own_path {
                    ""
                } else {
                    ", and give the sender the URL exactly as it arrives here, since something changes its final slash"
                };
                let message = format!(
                    "The sender signed the URL {}, but this server took it to be {shown}. Set HOOKSHELF_PUBLIC_URL \
                     to {origin}{prefix}{slash}.",
                    without_query(&url)
                );
                return Some(Finding::proven(Cause::UrlMismatch, message));
            }
        }
    }
    None
}

/// Each scheme with each host and port that the request hints at, the plainest first.
fn origins(request: &Request<'_>) -> Vec<String> {
    let lists = |name: &str| request.headers.text(name).unwrap_or_default();
    let forwarded = lists("forwarded");
    let in_forwarded = forwarded.split([',', ';']).filter_map(|pair| pair.trim().strip_prefix("host="));
    let mut urls = vec![request.url.to_owned()];
    urls.extend(
        HOST_HEADERS
            .map(lists)
            .iter()
            .flat_map(|list| list.split(','))
            .chain(in_forwarded)
            .map(|host| format!("http://{}", host.trim_matches([' ', '"']))),
    );
    let (mut hosts, mut ports) = (Vec::new(), vec![String::new()]);
    for (_, host, port, _) in
        urls.iter().filter_map(|url| split_url(url)).filter(|parts| !parts.1.is_empty()).take(MOST_HOSTS)
    {
        let twin = match host {
            "localhost" => "127.0.0.1".into(),
            "127.0.0.1" => "localhost".into(),
            _ => host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), str::to_owned),
        };
        hosts.extend([host.to_owned(), twin]);
        ports.extend(port.map(|port| format!(":{port}")));
    }
    let announced = lists("x-forwarded-port");
    ports.extend(
        [announced.as_str()]
            .iter()
            .chain(&COMMON_PORTS)
            .filter(|port| !port.is_empty())
            .map(|port| format!(":{port}")),
    );
    let with_port = |port: &String| {
        hosts
            .iter()
            .flat_map(|host| ["https", "http"].map(|scheme| format!("{scheme}://{host}{port}")))
            .collect::<Vec<_>>()
    };
    ports.iter().flat_map(with_port).collect()
}
