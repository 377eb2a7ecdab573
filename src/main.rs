//! The one binary. Each role runs as a process of its own.

mod args;
mod backup;
mod client;
mod encryption;
mod health;
mod heap;
mod logging;
mod roles;
mod signals;
mod terminal;
mod transform_worker;
mod up;

use std::io::Write;
use std::process::ExitCode;

use args::{Args, Command, RoleArgs};
use clap::{CommandFactory, Parser};
use hookshelf_process::settings::Settings;

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if client::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) if error.is::<client::WouldChange>() => ExitCode::from(3),
        Err(error) => {
            logging::fatal(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    if args.command.is_some() && (args.up.forwarders.is_some() || args.up.domain.is_some()) {
        anyhow::bail!(
            "{} goes after `up`",
            if args.up.domain.is_some() { "--domain" } else { "--forwarders" }
        );
    }
    if args.connection.server.is_some() && !matches!(args.command, Some(Command::Client(_))) {
        anyhow::bail!(
            "--server is for the client commands; this one acts on this machine, by the HOOKSHELF_* settings"
        );
    }
    if args.connection.proxy.is_some() && !matches!(args.command, Some(Command::Client(_))) {
        anyhow::bail!("--proxy is for the client commands; the server's proxy is HOOKSHELF_FORWARD_PROXY");
    }
    match args.command.unwrap_or(Command::Up(args.up)) {
        Command::Client(command) => client::run(&args.connection, *command),
        Command::Completions { shell } => {
            // Made in memory, since clap_complete panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "hookshelf", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Command::ManualPages { folder } => Ok(clap_mangen::generate_to(Args::command(), folder)?),
        Command::Up(up) => up::run(&start("up", None, up.setting())?, &up),
        Command::Receiver(role) => roles::receiver(&start("receiver", Some(&role), None)?, &role),
        Command::Forwarder(role) => roles::forwarder(&start("forwarder", Some(&role), None)?, &role),
        Command::Backup { file } => backup::back_up(&Settings::from_environment()?, &file),
        Command::Restore { file } => backup::restore(&Settings::from_environment()?, &file),
        Command::TransformWorker => transform_worker::run(),
        Command::Health => health::check(&Settings::from_environment()?),
    }
}

/// Reads the settings and starts the log. Children of `up` leave the warnings to it.
fn start(
    role: &'static str,
    args: Option<&RoleArgs>,
    flag: Option<(&str, &str)>,
) -> anyhow::Result<Settings> {
    let mut settings = Settings::from_environment_and(flag)?;
    // On Linux this stays the running program, even after an upgrade has replaced its file.
    let running = std::path::PathBuf::from("/proc/self/exe");
    settings.program = if running.exists() { running } else { std::env::current_exe()? };
    logging::start(&settings, role);
    for warning in settings.warnings.iter().filter(|_| !args.is_some_and(|args| args.supervised)) {
        log::warn!("{warning}");
    }
    Ok(settings)
}
