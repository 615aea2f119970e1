//! Errors that mean that a replica's files cannot be trusted, so that it must not vote.

use std::{fmt::Display, io};

use postroad_model::{Error, Hint, error};

const CURE: &str = "make it a replica again with `postroad serve --join FILE`, with its invite or one from `postroad replica invite`, or, only if most replicas are lost for good, run `postroad replica recover`";

pub(crate) fn unfit(cause: impl Display) -> Error {
    unfit_as(format_args!("this replica cannot take part, as {cause}"))
}

/// For the [cause](Error::cause) of an earlier such error.
pub(crate) fn unfit_as(cause: impl Display) -> Error {
    error!(Storage, [RejoinReplica], "{cause}; {CURE}")
}

/// Whether an error of the store or of a replica reports damage.
pub fn is_damage(error: &Error) -> bool {
    matches!(error.hints(), [Hint::SalvageStore | Hint::RejoinReplica])
}

/// A replica has a better cure for a damaged store than a lone computer has.
pub fn for_replica(error: Error) -> Error {
    if error.hints() == [Hint::SalvageStore] { unfit(error.cause()) } else { error }
}

pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// For a failure to use the replica's own files.
pub(crate) fn of_files(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => {
            unfit(format_args!("its log is damaged ({cause})"))
        }
        _ => error!(Storage, "cannot use the replica's log: {cause}; check the disk and its owner"),
    }
}
