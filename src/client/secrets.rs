//! Secrets come from a file, a variable or a prompt: an argument would show in `ps` and in the shell's history.

use std::io::{IsTerminal, stdin};
use std::path::Path;

use anyhow::{Context, anyhow};

/// `None` if no source is named.
pub fn read(what: &str, file: Option<&Path>, variable: Option<&str>) -> anyhow::Result<Option<String>> {
    let text = match (file, variable) {
        (Some(file), _) if file != "-" => std::fs::read_to_string(file)
            .with_context(|| format!("cannot read the {what} from {}", file.display()))?,
        (Some(_), _) if stdin().is_terminal() => rpassword::prompt_password(format!("The {what}: "))?,
        (Some(_), _) => {
            std::io::read_to_string(stdin()).with_context(|| format!("cannot read the {what}"))?
        }
        // The error leaves out the name, because `$VAR` typed by mistake would make it the secret itself.
        (None, Some(name)) => std::env::var(name).map_err(|_| {
            anyhow!("the variable named for the {what} is not set; export it, and give its name without $")
        })?,
        (None, None) => return Ok(None),
    };
    // What an editor adds is no part of it.
    Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()))
}
