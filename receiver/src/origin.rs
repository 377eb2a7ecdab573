//! How a request reached this server, as far as its headers tell.

use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use hookshelf_base::Headers;
use hookshelf_core::model::Payload;
use hookshelf_process::settings::Settings;

use crate::state::State;

pub(crate) fn headers_of(request: &HttpRequest) -> Headers {
    Headers::in_wire_order(request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())))
}

/// The sender's IP address: the peer's, unless the peer is a trusted proxy. Each proxy appends the address that it saw
/// to `X-Forwarded-For`, and the sender can forge the earlier entries. So the list is read from its end, up to the
/// first address that is not a trusted proxy.
pub(crate) fn sender_address(
    settings: &Settings,
    request: &HttpRequest,
    headers: &Headers,
) -> Option<IpAddr> {
    let mut address = request.peer_addr()?.ip().to_canonical();
    let is_trusted =
        |address: &IpAddr| settings.trusted_proxies.iter().any(|network| network.contains(address));
    if !is_trusted(&address) {
        return Some(address);
    }
    let entries: Vec<&[u8]> =
        headers.all("x-forwarded-for").flat_map(|list| list.split(|byte| *byte == b',')).collect();
    for entry in
        entries.into_iter().rev().map_while(|entry| parse_address(str::from_utf8(entry).ok()?.trim()))
    {
        address = entry.to_canonical();
        if !is_trusted(&address) {
            break;
        }
    }
    Some(address)
}

/// Some proxies add the port.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.trim_matches(['[', ']']).parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip())).ok()
}

/// What goes before a request's path to give the URL that its sender called.
pub(crate) fn base_url(settings: &Settings, headers: &Headers) -> String {
    settings.public_url.clone().unwrap_or_else(|| {
        let host = called_host(headers).unwrap_or_else(|| settings.listen.to_string());
        format!("{}://{host}", called_scheme(settings, headers))
    })
}

/// The base of the URLs to give to senders. It has the ingest port, if there is one.
pub(crate) fn ingest_base_url(state: &State, headers: &Headers) -> String {
    let base = base_url(&state.settings, headers);
    let ingest = state.listening.get().and_then(|listening| listening.ingest.as_ref());
    match ingest.filter(|_| {
        state.settings.public_url.is_none() && !(state.settings.https.is_some() && base.starts_with("https:"))
    }) {
        // The port is the end, unless the colon is the scheme's or that of an IPv6 address.
        Some(ingest) => match base.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
            Some((host, _)) => format!("{host}:{}", ingest.port),
            None => format!("{base}:{}", ingest.port),
        },
        None => base,
    }
}

pub(crate) fn called_url(settings: &Settings, payload: &Payload) -> String {
    base_url(settings, &payload.headers) + payload.target.as_sent()
}

/// It goes by the headers alone, so that it gives the same for a stored request.
pub(crate) fn called_scheme(settings: &Settings, headers: &Headers) -> String {
    let port = || headers.text("host")?.rsplit_once(':')?.1.parse().ok();
    let is_secure =
        || settings.https.as_ref().is_some_and(|https| port().is_none_or(|port: u16| port == https.port));
    let own = || if is_secure() { "https" } else { "http" }.into();
    first_listed(headers, "x-forwarded-proto").map_or_else(own, |scheme| scheme.to_ascii_lowercase())
}

/// With its port, if the sender gave one.
pub(crate) fn called_host(headers: &Headers) -> Option<String> {
    first_listed(headers, "x-forwarded-host").or_else(|| headers.text("host"))
}

/// Each proxy adds to the list, so the first entry is the sender's own.
fn first_listed(headers: &Headers, name: &str) -> Option<String> {
    Some(headers.text(name)?.split(',').next()?.trim().to_owned()).filter(|entry| !entry.is_empty())
}
