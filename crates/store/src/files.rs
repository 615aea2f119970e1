//! The plain files beside RocksDB's own, and above all the one that names the store's format.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
};

use postroad_model::{Result, refuse};

use crate::error::unreadable;

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 2;
/// A plain file, so that a newer store is refused before RocksDB touches it. A new store gets it
/// last, so a store that has it and lacks other files has lost them, and is not made anew.
pub(crate) const FORMAT_FILE: &str = "FORMAT";

/// The format of the store in a directory, or None if it has none yet. A later one is refused.
pub fn read_format(store: &Path) -> Result<Option<u32>> {
    let Some(text) = read(store, FORMAT_FILE).map_err(unreadable)? else { return Ok(None) };
    match String::from_utf8_lossy(&text).trim().parse::<u32>() {
        Ok(format @ 1..=FORMAT) => Ok(Some(format)),
        Ok(format) if format > FORMAT => refuse!(
            UnsupportedVersion,
            "the store in {} has format {format} and this Postroad reads up to format {FORMAT}; upgrade it",
            store.display()
        ),
        _ => refuse!(
            Storage,
            "{} holds no format number; put that file back from a backup or another computer",
            store.join(FORMAT_FILE).display()
        ),
    }
}

pub(crate) fn write_format(store: &Path) -> io::Result<()> {
    replace(store, FORMAT_FILE, format!("{FORMAT}\n").as_bytes())?;
    // The store's directory may be new.
    sync_directory(&store.join(".."))
}

/// None if there is no such file.
pub(crate) fn read(store: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    match fs::read(store.join(name)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

/// Replaces a file, wholly or not at all, and returns the new one once it is safe.
pub(crate) fn replace(store: &Path, name: &str, content: &[u8]) -> io::Result<File> {
    let unfinished = store.join(name).with_extension("new");
    let mut file = File::create(&unfinished)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(unfinished, store.join(name))?;
    sync_directory(store)?;
    Ok(file)
}

pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
