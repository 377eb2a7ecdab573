//! Copies the database while it is in use.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, bail};
use hookshelf_shared::settings::Settings;
use hookshelf_shared::store::Database;
use tempfile::NamedTempFile;

use crate::logging::announce;

pub fn run(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    let (source, shown) = (&settings.db_path, file.display());
    if !source.is_file() {
        bail!("there is no database at {}; set HOOKSHELF_DB_PATH to the one in use", source.display());
    }
    if file.symlink_metadata().is_ok() {
        bail!("{shown} exists already; name a new file");
    }
    let copy = || -> anyhow::Result<()> {
        let file = std::path::absolute(file)?;
        let folder = file.parent().unwrap_or(&file);
        // Only a whole copy ever has the name that was asked for. A temporary file is its owner's alone.
        let partial = NamedTempFile::with_prefix_in(".hookshelf-backup-", folder)?;
        Database::back_up(source, partial.path())?;
        partial.as_file().sync_all()?;
        partial.persist_noclobber(&file)?;
        Ok(File::open(folder)?.sync_all()?)
    };
    copy().with_context(|| format!("cannot copy {} to {shown}", source.display()))?;
    announce(&format!("backed up to {shown}"));
    Ok(())
}
