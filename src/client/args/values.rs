//! Times and URLs, as people type them.

use std::time::Duration;

use hookshelf_shared::model::{DestinationUrl, EndpointId, Time};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// An age, an exact time, or a date with or without a time of day in this machine's time zone.
pub fn parse_time(text: &str) -> Result<Time, String> {
    let time = read_time(text, |age| (Time::now() - age).max(Time(0)));
    time.ok_or_else(|| "give a time such as 2026-01-31 or 2026-01-31T12:00:00Z, or an age such as 15m".into())
}

/// The same, with a span that counts from now on.
pub fn parse_future_time(text: &str) -> Result<Time, String> {
    let time = read_time(text, |span| Time::now() + span);
    time.ok_or_else(|| "give a time such as 2030-01-31 or 2030-01-31T12:00:00Z, or a span such as 90d".into())
}

fn read_time(text: &str, from_span: impl Fn(Duration) -> Time) -> Option<Time> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let span = units.iter().find_map(|(unit, seconds)| {
        Some(u64::from(text.strip_suffix(*unit)?.parse::<u32>().ok()?) * seconds)
    });
    let local = || {
        Some(Time(
            text.trim()
                .parse::<DateTime>()
                .ok()?
                .to_zoned_datetime(TimeZone::system())
                .ok()?
                .timestamp()
                .as_millisecond(),
        ))
    };
    span.map(Duration::from_secs).map(from_span).or_else(|| text.parse().ok()).or_else(local)
}

pub fn parse_json(text: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(text)
}

/// Takes a URL as people type one: without its scheme, or as a bare port.
pub fn with_scheme(text: &str) -> Result<String, String> {
    let text = text.trim();
    let url = match text.split('/').next().map(str::parse::<u16>) {
        _ if text.contains("://") => text.to_owned(),
        Some(Ok(_)) => format!("http://localhost:{text}"),
        _ => format!("http://{text}"),
    };
    DestinationUrl::parse(&url).map(|_| url)
}

pub fn parse_url(text: &str) -> Result<DestinationUrl, String> {
    DestinationUrl::parse(&with_scheme(text)?)
}

/// A public name without a scheme gets HTTPS, since the admin token goes to it.
pub fn parse_server(text: &str) -> Result<DestinationUrl, String> {
    // An endpoint would answer 200, and store and forward the token.
    let mut after_in = text.trim().split("/in/").skip(1);
    if after_in
        .any(|rest| rest.split(['/', '?', '#']).next().is_some_and(|id| id.parse::<EndpointId>().is_ok()))
    {
        return Err("is an endpoint's URL; give the server's, without /in/ and what follows".into());
    }
    let host = text.trim().split([':', '/']).next().unwrap_or_default();
    if host.contains('.') && host.parse::<std::net::IpAddr>().is_err() {
        parse_url(&format!("https://{}", text.trim()))
    } else {
        parse_url(text)
    }
}
