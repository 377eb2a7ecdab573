//! The arguments of `hookshelf endpoints`, and the API's fields that they stand for.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hookshelf_base::Signing;
use hookshelf_core::config::ENDPOINT_FIELDS;
use hookshelf_core::model::Dedupe;
use serde_json::{Value, json};

use super::DESTINATION_SIGNING;
use super::values::{clearable, one_of, parse_json, with_scheme};
use crate::client::json::without_nulls;
use crate::client::secrets;

#[derive(Subcommand)]
pub(crate) enum EndpointsCommand {
    /// Create an endpoint, and print its URL
    #[command(after_help = "Examples:\n  hookshelf endpoints add scratch\n  \
        hookshelf endpoints add github --provider github --secret-env GITHUB_SECRET \
        --forward-url localhost:4000/hooks\n\n\
        With a provider and no --secret-file or --secret-env, it asks for the secret. If the provider shows that \
        only once it has the URL, give --awaiting-secret, and set the secret later.")]
    Add {
        /// What to call it
        name: String,
        /// Use this id, so that an endpoint moved from another server keeps its URL
        #[arg(long)]
        id: Option<String>,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// List the endpoints with their counts
    #[command(after_help = "Example:\n  hookshelf endpoints list --json | jq -r '.endpoints[].url'")]
    List,
    /// Print an endpoint's settings and destinations
    #[command(after_help = "Example:\n  hookshelf endpoints show github")]
    Show {
        /// An id or a name
        endpoint: String,
    },
    /// Change an endpoint; options that are not given keep their values
    #[command(after_help = "Examples:\n  hookshelf endpoints set github --secret-file -\n  \
        hookshelf endpoints set github --hold-when-down --unset previous-secret")]
    Set {
        /// An id or a name
        endpoint: String,
        /// A new name
        #[arg(long)]
        name: Option<String>,
        /// Clear an option
        #[arg(long, value_name = "OPTION", value_parser = clearable(&ENDPOINT_FIELDS))]
        unset: Vec<String>,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Print the secret that came from `connect` or a handshake; this works once
    #[command(after_help = "Example:\n  hookshelf endpoints reveal-secret notion")]
    RevealSecret {
        /// An id or a name
        endpoint: String,
    },
    /// Print all endpoints as the TOML that `apply` takes, with a ${VARIABLE} in place of each secret
    #[command(after_help = "Example:\n  hookshelf endpoints export > hookshelf.toml")]
    Export,
    /// Delete an endpoint and all its deliveries
    #[command(after_help = "Example:\n  hookshelf endpoints remove scratch --yes")]
    Remove {
        /// An id or a name
        endpoint: String,
        /// Do not ask first. Off a terminal, this is needed
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct Options {
    /// Whose signature to check, such as stripe or github; `hookshelf providers` lists them
    #[arg(long)]
    pub provider: Option<String>,
    /// The file that holds the secret; - asks for it, or reads standard input
    #[arg(long, value_name = "FILE", conflicts_with = "secret_env")]
    pub secret_file: Option<PathBuf>,
    /// The variable that holds the secret
    #[arg(long, value_name = "VAR")]
    pub secret_env: Option<String>,
    /// Start with no secret: requests are refused and kept until it is set, or until a handshake brings it
    #[arg(long, conflicts_with_all = ["secret_file", "secret_env"])]
    pub awaiting_secret: bool,
    /// Take requests only from these addresses or CIDRs, separated by commas
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    allowed_addresses: Option<Vec<String>>,
    /// Let web pages of these origins, or *, post to it, separated by commas
    #[arg(long, value_name = "ORIGINS", value_delimiter = ',')]
    allowed_origins: Option<Vec<String>>,
    /// The app's URL
    #[arg(long, value_name = "URL", value_parser = with_scheme)]
    forward_url: Option<String>,
    /// While the app is down, hold deliveries rather than give up
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hold_when_down: Option<bool>,
    /// Which signature to send: auto re-signs once the provider's cannot pass, original never does, refresh always
    #[arg(long, value_parser = one_of(&DESTINATION_SIGNING))]
    signing: Option<Signing>,
    /// When to treat a repeated event as a duplicate, and not forward it
    #[arg(long, value_parser = one_of(&[Dedupe::Always, Dedupe::UnlessFailed, Dedupe::Off]))]
    dedupe: Option<Dedupe>,
    /// Whose event it is: /json/pointer or header:Name. Repeat it, and the first with a value counts
    #[arg(long, value_name = "SELECTOR")]
    account: Option<Vec<String>>,
    /// What the event is about, in the same form
    #[arg(long, value_name = "SELECTOR")]
    subject: Option<Vec<String>>,
    /// When it happened, in the same form
    #[arg(long, value_name = "SELECTOR")]
    event_time: Option<Vec<String>>,
    /// Make each item of a batch a delivery. For a sender whose batches are not known: =/json/pointer, = for the
    /// whole body, or =lines
    #[arg(long, value_name = "ARRAY", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    split: Option<String>,
    /// The largest body to take
    #[arg(long, value_name = "BYTES")]
    max_body_bytes: Option<u64>,
    /// How far a signed time may be from the clock
    #[arg(long, value_name = "SECONDS")]
    tolerance_seconds: Option<u32>,
    /// Raise the alert `silent` when no verified request has come for this long
    #[arg(long, value_name = "SECONDS")]
    expect_every_seconds: Option<u32>,
    /// Delete deliveries this long after they finish, in place of the server's setting
    #[arg(long, value_name = "SECONDS")]
    retention_seconds: Option<u32>,
    /// Send this destination's response back to the sender; the destination of --forward-url is named default
    #[arg(long, value_name = "NAME")]
    respond_from: Option<String>,
    /// How long the sender waits for that response [default: 500 less than the provider's deadline, or else 2500]
    #[arg(long, value_name = "MS", requires = "respond_from")]
    respond_within_ms: Option<u32>,
    /// The retry policy, such as '{"maxAttempts":20}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    retry: Option<Value>,
    /// The provider's settings, such as '{"header":"X-Signature"}'; `hookshelf providers NAME` lists them
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    scheme: Option<Value>,
    /// A response in place of the 200, such as '{"status":503}'
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    response: Option<Value>,
    /// The file that holds a secret to accept as well, during a rotation
    #[arg(long, value_name = "FILE")]
    previous_secret_file: Option<PathBuf>,
    /// The file that holds Meta's verify token
    #[arg(long, value_name = "FILE")]
    verify_token_file: Option<PathBuf>,
    /// The file that holds the secret to re-sign with
    #[arg(long, value_name = "FILE")]
    signing_secret_file: Option<PathBuf>,
}

impl Options {
    /// The API's fields for the flags that were given.
    pub(crate) fn fields(&self) -> anyhow::Result<Value> {
        Ok(without_nulls(json!({
            "provider": self.provider,
            "secret": secrets::read("secret", self.secret_file.as_deref(), self.secret_env.as_deref())?,
            "previousSecret": secrets::read("previous secret", self.previous_secret_file.as_deref(), None)?,
            "verifyToken": secrets::read("verify token", self.verify_token_file.as_deref(), None)?,
            "signingSecret": secrets::read("signing secret", self.signing_secret_file.as_deref(), None)?,
            "awaitingSecret": self.awaiting_secret.then_some(true),
            "allowedAddresses": self.allowed_addresses,
            "allowedOrigins": self.allowed_origins,
            "forwardUrl": self.forward_url,
            "holdWhenDown": self.hold_when_down,
            "signing": self.signing,
            "dedupe": self.dedupe,
            "account": self.account,
            "subject": self.subject,
            "eventTime": self.event_time,
            "split": self.split.as_ref().map(|text| text.parse().map_or(json!(text), Value::Bool)),
            "maxBodyBytes": self.max_body_bytes,
            "toleranceSeconds": self.tolerance_seconds,
            "expectEverySeconds": self.expect_every_seconds,
            "retentionSeconds": self.retention_seconds,
            "respondFrom": self.respond_from.as_ref().map(|name| json!({
                "destination": name,
                "withinMs": self.respond_within_ms,
            })),
            "retry": self.retry,
            "scheme": self.scheme,
            "response": self.response,
        })))
    }
}
