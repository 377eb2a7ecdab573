//! The arguments of `hookshelf connect` and `catch-up`.

use std::path::PathBuf;

use clap::Args;
use hookshelf_base::Time;

use super::values::{parse_time, with_scheme};

#[derive(Args)]
pub(crate) struct Connect {
    /// An id or a name. One that does not exist is created
    pub endpoint: String,
    /// For a new endpoint [default: its name]
    #[arg(long)]
    pub provider: Option<String>,
    /// Whose webhook it is: owner/repo, an organisation, a project, a group or a shop
    #[arg(long)]
    pub target: Option<String>,
    /// The API's base, for a server of your own
    #[arg(long, value_name = "URL")]
    pub api_url: Option<String>,
    /// The file that holds the API token; - asks for it, or reads standard input
    #[arg(long, value_name = "FILE", conflicts_with = "token_env")]
    pub token_file: Option<PathBuf>,
    /// The variable that holds the API token
    #[arg(long, value_name = "VAR")]
    pub token_env: Option<String>,
    /// A GitHub App's id, in place of a token and a target
    #[arg(long, value_name = "ID", requires = "private_key_file", conflicts_with_all = ["token_file", "token_env", "target"])]
    pub app_id: Option<String>,
    /// The file that holds that App's private key
    #[arg(long, value_name = "FILE", requires = "app_id")]
    pub private_key_file: Option<PathBuf>,
    /// The file that holds the webhook's secret, if your app has one already. Shopify needs your app's client secret
    #[arg(long, value_name = "FILE")]
    pub secret_file: Option<PathBuf>,
    /// In the provider's names, separated by commas [default: all, or those that the webhook has]
    #[arg(long, value_name = "EVENTS", value_delimiter = ',')]
    pub events: Option<Vec<String>>,
    /// The app's URL
    #[arg(long, value_name = "URL", value_parser = with_scheme)]
    pub forward_url: Option<String>,
    /// Wait this long for a verified event, and fail without one
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, require_equals = true, default_missing_value = "300")]
    pub wait: Option<u32>,
}

#[derive(Args)]
pub(crate) struct CatchUp {
    /// An id or a name
    pub endpoint: String,
    /// Compare what was sent from this time on: a local date and time, RFC 3339, or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Time>,
    /// Count, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}
