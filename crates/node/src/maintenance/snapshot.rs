//! A running computer's store as of one moment, for a backup to copy at leisure.

use std::{fs, path::Path, sync::Arc};

use postroad_model::Result;

use super::Unfinished;
use crate::shared::{Shared, stopping};

const PREFIX: &str = "snapshot-";

/// A directory beside the store, of links to its files. It pins their space until it is dropped.
pub(crate) struct Snapshot {
    pub(crate) name: String,
    _files: Unfinished,
}

impl Snapshot {
    pub(crate) async fn take(shared: &Arc<Shared>) -> Result<Self> {
        let (name, copying) = (format!("{PREFIX}{}", shared.next_serial()), shared.clone());
        let taking = shared.tasks.spawn_blocking(move || {
            let files = Unfinished(copying.store.path().with_file_name(&name));
            copying.store.checkpoint(&files.0)?;
            Ok(Self { name, _files: files })
        });
        taking.await.map_err(|_| stopping())?
    }
}

/// Removes those that a crash left in a data directory.
pub(super) fn remove_all(data: &Path) {
    for entry in fs::read_dir(data).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
