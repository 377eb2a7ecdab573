//! `hookshelf login` and `logout`: a server and its token, kept for later commands.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use hookshelf_base::{Secret, exposed_json};
use hookshelf_core::api::Identity;
use hookshelf_core::model::DestinationUrl;
use hookshelf_process::settings::token_from_environment;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::api::{Api, ClientError};
use super::args::{Connection, parse_server};
use super::output::{escaped, print};
use super::secrets;

#[derive(Serialize, Deserialize)]
pub(super) struct Login {
    pub server: DestinationUrl,
    /// `None` for a server that needs none.
    pub token: Option<Secret>,
}

fn folder() -> Option<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")))?.join("hookshelf"))
}

const FILE: &str = "login.json";

pub(super) fn saved() -> anyhow::Result<Option<Login>> {
    // Under `sudo -u`, HOME may be that of a user whose files are closed to this one.
    let Some(path) = folder().map(|folder| folder.join(FILE)).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
    read().map(Some).with_context(|| {
        format!("cannot read {}; run `hookshelf login` again, or `hookshelf logout`", path.display())
    })
}

pub(super) async fn log_in(
    connection: &Connection,
    url: &str,
    token_file: Option<&Path>,
) -> anyhow::Result<()> {
    ensure!(connection.server.is_none(), "give the server once, without --server");
    let server = parse_server(url).map_err(|problem| anyhow!("the server {problem}"))?;
    let folder = folder().context("set HOME, so that there is a place to keep the token")?;
    let read = |file: &Path| {
        anyhow::Ok(secrets::read("token", Some(file), None)?.map(|token| Secret::new(token.trim())))
    };
    let mut api = Api::at(
        connection,
        server,
        token_file.map_or_else(|| Ok(token_from_environment()?), read)?,
        "what was given",
    )?;
    let identity: Identity = match api.get("session").await {
        Err(ClientError::Refused { status: 401, .. }) if api.token.is_none() => {
            api.token = read(Path::new("-"))?;
            api.get("session").await?
        }
        result => result?,
    };
    let login = Login { server: api.server.clone(), token: api.token.clone() };
    let save = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // Only its owner can read a temporary file, from the moment that it exists.
        let mut file = NamedTempFile::new_in(&folder)?;
        writeln!(file, "{}", exposed_json(&login))?;
        anyhow::Ok(file.persist(folder.join(FILE))?)
    };
    save().with_context(|| format!("cannot save the token in {}", folder.display()))?;
    api.print(&identity, |it| {
        escaped(&format!("Commands now go to {} as {}, with the role {}.", login.server, it.name, it.role))
    })
}

pub(super) fn log_out() -> anyhow::Result<()> {
    match folder().map_or(Err(ErrorKind::NotFound.into()), |folder| fs::remove_file(folder.join(FILE))) {
        Ok(()) => Ok(print("The server and its token are forgotten. The token itself stays valid.")?),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(print("No login was saved.")?),
        Err(error) => Err(error).context("cannot remove the saved login"),
    }
}
