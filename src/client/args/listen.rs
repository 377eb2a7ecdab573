//! The arguments of `hookshelf listen`.

use std::path::PathBuf;

use clap::Args;
use hookshelf_base::Signing;
use hookshelf_core::model::DestinationUrl;

use super::SIGNING;
use super::values::{one_of, parse_header, parse_timeout, parse_url};

#[derive(Args)]
pub(crate) struct Listen {
    /// An id or a name
    pub endpoint: String,
    /// The local app: a URL, or a port of localhost
    #[arg(long, value_name = "URL", value_parser = parse_url, required_unless_present = "forget")]
    pub to: Option<DestinationUrl>,
    /// Stop keeping deliveries for this name, and exit
    #[arg(long, conflicts_with = "to")]
    pub forget: bool,
    /// This listener's name; each name gets its own copy of every delivery [default: user@hostname]
    #[arg(long)]
    pub name: Option<String>,
    /// Which signature to send: auto re-signs once the provider's cannot pass, original never does, refresh always.
    /// Remembered for this listener's name
    #[arg(long, value_parser = one_of(&SIGNING))]
    pub signing: Option<Signing>,
    /// How many deliveries to send at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=32))]
    pub concurrency: u16,
    /// How long the app may take, such as 300 or 5m while it sits at a breakpoint. Remembered for this listener's name
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    pub timeout: Option<u32>,
    /// Take only this event type; * stands for any text. Repeat it for more. Remembered for this listener's name, until
    /// you give '*' alone
    #[arg(long, value_name = "TYPE")]
    pub event_type: Vec<String>,
    /// The Host header to send
    #[arg(long)]
    pub host: Option<String>,
    /// Add a header, such as 'X-Dev: 1'. Repeat it for more
    #[arg(long, value_name = "HEADER", value_parser = parse_header)]
    pub header: Vec<(String, String)>,
    /// Trust the app's certificate, or its authority's, in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Accept any certificate from the app
    #[arg(long)]
    pub insecure: bool,
}
