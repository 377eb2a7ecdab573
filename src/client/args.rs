//! The client commands' arguments. ENDPOINT is always an id or a name.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use hookshelf_shared::model::{DeliveryId, DestinationUrl, EndpointId, Time};

use super::endpoint_args::EndpointsCommand;

pub const SIGNING: [&str; 2] = ["original", "refresh"];
const STATUSES: [&str; 6] = ["captured", "duplicate", "pending", "delivered", "failed", "dead"];

#[derive(Args)]
#[command(next_help_heading = "Options of the client commands")]
pub struct Connection {
    /// The receiver to talk to [default: HOOKSHELF_URL, else http://127.0.0.1:3000]. Its token is read from
    /// HOOKSHELF_ADMIN_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// Print the API's JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Add, list, show, change and remove endpoints
    #[command(subcommand)]
    Endpoints(EndpointsCommand),
    /// Make endpoints and destinations match a TOML file
    ///
    /// What the file leaves out goes back to its default: an endpoint without a provider verifies nothing, and
    /// a push destination that is not listed is deleted. No endpoint is ever deleted.
    #[command(
        after_help = "Example:\n  hookshelf apply hookshelf.toml --dry-run\n\nThe file has the API's fields:\n  \
        [[endpoints]]\n  name = \"github\"\n  provider = \"github\"\n  secret = \"${GITHUB_SECRET}\"\n  \
        forwardUrl = \"http://localhost:4000/hooks\"\n\n  [[endpoints.destinations]]\n  name = \"audit\"\n  \
        url = \"http://localhost:5000\""
    )]
    Apply {
        file: PathBuf,
        /// Show the difference, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print deliveries as they arrive and as their status changes
    #[command(after_help = "Example:\n  hookshelf tail github --json | jq .status")]
    Tail {
        /// An id or a name; without it, all endpoints
        endpoint: Option<String>,
        /// How many earlier deliveries to print first
        #[arg(short = 'n', long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(..=500))]
        lines: u16,
    },
    /// Print a delivery: its headers, body and attempts
    #[command(
        after_help = "Examples:\n  hookshelf show 1maqehsnd00\n  hookshelf show 1maqehsnd00 --curl | sh"
    )]
    Show(Show),
    /// Say why a delivery's signature failed
    #[command(after_help = "Example:\n  hookshelf explain 1maqehsnd00 --secret-env NEW_SECRET")]
    Explain(Explain),
    /// Print a matching delivery, stored already or arriving in time, or fail
    #[command(
        after_help = "Example:\n  hookshelf wait stripe --event-type invoice.paid --since 1m --timeout 20"
    )]
    Wait(Wait),
    /// Send a sample, signed as the endpoint's provider would sign it
    #[command(after_help = "Example:\n  hookshelf send github --event-type issues --body-file event.json")]
    Send(SendSample),
    /// Send one delivery again, or all that an endpoint's destinations missed
    #[command(after_help = "Examples:\n  hookshelf replay 1maqehsnd00 --to localhost:4000/hooks\n  \
        hookshelf replay stripe --since 2h --signing refresh --dry-run")]
    Replay(Replay),
    /// Check refused deliveries again, and release those that now verify
    #[command(after_help = "Example:\n  hookshelf recover stripe --signing refresh")]
    Recover(Recover),
    /// Relay an endpoint's deliveries to an app on this machine; what arrives while it is off waits for it
    #[command(
        after_help = "Example:\n  hookshelf listen github --to localhost:4000/hooks --server https://hookshelf.example.com"
    )]
    Listen(Listen),
    /// Print an endpoint's deliveries as JSON, one a line, oldest first
    #[command(after_help = "Example:\n  hookshelf export stripe --since 7d > stripe.jsonl")]
    Export(Export),
}

#[derive(Args)]
pub struct Span {
    /// From this time on: RFC 3339, or an age such as 90s, 15m, 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Time>,
}

#[derive(Args)]
pub struct Show {
    pub id: DeliveryId,
    /// Print a shell command that sends the same request to the endpoint
    #[arg(long, conflicts_with = "body")]
    pub curl: bool,
    /// Print only the body; into a file or a pipe, its exact bytes
    #[arg(long)]
    pub body: bool,
}

#[derive(Args)]
pub struct Explain {
    pub id: DeliveryId,
    /// Try this provider in place of the endpoint's
    #[arg(long)]
    pub provider: Option<String>,
    /// Try the secret in this file; - asks for it, or reads standard input
    #[arg(long, value_name = "FILE", conflicts_with = "secret_env")]
    pub secret_file: Option<PathBuf>,
    /// Try the secret in this variable
    #[arg(long, value_name = "VAR")]
    pub secret_env: Option<String>,
}

#[derive(Args)]
pub struct Wait {
    /// An id or a name
    pub endpoint: String,
    #[arg(long, value_name = "TYPE")]
    pub event_type: Option<String>,
    /// Only one with this status, such as delivered
    #[arg(long, value_parser = STATUSES)]
    pub status: Option<String>,
    /// Only one with this text in its body or path
    #[arg(long, value_name = "TEXT")]
    pub contains: Option<String>,
    /// Only one that arrived from this time on: RFC 3339, or an age such as 90s or 15m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Time>,
    /// Seconds to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    pub timeout: u32,
}

#[derive(Args)]
pub struct SendSample {
    /// An id or a name
    pub endpoint: String,
    /// Where the provider has the type in the body, a body of your own decides it
    #[arg(long, value_name = "TYPE")]
    pub event_type: Option<String>,
    #[arg(long, value_name = "TEXT", conflicts_with = "body_file")]
    pub body: Option<String>,
    /// A file of UTF-8 text
    #[arg(long, value_name = "FILE")]
    pub body_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Replay {
    /// A delivery's id, or an endpoint's id or name
    pub target: String,
    /// Send one delivery to this URL alone, from the server
    #[arg(long, value_name = "URL", value_parser = with_scheme, conflicts_with = "destination")]
    pub to: Option<String>,
    /// Only to this destination, by id or name
    #[arg(long)]
    pub destination: Option<String>,
    #[arg(long, value_parser = SIGNING)]
    pub signing: Option<String>,
    /// Of an endpoint's deliveries, take these in place of the unresolved
    #[arg(long, value_parser = ["dead", "failed", "delivered", "captured"])]
    pub status: Option<String>,
    #[command(flatten)]
    pub span: Span,
    /// Also take delivered or captured ones that were replayed this way before
    #[arg(long)]
    pub again: bool,
    /// Count, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Recover {
    /// An id or a name
    pub endpoint: String,
    #[arg(long, value_parser = SIGNING)]
    pub signing: Option<String>,
    #[command(flatten)]
    pub span: Span,
    /// Count, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Listen {
    /// An id or a name
    pub endpoint: String,
    /// The local app: a URL, or a port of localhost
    #[arg(long, value_name = "URL", value_parser = parse_url, required_unless_present = "forget")]
    pub to: Option<DestinationUrl>,
    /// Stop keeping deliveries for this name, and exit
    #[arg(long, conflicts_with = "to")]
    pub forget: bool,
    /// Each name gets its own copy of each delivery [default: user@hostname]
    #[arg(long)]
    pub name: Option<String>,
    /// refresh signs each attempt anew, for an app that checks the signed time or URL; the name keeps the choice
    #[arg(long, value_parser = SIGNING)]
    pub signing: Option<String>,
    /// How many deliveries to send at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=32))]
    pub concurrency: u16,
}

#[derive(Args)]
pub struct Export {
    /// An id or a name
    pub endpoint: String,
    /// Only those with this status, or those that were refused and are not recovered
    #[arg(long, value_parser = [&STATUSES[..], &["refused"]].concat())]
    pub status: Option<String>,
    #[command(flatten)]
    pub span: Span,
}

fn parse_time(text: &str) -> Result<Time, String> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let age = units.iter().find_map(|(unit, seconds)| {
        Some(u64::from(text.strip_suffix(*unit)?.parse::<u32>().ok()?) * seconds)
    });
    let time = age
        .map(|age| (Time::now() - std::time::Duration::from_secs(age)).max(Time(0)))
        .or_else(|| text.parse().ok());
    time.ok_or_else(|| "give a time such as 2026-01-31T12:00:00Z, or an age such as 15m".into())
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

fn parse_url(text: &str) -> Result<DestinationUrl, String> {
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
