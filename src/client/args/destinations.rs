//! The arguments of `hookshelf destinations`, and the API's fields that they stand for.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hookshelf_base::Signing;
use hookshelf_core::config::DESTINATION_FIELDS;
use hookshelf_core::model::{Ordered, OrderedBy};
use serde_json::{Map, Value, json};

use super::DESTINATION_SIGNING;
use super::values::{clearable, one_of, parse_json, with_scheme};
use crate::client::json::without_nulls;
use crate::client::secrets;

#[derive(Subcommand)]
pub(crate) enum DestinationsCommand {
    /// Send an endpoint's deliveries to one more app
    #[command(
        after_help = "Example:\n  hookshelf destinations add stripe audit --url localhost:5000 --event-type 'invoice.*'"
    )]
    #[command(mut_arg("url", |url| url.required(true)))]
    Add {
        /// An id or a name
        endpoint: String,
        /// What to call the destination
        name: String,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// List destinations, and how each is doing
    #[command(after_help = "Example:\n  hookshelf destinations list stripe")]
    List {
        /// An id or a name; without it, all endpoints
        endpoint: Option<String>,
    },
    /// Change a destination; options that are not given keep their values
    #[command(
        after_help = "Example:\n  hookshelf destinations set stripe audit --max-per-second 20 --unset filter"
    )]
    Set {
        #[command(flatten)]
        which: DestinationName,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        /// Clear an option
        #[arg(long, value_name = "OPTION", value_parser = clearable(&DESTINATION_FIELDS))]
        unset: Vec<String>,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Stop sending to a destination; its deliveries wait
    #[command(after_help = "Example:\n  hookshelf destinations pause stripe audit")]
    Pause(DestinationName),
    /// Send to a paused destination again
    #[command(after_help = "Example:\n  hookshelf destinations resume stripe audit")]
    Resume(DestinationName),
    /// Retry a destination's waiting deliveries now, even if it is down
    #[command(after_help = "Example:\n  hookshelf destinations retry stripe default")]
    Retry(DestinationName),
    /// Delete a destination; deliveries that are waiting for it fail
    #[command(after_help = "Example:\n  hookshelf destinations remove stripe audit --yes")]
    Remove {
        #[command(flatten)]
        which: DestinationName,
        /// Do not ask first. Off a terminal, this is needed
        #[arg(short, long)]
        yes: bool,
    },
}

const ORDERS: [Ordered; 4] = [
    Ordered::All(true),
    Ordered::All(false),
    Ordered::By(OrderedBy::Subject),
    Ordered::By(OrderedBy::Account),
];

#[derive(Args)]
pub(crate) struct DestinationName {
    /// The endpoint's id or name, or the destination's own id
    pub endpoint: String,
    /// The destination's name or id; not needed if the endpoint has only one
    pub destination: Option<String>,
}

#[derive(Args)]
pub(crate) struct Options {
    /// The app's URL
    #[arg(long, value_name = "URL", value_parser = with_scheme)]
    url: Option<String>,
    /// Take only this type; * stands for any text. Repeat it for more
    #[arg(long, value_name = "TYPE", conflicts_with = "filter")]
    event_type: Vec<String>,
    /// The whole filter, such as '{"body":{"/livemode":true}}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    filter: Option<Value>,
    /// Add a header whose value is in an environment variable, such as Authorization=APP_TOKEN. Repeat it for more.
    /// These replace all the destination's current headers
    #[arg(long, value_name = "NAME=VAR", value_parser = split_at_equals)]
    header_env: Vec<(String, String)>,
    /// While the app is down, hold deliveries rather than give up
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hold_when_down: Option<bool>,
    /// Replay dead letters once the app works again [default: on, unless there is a retry policy of your own]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_replay: Option<bool>,
    /// Send one at a time, in order of arrival. With =subject or =account, one at a time for each of those
    #[arg(long, value_name = "BY", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = one_of(&ORDERS))]
    ordered: Option<Ordered>,
    /// Let accounts take turns, so that one's flood does not delay the others
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    fair: Option<bool>,
    /// Send each delivery this long after it arrived
    #[arg(long, value_name = "MS")]
    delay_ms: Option<u32>,
    /// Send only the newest of a subject's deliveries of one type, such as '{"waitMs":5000}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    debounce: Option<Value>,
    /// The most attempts at once
    #[arg(long, value_name = "N")]
    max_concurrency: Option<u32>,
    /// The most attempts that start each second
    #[arg(long, value_name = "RATE")]
    max_per_second: Option<serde_json::Number>,
    /// The retry policy, such as '{"maxAttempts":20}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    retry: Option<Value>,
    /// Which signature to send: auto re-signs once the provider's cannot pass, original never does, refresh always.
    /// standard-webhooks adds one of that scheme, whatever the provider
    #[arg(long, value_parser = one_of(&DESTINATION_SIGNING))]
    signing: Option<Signing>,
    /// The file that holds the secret to re-sign with
    #[arg(long, value_name = "FILE")]
    signing_secret_file: Option<PathBuf>,
    /// With standard-webhooks, the file that holds a secret for a second signature
    #[arg(long, value_name = "FILE")]
    previous_signing_secret_file: Option<PathBuf>,
    /// OAuth2 or AWS credentials without their secret, such as '{"type":"aws","region":"eu-west-1","service":"sqs"}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    auth: Option<Value>,
    /// The variable that holds their clientSecret or secretAccessKey
    #[arg(long, value_name = "VAR", requires = "auth")]
    auth_secret_env: Option<String>,
    /// The file that holds a script to reshape each request with
    #[arg(long, value_name = "FILE")]
    transform_file: Option<PathBuf>,
    /// The Host header to send
    #[arg(long)]
    host: Option<String>,
    /// How long an attempt may take
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u32>,
    /// Further 4xx statuses to retry, such as 404,408
    #[arg(long, value_name = "STATUSES", value_delimiter = ',')]
    retry_on: Vec<u16>,
    /// Send X-Event-Signature in place of x-event-signature
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    title_case_headers: Option<bool>,
    /// Trust the app's certificate, or its authority's, in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The PEM file that holds a client certificate
    #[arg(long, value_name = "FILE", requires = "client_key_file")]
    client_certificate_file: Option<PathBuf>,
    /// The PEM file that holds its key
    #[arg(long, value_name = "FILE", requires = "client_certificate_file")]
    client_key_file: Option<PathBuf>,
    /// Accept any certificate from the app
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure: Option<bool>,
}

fn split_at_equals(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, variable)| (name.into(), variable.into())).ok_or("write it as NAME=VAR")
}

impl Options {
    /// The API's fields for the flags that were given.
    pub(crate) fn fields(&self) -> anyhow::Result<Value> {
        let mut headers = Map::new();
        for (name, variable) in &self.header_env {
            headers
                .insert(name.clone(), secrets::read(&format!("header {name}"), None, Some(variable))?.into());
        }
        let mut auth = self.auth.clone();
        if let Some(Value::Object(fields)) = &mut auth
            && let Some(secret) = secrets::read("secret for auth", None, self.auth_secret_env.as_deref())?
        {
            let name = if fields.get("type").is_some_and(|it| it == "aws") {
                "secretAccessKey"
            } else {
                "clientSecret"
            };
            fields.insert(name.into(), secret.into());
        }
        let by_type = (!self.event_type.is_empty()).then(|| json!({ "eventTypes": self.event_type }));
        let read = |what: &str, file: &Option<PathBuf>| secrets::read_text(what, file.as_deref(), None);
        let tls = without_nulls(json!({
            "ca": read("certificate", &self.ca_file)?,
            "clientCertificate": read("client certificate", &self.client_certificate_file)?,
            "clientKey": read("client key", &self.client_key_file)?,
            "insecure": self.insecure,
        }));
        Ok(without_nulls(json!({
            "tls": Some(tls).filter(|tls| *tls != json!({})),
            "transform": read("script", &self.transform_file)?,
            "host": self.host,
            "timeoutMs": self.timeout_ms,
            "retryOn": Some(&self.retry_on).filter(|statuses| !statuses.is_empty()),
            "titleCaseHeaders": self.title_case_headers,
            "url": self.url,
            "filter": by_type.as_ref().or(self.filter.as_ref()),
            "headers": Some(headers).filter(|headers| !headers.is_empty()),
            "holdWhenDown": self.hold_when_down,
            "autoReplay": self.auto_replay,
            "ordered": self.ordered,
            "fair": self.fair,
            "delayMs": self.delay_ms,
            "debounce": self.debounce,
            "maxConcurrency": self.max_concurrency,
            "maxPerSecond": self.max_per_second,
            "retry": self.retry,
            "auth": auth,
            "previousSigningSecret": secrets::read("previous signing secret", self.previous_signing_secret_file.as_deref(), None)?,
            "signing": self.signing,
            "signingSecret": secrets::read("signing secret", self.signing_secret_file.as_deref(), None)?,
        })))
    }
}
