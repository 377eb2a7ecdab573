//! The command line, from which the help is made too.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use clap_complete::Shell;

use crate::client::args::{ClientCommand, Connection};

/// A self-hosted webhook receiver, inspector and relay.
///
/// With no command it runs `up`. The server's settings are HOOKSHELF_* environment variables.
#[derive(Parser)]
#[command(
    name = "hookshelf",
    version,
    after_help = "Examples:\n  hookshelf\n  hookshelf endpoints add scratch\n  \
        hookshelf listen scratch --to localhost:4000"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub up: Up,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a receiver and forwarders, and restart any that dies
    #[command(
        after_help = "Examples:\n  HOOKSHELF_PORT=8080 hookshelf up --forwarders 2\n  hookshelf up --domain hooks.example.com"
    )]
    Up(Up),
    /// Run the receiver: ingest, API and dashboard
    Receiver(RoleArgs),
    /// Run a forwarder; start more of them to send more at once
    Forwarder(RoleArgs),
    /// Exit 0 if the local receiver responds
    Health,
    /// Copy the database to a new SQLite file, even while it is in use
    #[command(
        after_help = "Example:\n  HOOKSHELF_DB_PATH=/var/lib/hookshelf/hookshelf.sqlite hookshelf backup monday.sqlite"
    )]
    Backup {
        /// The SQLite file to write
        file: PathBuf,
    },
    /// Load a backup into the configured database, which must be empty
    #[command(after_help = "Example:\n  \
            HOOKSHELF_DATABASE_URL=postgres://hookshelf@db/hookshelf hookshelf restore monday.sqlite")]
    Restore {
        /// A file that `backup` wrote
        file: PathBuf,
    },
    #[command(hide = true, name = hookshelf_send::transform::protocol::COMMAND)]
    TransformWorker,
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManualPages { folder: PathBuf },
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(hookshelf completions bash)")]
    Completions {
        /// The shell to print them for
        shell: Shell,
    },
}

#[derive(clap::Args)]
pub(crate) struct Up {
    /// How many forwarders to run [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=256))]
    pub forwarders: Option<u16>,
    /// Serve HTTPS for this name, with a certificate from Let's Encrypt, whose terms you thereby accept
    /// [default: HOOKSHELF_DOMAIN]
    #[arg(long, value_name = "NAME")]
    pub domain: Option<String>,
}

impl Up {
    /// The variable that a flag stands for, with its value.
    pub(crate) fn setting(&self) -> Option<(&'static str, &str)> {
        self.domain.as_deref().map(|domain| ("HOOKSHELF_DOMAIN", domain))
    }
}

#[derive(clap::Args)]
pub(crate) struct RoleArgs {
    /// Set by `up`: stop when standard input closes, which it does however `up` ends.
    #[arg(long, hide = true)]
    pub supervised: bool,
    /// Set by `up`: the throwaway database's folder, to remove if `up` is no longer there to do it.
    #[arg(long, hide = true, requires = "supervised")]
    pub throwaway: Option<PathBuf>,
}
