//! Mistakes that tests plant in a debug build, to show that the chaos test can fail. A release
//! build has none.

use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub(crate) enum Bug {
    /// The leader counts a follower as having what was only sent to it.
    AnswerBeforeQuorum,
    /// The log tells the engine of an append before it is synced.
    EarlyCallback,
    /// The store takes any commit, even one that is not the next.
    NoFence,
    /// The log is purged of what the store has not synced.
    PurgeBeforeSync,
}

pub(crate) fn is(bug: Bug) -> bool {
    static PLANTED: LazyLock<String> =
        LazyLock::new(|| std::env::var("PLANTED_REPLICA_BUG").unwrap_or_default());
    let name = match bug {
        Bug::AnswerBeforeQuorum => "answer-before-quorum",
        Bug::EarlyCallback => "early-callback",
        Bug::NoFence => "no-fence",
        Bug::PurgeBeforeSync => "purge-before-sync",
    };
    cfg!(debug_assertions) && *PLANTED == name
}
