//! Founding, checking, salvaging, backing up and restoring a data directory. All of it blocks on the disk.

mod backup;
mod check;
mod found;
pub(crate) mod ids;
mod lost_past;
mod snapshot;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use postroad_core::{Change, Table, records};
use postroad_model::{Error, ErrorKind, Result, Warning, error, refuse};
use postroad_store::Store;

use self::lost_past::{NOTE, fresh_start};
pub(crate) use self::snapshot::Snapshot;
pub use self::{
    backup::{Backup, Restored, back_up, restore},
    check::{Verdict, check, salvage},
    found::found,
    lost_past::Credentials,
};
use crate::{DataDirectory, Keyring, identity::shown};

/// Takes the directory of a computer that is not running.
fn stopped(data: &Path) -> Result<(DataDirectory, Keyring)> {
    let Some(keyring) = Keyring::stored(data)? else {
        refuse!(
            InvalidArgument,
            "{} holds no computer; name its directory with --data",
            shown(data)
        )
    };
    let directory = DataDirectory::lock(data).map_err(|cause| match cause.kind() {
        ErrorKind::DirectoryInUse => {
            error!(DirectoryInUse, "the computer in {} is running; stop it first", shown(data))
        }
        _ => cause,
    })?;
    Ok((directory, keyring))
}

/// Clears what the last run or a repair left behind, and returns what this start must report.
pub(crate) fn begin_run(directory: &DataDirectory, store: &Store) -> Result<Option<Warning>> {
    snapshot::remove_all(directory.path());
    let Some(note) = store.history(NOTE)? else { return Ok(None) };
    let changes = vec![Change::DeleteRecord(Table::History, NOTE.into())];
    store.write(&changes, false)?;
    records::decode(NOTE, &note).map(Some)
}

/// Removes a directory when dropped, unless it has been renamed or kept by then.
struct Unfinished(PathBuf);

impl Drop for Unfinished {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).ok();
    }
}

fn sync_directory(path: &Path) -> Result<()> {
    File::open(path).and_then(|directory| directory.sync_all()).map_err(cannot("write", path))
}

fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| error!(Io, "cannot {verb} {}: {cause}; check the disk and its owner", shown(path))
}
