//! Mistakes that tests plant in a debug build, to show that the chaos test can fail. A release
//! build has none.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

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

/// Whether to refuse this commit, as the engine does when a lease lapses for a moment. That is no
/// mistake, but too rare for a test to wait for. The variable says how many commits there are to each.
pub(crate) fn refuses() -> bool {
    static EVERY: LazyLock<Option<u64>> =
        LazyLock::new(|| std::env::var("PLANTED_REPLICA_REFUSALS").ok()?.parse().ok());
    static COMMITS: AtomicU64 = AtomicU64::new(1);
    cfg!(debug_assertions)
        && EVERY.is_some_and(|it| COMMITS.fetch_add(1, Relaxed).is_multiple_of(it))
}
