//! What the offline tools do with a data directory's files.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use postroad_model::{Error, ErrorKind, Result, error, refuse};

use crate::{DataDirectory, Keyring, identity::shown};

/// Takes the directory of a computer that is not running.
pub(super) fn stopped(data: &Path) -> Result<(DataDirectory, Keyring)> {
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

/// Removes a directory when dropped, unless it has been renamed or kept by then.
pub(super) struct Unfinished(pub(super) PathBuf);

impl Drop for Unfinished {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).ok();
    }
}

pub(super) fn sync_directory(path: &Path) -> Result<()> {
    File::open(path).and_then(|directory| directory.sync_all()).map_err(cannot("write", path))
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| error!(Io, "cannot {verb} {}: {cause}; check the disk and its owner", shown(path))
}
