//! Mistakes that tests plant in the real rules, to show that the simulation's checks can fail.
//! Only this crate's own tests are compiled with them.

use std::{cell::Cell, sync::Arc};

use postroad_model::{Class, QueueName, internal::listed};

use crate::{Change, Commit, Overlay, QueueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    /// The pipeline answers as soon as it has appended.
    AnswerBeforeDurable,
    /// The pipeline asks the log for no sync.
    NoSync,
    /// The overlay forgets a commit when it is appended, before the store shows it.
    OverlayForgetsEarly,
    /// Every transfer looks new to the computer that gets it.
    NoDuplicateFilter,
    /// A target forgets at each start which transactional messages it has had.
    LanesNotStored,
    /// The pipeline leaves reports to a commit of their own.
    ReportOutsideCommit,
    /// A session whose connection is lost does not close its readers.
    LostReadersStayOpen,
    /// A session lets its client settle a message that it has given back.
    HoldsAfterRelease,
    /// A replica's store applies every entry, whatever its epoch and number.
    NoPositionCheck,
    /// A leader that has been replaced is taken for any other run of its computer.
    DeposedLeaderServed,
    /// A dead letter is stored without its headers.
    DeadLettersLoseHeaders,
    /// A target adds a delay to the time of the send, as the source's clock showed it.
    DelayByWallClock,
    /// A delay ends when its own countdown does, even before that of an earlier message.
    DelaysNotKeptInOrder,
    /// A topic takes every message to fit every subscriber.
    NoFilters,
    /// A topic stores all copies but the last.
    LastCopyLost,
    /// Topics look for a loop only once a message has passed three of them.
    TopicsLoop,
    /// A commit stores its sends from the last to the first.
    SendsReversed,
    /// A group's next message is handed out while a reader holds another.
    GroupNotHeld,
    /// A message that has failed leaves its group.
    RetryLosesPlace,
    /// A message that goes to a subqueue after failing still counts as held.
    PoisonHoldsGroup,
    /// The ledger takes a plugin's answer although the state that it read has changed.
    StaleAnswersTaken,
    /// The ledger keeps what a plugin wrote for a message that it refuses.
    StateOfRefusedKept,
    /// The pipeline leaves the state of plugins to a commit of its own.
    StateOutsideCommit,
    /// The same for the copies that plugins have ordered.
    CopyOutsideCommit,
    /// The later jobs of an origin do not wait for one that is held for plugins.
    HeldJobOvertaken,
}

thread_local! {
    static PLANTED: Cell<Option<Bug>> = const { Cell::new(None) };
}

/// Plants a bug for this thread, or removes it.
pub(crate) fn plant(bug: Option<Bug>) {
    PLANTED.set(bug);
}

pub(crate) fn any() -> bool {
    PLANTED.get().is_some()
}

pub(crate) fn is(bug: Bug) -> bool {
    PLANTED.get() == Some(bug)
}

/// The topics that a message has passed, and those of them that the search for a loop sees.
pub(crate) fn forget_topics(passed: Vec<QueueName>) -> (Vec<QueueName>, Vec<QueueName>) {
    let seen = if is(Bug::TopicsLoop) && passed.len() < 3 { Vec::new() } else { passed.clone() };
    (passed, seen)
}

pub(crate) fn lose_copy<T>(mut copies: Vec<T>) -> Vec<T> {
    copies.pop_if(|_| is(Bug::LastCopyLost));
    copies
}

/// Whether a bug leaves a change to a commit of its own.
fn is_left_out(change: &Change) -> bool {
    match (PLANTED.get(), change) {
        (Some(Bug::ReportOutsideCommit), Change::Put(_, stored)) => {
            stored.envelope.class == Class::REPORT && stored.trip.hops == 0
        }
        (Some(Bug::CopyOutsideCommit), Change::Put(_, stored)) => {
            stored.envelope.draft.property_list.copy_of().is_some()
        }
        (Some(Bug::StateOutsideCommit), Change::PutRecord(_, key, _)) => key.starts_with("plugin/"),
        _ => false,
    }
}

/// What the bugs make of a commit that the overlay has just closed.
pub(crate) fn spoil(mut commit: Commit, overlay: &mut Overlay) -> Commit {
    commit.sync &= !is(Bug::NoSync);
    if is(Bug::OverlayForgetsEarly) {
        overlay.forget_through(commit.number);
    }
    for change in commit.changes.iter_mut().filter(|_| is(Bug::DeadLettersLoseHeaders)) {
        if let Change::Put(key, stored) = change
            && key.queue == QueueId::DeadLetter
        {
            let envelope = Arc::make_mut(&mut Arc::make_mut(stored).envelope);
            envelope.draft.property_list.write(listed::HEADERS, None);
        }
    }
    if !commit.changes.iter().all(is_left_out) {
        for change in commit.changes.extract_if(.., |change| is_left_out(change)) {
            overlay.push(change);
            overlay.require_sync();
        }
    }
    commit
}
