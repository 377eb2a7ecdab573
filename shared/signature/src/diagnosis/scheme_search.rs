//! Works out how an unknown sender signs, from one request and the secret. Each scheme that is tried is one that a
//! user could save, and covers the body.

use hookshelf_base::unpack::is_gzip;
use hookshelf_base::{Headers, Verification};

use super::{Case, Cause, Finding};
use crate::hash::Alphabet;
use crate::timestamp::Unit;
use crate::{Algorithm, Encoding, KeyEncoding, Provider, SchemeSettings, TimestampUnit, Verifier};

const DIGEST_BYTES: [(Algorithm, usize); 3] =
    [(Algorithm::Sha512, 64), (Algorithm::Sha256, 32), (Algorithm::Sha1, 20)];
const LIST_SEPARATORS: [&str; 4] = [",", " ", ";", "&"];
/// What stands between the signed values.
const JOINERS: [&str; 7] = [".", "", ":", "\n", "|", ",", " "];
/// Some senders sign the scheme's version first.
const VERSIONS: [&str; 2] = ["v0", "v1"];
/// How the names start that any client or proxy sends.
const COMMON_HEADERS: [&str; 8] =
    ["accept", "connection", "content-", "host", "user-agent", "via", "x-forwarded-", "x-real-ip"];
const LONGEST_PREFIX: usize = 32;
const LONGEST_HEADER: usize = 1024;
const MOST_SIGNATURES: usize = 8;
const MOST_TIMES: usize = 3;
const MOST_IDS: usize = 4;

pub(crate) fn work_out(case: &Case<'_>) -> Option<Finding> {
    let request = case.request.with_body(case.arrived);
    let hmac = Verifier {
        tolerance_seconds: case.verifier.tolerance_seconds,
        ..Verifier::new(Provider::find("hmac")?, case.verifier.secret)
    };
    let (scheme, is_in_time) = signatures(request.headers).into_iter().find_map(|signature| {
        let forms = with_each_key_and_body(&signature, hmac, case.arrived);
        let messages = messages(&signature, request.headers);
        let schemes = messages.iter().flat_map(|message| forms.iter().map(|form| message.over(form)));
        schemes.take_while(|_| (case.has_time)()).find_map(|scheme| {
            match (Verifier { scheme_settings: Some(&scheme), ..hmac }).verify(&request, case.now) {
                Ok(_) => Some((scheme, true)),
                Err(Verification::TimestampOutOfTolerance) => Some((scheme, false)),
                Err(_) => None,
            }
            .filter(|(scheme, _)| scheme.check_as_hmac().is_ok())
        })
    })?;
    let scheme = scheme.with_event_fields_of(case.verifier.settings().clone());
    let late = if is_in_time {
        ""
    } else {
        " The time that it signs is far from its arrival, so raise toleranceSeconds too."
    };
    let message = format!(
        "The secret is right, and the sender signs {:?} in the header {}. Save this scheme with the provider hmac, and \
         recover what was refused.{late}",
        scheme.signed.as_deref().unwrap_or("{body}"),
        scheme.header.as_deref().unwrap_or_default(),
    );
    Some(Finding { scheme: Some(Box::new(scheme)), ..Finding::proven(Cause::SchemeFound, message) })
}

fn short_headers(headers: &Headers) -> impl Iterator<Item = (&str, &str)> {
    let short = headers
        .masked()
        .filter(|(name, value)| value.len() <= LONGEST_HEADER && !name.starts_with("x-hookshelf-"));
    short.filter_map(|(name, value)| Some((name, str::from_utf8(value).ok()?)))
}

/// Each place that holds something with the length and the letters of a digest. Likely headers come first.
fn signatures(headers: &Headers) -> Vec<SchemeSettings> {
    let mut ranked: Vec<(&str, &str)> = short_headers(headers).collect();
    ranked.sort_by_key(|(name, _)| !["sig", "mac", "digest", "auth"].iter().any(|word| name.contains(word)));
    let mut found = Vec::new();
    for (name, value) in ranked {
        // Such a version is Standard Webhooks', whose list has spaces.
        let whole = (value.starts_with("v1,").then_some(" "), value);
        let entries = LIST_SEPARATORS.iter().filter(|separator| value.contains(**separator));
        let entries = entries
            .flat_map(|separator| value.split(separator).map(|entry| (Some(*separator), entry.trim())));
        for (separator, entry) in [whole].into_iter().chain(entries) {
            let signature = as_signature(entry).map(|signature| SchemeSettings {
                header: Some(name.into()),
                separator: separator.map(String::from),
                ..signature
            });
            if found.len() < MOST_SIGNATURES {
                found.extend(signature.filter(|signature| !found.contains(signature)));
            }
        }
    }
    found
}

fn as_signature(entry: &str) -> Option<SchemeSettings> {
    let forms = [Encoding::Hex, Encoding::Base64]
        .into_iter()
        .flat_map(|encoding| DIGEST_BYTES.map(|hash| (encoding, hash)));
    forms.into_iter().find_map(|(encoding, (algorithm, bytes))| {
        let length = if encoding == Encoding::Hex { bytes * 2 } else { bytes.div_ceil(3) * 4 };
        let (prefix, digest) = entry.split_at_checked(entry.len().checked_sub(length)?)?;
        Alphabet::from(encoding).decode(digest.as_bytes()).filter(|decoded| decoded.len() == bytes)?;
        // A prefix with a time in it would fit this request alone.
        let has_number = prefix.as_bytes().windows(6).any(|run| run.iter().all(u8::is_ascii_digit));
        let is_label = prefix.len() <= LONGEST_PREFIX
            && !has_number
            && !prefix.ends_with(|c: char| c.is_alphanumeric() || "+/".contains(c));
        is_label.then(|| SchemeSettings {
            algorithm: Some(algorithm),
            encoding: Some(encoding),
            prefix: (!prefix.is_empty()).then(|| prefix.into()),
            ..SchemeSettings::default()
        })
    })
}

fn with_each_key_and_body(
    signature: &SchemeSettings,
    hmac: Verifier<'_>,
    body: &[u8],
) -> Vec<SchemeSettings> {
    let mut forms = Vec::new();
    for decompress in [None].into_iter().chain(is_gzip(body).then_some(Some(true))) {
        for key in [None, Some(KeyEncoding::Base64), Some(KeyEncoding::Hex)] {
            let form = SchemeSettings { key, decompress, ..signature.clone() };
            if (Verifier { scheme_settings: Some(&form), ..hmac }).check_secret(hmac.secret).is_ok() {
                forms.push(form);
            }
        }
    }
    forms
}

/// Where a time is: in a header, or after a prefix in the signature's list.
#[derive(Clone, Default)]
struct TimePlace {
    header: Option<String>,
    prefix: Option<String>,
    unit: Option<TimestampUnit>,
}

struct Signed {
    template: String,
    time: TimePlace,
}

impl Signed {
    fn over(&self, form: &SchemeSettings) -> SchemeSettings {
        let TimePlace { header, prefix, unit } = self.time.clone();
        let signed = (self.template != "{body}").then(|| self.template.clone());
        SchemeSettings {
            signed,
            timestamp_header: header,
            timestamp_prefix: prefix,
            timestamp_unit: unit,
            ..form.clone()
        }
    }
}

fn unit_of(text: &str) -> Option<TimestampUnit> {
    match (text.bytes().all(|byte| byte.is_ascii_digit()), text.len()) {
        (true, 10) => Some(TimestampUnit::Seconds),
        (true, 13) => Some(TimestampUnit::Milliseconds),
        _ => Unit::Rfc3339.parse(text.as_bytes()).map(|_| TimestampUnit::Rfc3339),
    }
}

/// Each with the placeholder that stands for it. A time in another form is signed as text, and not checked.
fn times(signature: &SchemeSettings, headers: &Headers) -> Vec<(String, TimePlace)> {
    let mut places = Vec::new();
    let list = signature.header.as_ref().and_then(|name| headers.text(name)).unwrap_or_default();
    for entry in signature.separator.iter().flat_map(|separator| list.split(separator)).map(str::trim) {
        let (prefix, value) = entry.split_at(entry.find('=').map_or(0, |at| at + 1));
        places.extend(unit_of(value).map(|unit| TimePlace {
            header: None,
            prefix: Some(prefix.into()),
            unit: Some(unit),
        }));
    }
    let mut as_text = Vec::new();
    for (name, value) in short_headers(headers) {
        match unit_of(value) {
            Some(unit) => {
                places.push(TimePlace { header: Some(name.into()), prefix: None, unit: Some(unit) })
            }
            None if name.contains("timestamp") || name.ends_with("time") || name.ends_with("date") => {
                as_text.push((format!("{{header:{name}}}"), TimePlace::default()));
            }
            None => {}
        }
    }
    places.into_iter().map(|place| ("{timestamp}".into(), place)).chain(as_text).take(MOST_TIMES).collect()
}

/// Any header of the sender's own may be signed. Those that are named like an id come first.
fn ids(signature: &SchemeSettings, headers: &Headers) -> Vec<String> {
    let is_own = |(name, value): &(&str, &str)| {
        let is_common = COMMON_HEADERS.iter().any(|start| name.starts_with(start));
        !is_common && signature.header.as_deref() != Some(name) && unit_of(value).is_none()
    };
    let mut names: Vec<&str> = short_headers(headers).filter(is_own).map(|(name, _)| name).collect();
    names.sort_by_key(|name| {
        let is_from_proxy = name.contains("trace") || name.ends_with("request-id");
        (!(name.ends_with("id") || name.contains("nonce") || name.contains("delivery")), is_from_proxy)
    });
    names.iter().take(MOST_IDS).map(|name| format!("{{header:{name}}}")).collect()
}

/// What may be signed, with the fewest values first.
fn messages(signature: &SchemeSettings, headers: &Headers) -> Vec<Signed> {
    let (times, ids) = (times(signature, headers), ids(signature, headers));
    let mut orders = Vec::new();
    for time in [None].into_iter().chain(times.iter().map(Some)) {
        for id in [None].into_iter().chain(ids.iter().map(Some)) {
            for url in [None, Some("{url}")] {
                let values =
                    [id.map(String::as_str), time.map(|(text, _)| text.as_str()), url, Some("{body}")];
                for order in permutations(values.into_iter().flatten().collect()) {
                    orders.extend(url.map(|_| ([&["{method}"], &order[..]].concat(), time)));
                    let has_version = time.is_some() && url.is_none();
                    orders.extend(
                        VERSIONS
                            .iter()
                            .filter(|_| has_version)
                            .map(|version| ([&[*version], &order[..]].concat(), time)),
                    );
                    orders.push((order, time));
                }
            }
        }
    }
    orders.sort_by_key(|(order, _)| order.len());
    let join = |(order, time): (Vec<&str>, Option<&(String, TimePlace)>)| {
        let joiners = &JOINERS[..if order.len() == 1 { 1 } else { JOINERS.len() }];
        let time = time.map(|(_, place)| place.clone()).unwrap_or_default();
        joiners
            .iter()
            .map(|joiner| Signed { template: order.join(joiner), time: time.clone() })
            .collect::<Vec<_>>()
    };
    orders.into_iter().flat_map(join).collect()
}

fn permutations(values: Vec<&str>) -> Vec<Vec<&str>> {
    if values.len() == 1 {
        return vec![values];
    }
    let starting_with = |first: usize| {
        let mut rest = values.clone();
        let first = rest.remove(first);
        permutations(rest).into_iter().map(move |order| [vec![first], order].concat())
    };
    (0..values.len()).flat_map(starting_with).collect()
}
