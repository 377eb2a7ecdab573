//! Logs go to standard error, and the few lines that scripts wait for to standard output.

use std::io::Write;
use std::sync::OnceLock;

use hookshelf_process::clock;
use hookshelf_process::settings::Settings;
use log::LevelFilter;
use serde_json::json;

use crate::terminal::escaped;

/// The role's name. It is set only if logs are written as JSON.
static JSON_ROLE: OnceLock<&str> = OnceLock::new();

pub(crate) fn start(settings: &Settings, role: &'static str) {
    if settings.logs_json {
        JSON_ROLE.get_or_init(|| role);
    }
    env_logger::Builder::new()
        // Libraries' detailed logs quote requests, secrets and all.
        .filter_level(settings.log_level.min(LevelFilter::Warn))
        .filter_module("hookshelf", settings.log_level)
        // It reports each malformed request that a stranger sends as an error.
        .filter_module("actix_http", LevelFilter::Off)
        .format(move |out, record| {
            writeln!(out, "{}", line(role, record.level().as_str(), &record.args().to_string()))
        })
        .init();
}

fn line(role: &str, level: &str, message: &str) -> String {
    let (time, pid) = (clock::now(), std::process::id());
    if JSON_ROLE.get().is_some() {
        json!({ "time": time, "level": level.to_lowercase(), "role": role, "pid": pid, "message": message })
            .to_string()
    } else {
        format!("{time} {level:5} {role}[{pid}] {message}")
    }
}

/// The error that ends the process, whatever the log level.
pub(crate) fn fatal(error: &anyhow::Error) {
    let message = escaped(&format!("{error:#}"));
    let line =
        JSON_ROLE.get().map_or_else(|| format!("hookshelf: {message}"), |role| line(role, "fatal", &message));
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Prints a line to standard output. Unlike `println!`, it does not panic if the pipe is closed.
pub(crate) fn announce(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
