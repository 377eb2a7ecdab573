//! Secrets come from a file, a variable or a prompt: an argument would show in `ps` and in the shell's history.

use std::io::{IsTerminal, stdin};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use hookshelf_process::settings::{check_secret_file, is_quoted};

/// `None` if no source is named. A source that holds more than the secret is refused, since every request would be.
pub(super) fn read(
    what: &str,
    file: Option<&Path>,
    variable: Option<&str>,
) -> anyhow::Result<Option<String>> {
    let secret = read_text(what, file, variable)?;
    let problem = secret.as_deref().and_then(|secret| match file {
        Some(_) => check_secret_file(secret).err(),
        None => is_quoted(secret).then_some("is in quotes"),
    });
    match problem {
        Some(problem) => bail!("what was given as the {what} {problem}; give the value alone"),
        None => Ok(secret),
    }
}

/// For scripts and certificates too.
pub(super) fn read_text(
    what: &str,
    file: Option<&Path>,
    variable: Option<&str>,
) -> anyhow::Result<Option<String>> {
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
