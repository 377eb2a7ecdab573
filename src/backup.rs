//! Copies the database to a file while it is in use, and loads such a file.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use hookshelf_process::settings::Settings;
use hookshelf_store::{Copied, Database, Location};
use tempfile::NamedTempFile;

use crate::client::remark;
use crate::logging::announce;

const BETWEEN_REPORTS: Duration = Duration::from_secs(2);

pub(crate) fn back_up(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    let (source, shown) = (Location::of(settings), file.display());
    if matches!(&source, Location::File(path) if !path.is_file()) {
        bail!("there is no database at {source}; set HOOKSHELF_DB_PATH to the one in use");
    }
    if file.symlink_metadata().is_ok() {
        bail!("{shown} exists already; name a new file");
    }
    let copied = match &source {
        Location::File(path) => copy_file(path, file),
        Location::Server(_) => {
            Database::copy(&source, &Location::File(file.into()), progress()).map_err(Into::into)
        }
    };
    copied.with_context(|| format!("cannot copy {source} to {shown}"))?;
    announce(&format!("backed up to {shown}"));
    Ok(())
}

/// The copy keeps the file's format, so that the release which is running can read it.
fn copy_file(source: &Path, file: &Path) -> anyhow::Result<()> {
    let file = std::path::absolute(file)?;
    let folder = file.parent().unwrap_or(&file);
    // Write to a temporary file, which only its owner can read, so that a partial copy never has the final name.
    let partial = NamedTempFile::with_prefix_in(".hookshelf-backup-", folder)?;
    Database::back_up(source, partial.path())?;
    partial.as_file().sync_all()?;
    partial.persist_noclobber(&file)?;
    Ok(File::open(folder)?.sync_all()?)
}

pub(crate) fn restore(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    let (target, shown) = (Location::of(settings), file.display());
    if !file.is_file() {
        bail!("there is no file {shown}");
    }
    if settings.is_throwaway() {
        bail!("HOOKSHELF_DB_PATH=:memory: would discard what is restored; name a file");
    }
    remark(&format!("Restoring {shown} into {target}"));
    Database::copy(&Location::File(file.into()), &target, progress())
        .with_context(|| format!("cannot restore {shown} into {target} ({})", target.setting()))?;
    announce(&format!("restored into {target}"));
    Ok(())
}

fn progress() -> impl FnMut(Copied) {
    let mut reported_at = Instant::now();
    move |Copied { table, rows }| {
        if reported_at.elapsed() > BETWEEN_REPORTS {
            remark(&format!("Copied {rows} rows of the table {table}"));
            reported_at = Instant::now();
        }
    }
}
