//! Mistakes that tests plant in the real rules, to show that the simulation's checks can fail.
//! Only this crate's own tests are compiled with them.

use std::cell::Cell;

use postroad_model::Class;

use crate::{Change, Commit, Overlay};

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

/// What the bugs make of a commit that the overlay has just closed.
pub(crate) fn spoil(mut commit: Commit, overlay: &mut Overlay) -> Commit {
    commit.sync &= !is(Bug::NoSync);
    if is(Bug::OverlayForgetsEarly) {
        overlay.forget_through(commit.number);
    }
    let is_report = |change: &Change| {
        matches!(change, Change::Put(_, stored)
            if stored.envelope.class == Class::REPORT && stored.trip.hops == 0)
    };
    if is(Bug::ReportOutsideCommit) && !commit.changes.iter().all(is_report) {
        for report in commit.changes.extract_if(.., |change| is_report(change)) {
            overlay.push(report);
            overlay.require_sync();
        }
    }
    commit
}
