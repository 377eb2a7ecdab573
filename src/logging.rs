//! Logs go to standard error, and the few lines that scripts wait for to standard output.

use std::io::Write;

use hookshelf_shared::model::Time;
use hookshelf_shared::settings::Settings;
use log::LevelFilter;

pub fn start(settings: &Settings, role: &'static str) {
    let pid = std::process::id();
    env_logger::Builder::new()
        // Libraries' detailed logs quote requests, secrets and all.
        .filter_level(settings.log_level.min(LevelFilter::Warn))
        .filter_module("hookshelf", settings.log_level)
        // It reports each malformed request that a stranger sends as an error.
        .filter_module("actix_http", LevelFilter::Off)
        .format(move |out, record| {
            writeln!(out, "{} {:5} {role}[{pid}] {}", Time::now(), record.level(), record.args())
        })
        .init();
}

/// The error that ends the process, whatever the log level.
pub fn fatal(error: &anyhow::Error) {
    let _ = writeln!(std::io::stderr(), "hookshelf: {error:#}");
}

/// Unlike `println!`, it does not mind that no one reads.
pub fn announce(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
