//! The store's errors, each with its way out.

use std::{fmt::Display, path::Path};

use postroad_model::{Error, error};

/// How an error that reports damage ends.
pub const CURE_FOR_DAMAGE: &str =
    "restore a backup, or keep what can be read with `postroad check --salvage`";

/// RocksDB tells of a full disk only in the system's words.
pub(crate) const NO_SPACE: &str = "No space left";

pub(crate) fn damaged(cause: impl Display) -> Error {
    error!(Storage, "the store is damaged ({cause}); {CURE_FOR_DAMAGE}")
}

/// For a record of an earlier format in a store that is not marked as needing a migration.
pub(crate) fn unmigrated() -> Error {
    error!(
        UnsupportedVersion,
        "the store holds records of format 1 and is not marked so, since an unreleased build wrote it or it has lost a file; write 1 into the file store/FORMAT, and the next start migrates it"
    )
}

pub(crate) fn unopenable(path: &Path, cause: impl Display) -> Error {
    let remedy = match cause.to_string() {
        words if words.contains(NO_SPACE) => "free some space on its disk",
        words if words.contains("Permission denied") => "run as the owner of all its files",
        _ => CURE_FOR_DAMAGE,
    };
    error!(Storage, "cannot open the store in {}: {cause}; {remedy}", path.display())
}

pub(crate) fn unreadable(cause: impl Display) -> Error {
    let remedy = unless_damaged(&cause, "check the disk, then run `postroad check`");
    error!(Storage, "cannot read the store: {cause}; {remedy}")
}

/// Once a compaction has met damage, RocksDB refuses every write for that reason.
pub(crate) fn unwritable(cause: impl Display) -> Error {
    let remedy = unless_damaged(&cause, "check the disk and start the computer again");
    error!(Storage, "cannot write to the store: {cause}; {remedy}")
}

fn unless_damaged(cause: &impl Display, remedy: &'static str) -> &'static str {
    if cause.to_string().starts_with("Corruption") { CURE_FOR_DAMAGE } else { remedy }
}
