//! A running computer's store as of one moment, for a backup to copy at leisure.

use std::{fs, path::Path};

use postroad_model::Result;
use postroad_store::Store;

use super::files::Unfinished;

const PREFIX: &str = "snapshot-";

/// A directory beside the store, of hard links to its files. It pins their space until it is
/// dropped.
pub(crate) struct Snapshot {
    pub(crate) name: String,
    _files: Unfinished,
}

impl Snapshot {
    pub(crate) fn take(store: &Store) -> Result<Self> {
        let name = format!("{PREFIX}{}", rand::random::<u64>());
        let files = Unfinished(store.path().with_file_name(&name));
        store.checkpoint(&files.0)?;
        Ok(Self { name, _files: files })
    }
}

/// Removes those that a crash left in a data directory.
pub(crate) fn remove_snapshots(data: &Path) {
    for entry in fs::read_dir(data).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
