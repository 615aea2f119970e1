//! The free disk that a migration needs.

use std::path::Path;

use postroad_model::{Error, Result, error, refuse, text};

use crate::{error::NO_SPACE, space::unused_bytes};

/// What RocksDB claims for a new log before it writes there, and a little more.
const LEAST_BYTES: u64 = 24 << 20;
/// The most that is needed: room for one piece in the log, again in a table file, and for the
/// compaction that removes its old copy. It is below the default `--disk-floor`, so a computer that
/// has kept to that has enough.
const MOST_BYTES: u64 = 192 << 20;

/// Refuses to begin without room. `stored_bytes` is the size of all records, uncompressed.
pub(super) fn check_before(store: &Path, stored_bytes: u64) -> Result<()> {
    let (needed, unused) = ((LEAST_BYTES + 3 * stored_bytes).min(MOST_BYTES), unused_bytes(store)?);
    if unused < needed {
        refuse!(
            DiskFull,
            "migrating the store in {} needs {} of free disk, and there are {}; free some and try again, or go on with the earlier release, since nothing was changed",
            store.display(),
            text::size(needed),
            text::size(unused)
        );
    }
    Ok(())
}

/// Stops before a write would fill the disk, whose room something else may have used meanwhile.
pub(super) fn check_for_write(store: &Path, bytes: u64) -> Result<()> {
    if unused_bytes(store)? < 2 * bytes { Err(filled_up(store)) } else { Ok(()) }
}

/// Says plainly that the disk is full, if that is why a write of the migration failed.
pub(super) fn explain(store: &Path, cause: Error) -> Error {
    if cause.message().contains(NO_SPACE) { filled_up(store) } else { cause }
}

fn filled_up(store: &Path) -> Error {
    error!(
        DiskFull,
        "the disk of the store in {} has filled up during its migration; free {} and try again, and it goes on where it stopped",
        store.display(),
        text::size(MOST_BYTES)
    )
}
