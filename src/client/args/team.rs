//! The arguments of `hookshelf tokens`, `audit` and `erase`.

use clap::{Args, Subcommand};
use hookshelf_base::Time;
use hookshelf_core::model::Role;

use super::Selection;
use super::values::{one_of, parse_future_time};

const ROLES: [Role; 5] = [Role::Monitor, Role::Viewer, Role::Listener, Role::Operator, Role::Admin];

#[derive(Subcommand)]
pub(crate) enum TokensCommand {
    /// Create a token, and print it this once
    #[command(after_help = "Roles:\n  \
        monitor   counts, stats, alerts and metrics\n  \
        viewer    also deliveries, search and `wait`\n  \
        listener  a viewer that can `listen`\n  \
        operator  a viewer that can replay, recover, cancel, dismiss, retry and pause\n  \
        admin     everything\n\n\
        Example:\n  hookshelf tokens add ci --role viewer --endpoint stripe-test --expires 90d")]
    Add {
        /// Whose it is; the audit log shows this
        name: String,
        /// What it may do
        #[arg(long, value_parser = one_of(&ROLES))]
        role: Role,
        /// Limit it to this endpoint, by id or name. Repeat it for more
        #[arg(long, alias = "endpoints", value_name = "ENDPOINT")]
        endpoint: Vec<String>,
        /// When it ends: a local date and time, RFC 3339, or a span such as 12h or 90d
        #[arg(long, alias = "expires-at", value_name = "TIME", value_parser = parse_future_time)]
        expires: Option<Time>,
    },
    /// List the tokens, and when each was last used
    #[command(after_help = "Example:\n  hookshelf tokens list")]
    List,
    /// Revoke a token; its sign-ins and connections end within five seconds
    #[command(after_help = "Example:\n  hookshelf tokens revoke ci")]
    Revoke {
        /// An id or a name
        token: String,
    },
}

#[derive(Args)]
pub(crate) struct Audit {
    /// An id, even of a deleted endpoint, or a name; without it, everything
    pub endpoint: Option<String>,
    /// The most to print
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
}

#[derive(Args)]
pub(crate) struct Erase {
    /// An id or a name; without it, all endpoints
    pub endpoint: Option<String>,
    /// Count, and erase nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first. Off a terminal, this is needed
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub selection: Selection,
}
