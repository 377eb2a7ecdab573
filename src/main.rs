//! The one binary. Each role runs as a process of its own.

mod args;
mod backup;
mod health;
mod logging;
mod roles;
mod up;

use std::process::ExitCode;

use args::{Args, Command};
use clap::Parser;
use hookshelf_shared::settings::Settings;

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::fatal(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    match args.command.unwrap_or(Command::Up(args.up)) {
        Command::Up(up) => up::run(&start("up", true)?, up.forwarders),
        Command::Receiver(role) => roles::receiver(&start("receiver", !role.supervised)?, &role),
        Command::Forwarder(role) => roles::forwarder(&start("forwarder", !role.supervised)?, &role),
        Command::Backup { file } => backup::run(&Settings::from_environment()?, &file),
        Command::Health => health::check(&Settings::from_environment()?),
    }
}

/// Reads the settings and starts the log. Children of `up` leave the warnings to it.
fn start(role: &'static str, warn: bool) -> anyhow::Result<Settings> {
    let settings = Settings::from_environment()?;
    logging::start(&settings, role);
    for warning in settings.warnings.iter().filter(|_| warn) {
        log::warn!("{warning}");
    }
    Ok(settings)
}
