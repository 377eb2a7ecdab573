//! Times, URLs and choices, as people type them.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use heck::ToKebabCase;
use hookshelf_base::{Time, check_header_name, check_header_value, is_relayed};
use hookshelf_core::config::Object;
use hookshelf_core::model::{DestinationUrl, EndpointId};
use hookshelf_process::clock;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// Takes one of these values by its name in the API, and has `--help` list the names.
pub(super) fn one_of<T>(choices: &[T]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static,
{
    let name_of = |choice: &T| json!(choice).to_string().trim_matches('"').to_owned();
    PossibleValuesParser::new(choices.iter().map(name_of))
        .try_map(|name| serde_json::from_value(name.parse().unwrap_or(name.into())))
}

/// An age, an exact time, or a date with or without a time of day in this machine's time zone.
pub(super) fn parse_time(text: &str) -> Result<Time, String> {
    let time = read_time(text, |age| (clock::now() - age).max(Time(0)));
    time.ok_or_else(|| "give a time such as 2026-01-31 or 2026-01-31T12:00:00Z, or an age such as 15m".into())
}

/// The same, with a span that counts from now on.
pub(super) fn parse_future_time(text: &str) -> Result<Time, String> {
    let time = read_time(text, |span| clock::now() + span);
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

pub(super) fn parse_json(text: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(text)
}

/// Takes a URL as people type one: without its scheme, or as a bare port.
pub(super) fn with_scheme(text: &str) -> Result<String, String> {
    let text = text.trim();
    let url = match text.split('/').next().map(str::parse::<u16>) {
        _ if text.contains("://") => text.to_owned(),
        Some(Ok(_)) => format!("http://localhost:{text}"),
        _ => format!("http://{text}"),
    };
    DestinationUrl::parse(&url).map(|_| url)
}

pub(super) fn parse_url(text: &str) -> Result<DestinationUrl, String> {
    DestinationUrl::parse(&with_scheme(text)?)
}

/// A public name without a scheme gets HTTPS, since the admin token goes to it.
pub(crate) fn parse_server(text: &str) -> Result<DestinationUrl, String> {
    // Refuse an endpoint's URL. It would accept each call as a webhook, and store and forward the token.
    let mut after_in = text.trim().split("/in/").skip(1);
    if after_in
        .any(|rest| rest.split(['/', '?', '#']).next().is_some_and(|id| id.parse::<EndpointId>().is_ok()))
    {
        return Err("is an endpoint's URL; give the server's, without /in/ and what follows".into());
    }
    let host = text.trim().split([':', '/']).next().unwrap_or_default();
    if host.contains('.') && !host.ends_with(".localhost") && host.parse::<std::net::IpAddr>().is_err() {
        parse_url(&format!("https://{}", text.trim()))
    } else {
        parse_url(text)
    }
}

/// Seconds, or a span such as 90s or 5m. It gives milliseconds.
pub(super) fn parse_timeout(text: &str) -> Result<u32, String> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("", 1000)];
    let millis = units
        .iter()
        .find_map(|(unit, millis)| text.trim().strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(*millis));
    millis
        .filter(|millis| (1..=3_600_000).contains(millis))
        .ok_or("give seconds, or a span such as 5m, of up to an hour".into())
}

/// `Name: value`, as for curl.
pub(super) fn parse_header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
    check_header_name("its name", &name)
        .and(check_header_value("its value", value))
        .map_err(|it| it.to_string())?;
    if is_relayed(&name) {
        Ok((name, value.into()))
    } else {
        Err("hookshelf sets that header; for Host, use --host".into())
    }
}

/// The names that `--unset` takes, for the API's fields.
pub(super) fn clearable(fields: &Object) -> Vec<String> {
    let is_needed = |name: &&String| ["id", "name", "kind", "url"].contains(&name.as_str());
    fields.keys().filter(|name| !is_needed(name)).map(|name| name.to_kebab_case()).collect()
}
