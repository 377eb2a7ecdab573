//! The client commands' arguments. ENDPOINT is always an id or a name.

mod connect;
mod destinations;
mod endpoints;
mod listen;
mod selection;
mod team;
mod values;

use std::path::PathBuf;

use clap::{Args, Subcommand};
pub(crate) use connect::{CatchUp, Connect};
pub(crate) use destinations::{DestinationName, DestinationsCommand};
pub(crate) use endpoints::EndpointsCommand;
use hookshelf_base::Signing;
use hookshelf_core::model::{DeliveryId, StatsRange};
pub(crate) use listen::Listen;
pub(crate) use selection::Selection;
pub(crate) use team::{Audit, Erase, TokensCommand};
pub(crate) use values::parse_server;
use values::{one_of, with_scheme};

const SIGNING: [Signing; 3] = [Signing::Auto, Signing::Original, Signing::Refresh];
/// A destination has one more than can override it.
const DESTINATION_SIGNING: [Signing; 4] =
    [Signing::Auto, Signing::Original, Signing::Refresh, Signing::StandardWebhooks];
const RANGES: [StatsRange; 4] = [StatsRange::Hour, StatsRange::Day, StatsRange::Week, StatsRange::Month];

#[derive(Args)]
#[command(next_help_heading = "Options of the client commands")]
pub(crate) struct Connection {
    /// The receiver to talk to [default: HOOKSHELF_URL, else that of `login`, else http://127.0.0.1:3000]. The token is
    /// HOOKSHELF_TOKEN, else HOOKSHELF_ADMIN_TOKEN or that of `login`
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// Reach the receiver through this HTTP proxy [default: HOOKSHELF_PROXY]. The value env means to use HTTPS_PROXY,
    /// HTTP_PROXY and NO_PROXY
    #[arg(long, global = true, value_name = "URL")]
    pub proxy: Option<String>,
    /// Print the API's JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// Add, list, show, change, export and remove endpoints
    #[command(subcommand)]
    Endpoints(EndpointsCommand),
    /// Add, list, change, pause and remove the apps that deliveries go to
    #[command(subcommand)]
    Destinations(DestinationsCommand),
    /// Create an endpoint's webhook at the provider, from an API token
    #[command(after_help = "Example:\n  \
        hookshelf connect github --target acme/shop --token-env GITHUB_TOKEN --forward-url localhost:4000/hooks --wait")]
    Connect(Connect),
    /// Get the events that a provider has sent and that never arrived; a connected endpoint does so by itself
    #[command(after_help = "Example:\n  hookshelf catch-up github --since 2d --dry-run")]
    CatchUp(CatchUp),
    /// Make endpoints and destinations match a TOML file
    ///
    /// What the file leaves out goes back to its default: an endpoint without a provider verifies nothing, and
    /// a destination that is not listed is deleted, unless it is a listener. Endpoints are deleted only with --prune.
    #[command(
        after_help = "Example:\n  hookshelf apply hookshelf.toml --dry-run\n\nThe file has the API's fields:\n  \
        [[endpoints]]\n  name = \"github\"\n  provider = \"github\"\n  secret = \"${GITHUB_SECRET}\"\n  \
        forwardUrl = \"http://localhost:4000/hooks\"\n\n  [[endpoints.destinations]]\n  name = \"audit\"\n  \
        url = \"http://localhost:5000\""
    )]
    Apply(Apply),
    /// Remember a server and its token for later commands
    #[command(after_help = "Example:\n  hookshelf login hookshelf.example.com")]
    Login {
        /// The server's URL
        #[arg(value_name = "SERVER")]
        url: String,
        /// The file that holds the token [default: HOOKSHELF_TOKEN, else it is asked for or read from standard input]
        #[arg(long, value_name = "FILE")]
        token_file: Option<PathBuf>,
    },
    /// Forget the server and the token of `login`
    Logout,
    /// Print the roles, the backlog and the alerts; exit 1 if any alert is firing
    #[command(after_help = "Example:\n  hookshelf status --json | jq .alerts")]
    Status {
        /// Instead, post a test message to HOOKSHELF_ALERT_URL
        #[arg(long)]
        test_alert: bool,
    },
    /// Print the dead letters, one row for each cause, with clues from their payloads
    #[command(after_help = "Example:\n  hookshelf failures stripe")]
    Failures {
        /// An id or a name; without it, all endpoints
        endpoint: Option<String>,
    },
    /// Print traffic, and each destination's attempts and latency
    #[command(after_help = "Example:\n  hookshelf stats stripe --range 7d")]
    Stats {
        /// An id or a name; without it, all endpoints
        endpoint: Option<String>,
        /// How far back to go
        #[arg(long, default_value = "1h", value_parser = one_of(&RANGES))]
        range: StatsRange,
    },
    /// Print deliveries as they arrive and as their status changes
    #[command(
        after_help = "Example:\n  hookshelf tail github --event-type 'pull_request*' --json | jq .status"
    )]
    Tail(Tail),
    /// Find deliveries, newest first
    #[command(
        after_help = "Example:\n  hookshelf search stripe --search '/data/object/id=in_1042 \"card declined\"'"
    )]
    Search(Search),
    /// Print a delivery: its headers, body and attempts
    #[command(
        after_help = "Examples:\n  hookshelf show 1maqehsnd00\n  hookshelf show 1maqehsnd00 --curl | sh"
    )]
    Show(Show),
    /// Print what a transform makes of a delivery, and send nothing
    #[command(after_help = "Example:\n  hookshelf preview 1maqehsnd00 --transform-file to-slack.js")]
    Preview(Preview),
    /// Say why a delivery's signature failed
    #[command(after_help = "Examples:\n  hookshelf explain 1maqehsnd00 --secret-env NEW_SECRET\n  \
        hookshelf explain 1maqehsnd00 --secret-env THEIR_SECRET --save")]
    Explain(Explain),
    /// List the providers, or say what one needs
    #[command(after_help = "Examples:\n  hookshelf providers\n  hookshelf providers sns")]
    Providers {
        /// An id, or part of a name
        name: Option<String>,
    },
    /// Print a matching delivery, waiting for one if none is stored yet; fail if none arrives in time
    #[command(
        after_help = "Example:\n  hookshelf wait stripe --event-type invoice.paid --since 1m --timeout 20"
    )]
    Wait(Wait),
    /// Send a sample, signed as the endpoint's provider would sign it
    #[command(after_help = "Example:\n  hookshelf send github --event-type issues --body-file event.json")]
    Send(SendSample),
    /// Send one delivery again, or an endpoint's dead letters
    #[command(after_help = "Examples:\n  hookshelf replay 1maqehsnd00 --to localhost:4000/hooks\n  \
        hookshelf replay 1maqehsnd00 --body-file edited.json\n  \
        hookshelf replay stripe --failure 6f1c09a2b7d43e58 --wait\n  \
        hookshelf replay stripe --since 2h --signing refresh --dry-run")]
    Replay(Replay),
    /// Check refused deliveries again, and forward those that now verify
    #[command(after_help = "Example:\n  hookshelf recover stripe --signing refresh")]
    Recover(Recover),
    /// Cancel an endpoint's waiting deliveries; they stay stored
    #[command(after_help = "Example:\n  hookshelf cancel shopify --event-type 'products/*' --dry-run")]
    Cancel(Withdraw),
    /// Give up on an endpoint's dead letters and refused requests; they stay stored
    #[command(after_help = "Example:\n  hookshelf dismiss stripe --failure 6f1c09a2b7d43e58")]
    Dismiss(Withdraw),
    /// Delete an endpoint's deliveries, except those that are pending
    #[command(after_help = "Example:\n  hookshelf delete stripe --refused --until 7d --dry-run")]
    Delete(Delete),
    /// Relay an endpoint's deliveries to an app on this machine; those that arrive while you are offline are kept
    #[command(after_help = "Example:\n  \
            hookshelf listen github --to localhost:4000/hooks --server https://hookshelf.example.com")]
    Listen(Listen),
    /// Print an endpoint's deliveries as JSON, one a line, oldest first
    #[command(after_help = "Example:\n  hookshelf export stripe --since 7d > stripe.jsonl")]
    Export(Export),
    /// List the event types that an endpoint has stored
    #[command(after_help = "Example:\n  hookshelf event-types stripe")]
    EventTypes {
        /// An id or a name
        endpoint: String,
    },
    /// Print a JSON Schema of the payloads that have arrived
    #[command(
        after_help = "Example:\n  hookshelf schema stripe --event-type invoice.paid > invoice.paid.schema.json"
    )]
    Schema {
        /// An id or a name
        endpoint: String,
        /// Only of this type
        #[arg(long, value_name = "TYPE")]
        event_type: Option<String>,
    },
    /// Serve a coding agent through the Model Context Protocol, on standard input and output
    #[command(after_help = "Example:\n  claude mcp add hookshelf -- hookshelf mcp --allow-changes")]
    Mcp {
        /// Also let it replay deliveries and send samples
        #[arg(long)]
        allow_changes: bool,
    },
    /// Add, list and revoke named tokens
    #[command(subcommand)]
    Tokens(TokensCommand),
    /// Print who changed what, newest first
    #[command(after_help = "Example:\n  hookshelf audit stripe --limit 200")]
    Audit(Audit),
    /// Erase someone's data: the deliveries that match, pending or not, with their replays and duplicates
    #[command(after_help = "Example:\n  hookshelf erase --search customer@example.com --dry-run")]
    Erase(Erase),
}

#[derive(Args)]
pub(crate) struct Apply {
    /// A TOML file
    pub file: PathBuf,
    /// Show the difference, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The same, and exit 3 if there is a difference
    #[arg(long)]
    pub check: bool,
    /// Also delete the endpoints that the file lacks, with their deliveries
    #[arg(long)]
    pub prune: bool,
    /// Also make changes that turn verification off, or lose deliveries that an app has not got
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub(crate) struct Tail {
    /// An id or a name; without it, all endpoints
    pub endpoint: Option<String>,
    /// How many earlier deliveries to print first
    #[arg(short = 'n', long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(..=500))]
    pub lines: u16,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct Search {
    /// An id or a name; without it, all endpoints
    pub endpoint: Option<String>,
    /// The most to print
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct WaitForApp {
    /// Wait for the app's final result, and fail unless it accepted
    #[arg(long)]
    pub wait: bool,
    /// How long to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "wait")]
    pub timeout: u32,
}

#[derive(Args)]
pub(crate) struct Show {
    /// The delivery's id
    pub id: DeliveryId,
    /// Print a shell command that sends the same request to the endpoint
    #[arg(long, conflicts_with = "body")]
    pub curl: bool,
    /// Print only the body; into a file or a pipe, its exact bytes
    #[arg(long)]
    pub body: bool,
}

#[derive(Args)]
pub(crate) struct Preview {
    /// The delivery's id
    pub id: DeliveryId,
    /// The file that holds the script
    #[arg(
        long,
        value_name = "FILE",
        required_unless_present = "destination",
        conflicts_with = "destination"
    )]
    pub transform_file: Option<PathBuf>,
    /// Use this destination's script, by id or name
    #[arg(long)]
    pub destination: Option<String>,
}

#[derive(Args)]
pub(crate) struct Explain {
    /// The delivery's id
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
    /// If it verifies, or its scheme is worked out, save those settings and recover what was refused
    #[arg(long)]
    pub save: bool,
}

#[derive(Args)]
pub(crate) struct Wait {
    /// An id or a name
    pub endpoint: String,
    /// Seconds to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    pub timeout: u32,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct SendSample {
    /// An id or a name
    pub endpoint: String,
    /// The sample's event type; if the provider puts the type in the body, the one in your own body wins
    #[arg(long, value_name = "TYPE")]
    pub event_type: Option<String>,
    /// The body, in place of a made-up one
    #[arg(long, value_name = "TEXT", conflicts_with = "body_file")]
    pub body: Option<String>,
    /// A file of UTF-8 text; - reads standard input
    #[arg(long, value_name = "FILE")]
    pub body_file: Option<PathBuf>,
    #[command(flatten)]
    pub result: WaitForApp,
}

#[derive(Args)]
pub(crate) struct Replay {
    /// A delivery's id, or an endpoint's id or name
    pub target: String,
    /// Send one delivery to this URL alone, from the server
    #[arg(long, value_name = "URL", value_parser = with_scheme, conflicts_with = "destination")]
    pub to: Option<String>,
    /// Only to this destination, by id or name
    #[arg(long)]
    pub destination: Option<String>,
    /// Edit and resend: send one delivery with this file as its body; - reads standard input
    #[arg(long, value_name = "FILE")]
    pub body_file: Option<PathBuf>,
    /// Which signature to send, in place of the destination's setting
    #[arg(long, value_parser = one_of(&SIGNING))]
    pub signing: Option<Signing>,
    /// With --status delivered or captured, also take those that were skipped, or replayed this way before
    #[arg(long)]
    pub again: bool,
    /// Count, and change nothing
    #[arg(long, conflicts_with = "wait")]
    pub dry_run: bool,
    /// Do not ask before replaying a request that failed verification. Off a terminal, this is needed
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub result: WaitForApp,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct Recover {
    /// An id or a name
    pub endpoint: String,
    /// Which signature to send, in place of the destination's setting
    #[arg(long, value_parser = one_of(&SIGNING))]
    pub signing: Option<Signing>,
    /// Count, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct Withdraw {
    /// An id or a name
    pub endpoint: String,
    /// Only at this destination, by id or name
    #[arg(long)]
    pub destination: Option<String>,
    /// Count, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct Delete {
    /// An id or a name
    pub endpoint: String,
    /// Count, and delete nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first. Off a terminal, this is needed
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub(crate) struct Export {
    /// An id or a name
    pub endpoint: String,
    /// Instead, write the newest body of each event type to a file in this folder, for the app's tests
    #[arg(long, value_name = "DIR", conflicts_with = "Selection")]
    pub fixtures: Option<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
}
