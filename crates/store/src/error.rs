//! The store's errors, each with its way out.

use std::{fmt::Display, path::Path};

use postroad_model::{Error, error};

/// RocksDB tells of a full disk only in the system's words.
pub(crate) const NO_SPACE: &str = "No space left";

/// An error that reports damage, with its cure.
pub fn damage(cause: impl Display) -> Error {
    error!(
        Storage,
        [SalvageStore],
        "{cause}; restore a backup, or keep what can be read with `postroad check --salvage`"
    )
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    damage(format_args!("the store is damaged ({cause})"))
}

/// For a record of an earlier format in a store that is not marked as needing a migration.
pub(crate) fn unmigrated() -> Error {
    error!(
        UnsupportedVersion,
        "the store holds records of format 1 and is not marked so, since an unreleased build wrote it or it has lost a file; write 1 into the file store/FORMAT, and the next start migrates it"
    )
}

pub(crate) fn unopenable(path: &Path, cause: impl Display) -> Error {
    let words = format!("cannot open the store in {}: {cause}", path.display());
    if words.contains(NO_SPACE) {
        error!(Storage, "{words}; free some space on its disk")
    } else if words.contains("Permission denied") {
        error!(Storage, "{words}; run as the owner of all its files")
    } else {
        damage(words)
    }
}

pub(crate) fn unreadable(cause: impl Display) -> Error {
    failed("read", cause, "check the disk, then run `postroad check`")
}

/// Once a compaction has met damage, RocksDB refuses every write for that reason.
pub(crate) fn unwritable(cause: impl Display) -> Error {
    failed("write to", cause, "check the disk and start the computer again")
}

fn failed(doing: &str, cause: impl Display, remedy: &str) -> Error {
    let words = format!("cannot {doing} the store: {cause}");
    match cause.to_string().starts_with("Corruption") {
        true => damage(words),
        false => error!(Storage, "{words}; {remedy}"),
    }
}
