//! The messages of one priority in one section: a window in memory, and a count of the rest.

use std::{
    collections::BTreeMap,
    ops::{ControlFlow, RangeInclusive},
};

use super::pages::Visit;
use crate::{Entry, Section, Summary};

pub(super) type BandKey = (Section, usize);

#[derive(Debug, Default)]
pub(super) struct Band {
    pub(super) window: BTreeMap<u64, Entry>,
    /// How many more are only in the store.
    pub(super) stored: u64,
    /// Where those lie. Any before `from` have expired or are covered by a sweep, and no read wants
    /// them. Any that the store shows after `last` have not been announced yet.
    pub(super) from: u64,
    pub(super) last: u64,
}

impl Band {
    pub(super) fn recover(summary: &Summary) -> Self {
        let &Summary { messages, first, last, .. } = summary;
        Self { window: BTreeMap::new(), stored: messages, from: first, last }
    }

    pub(super) fn len(&self) -> u64 {
        self.window.len() as u64 + self.stored
    }

    /// Where to look in the store, unless the window has all that can be read.
    pub(super) fn rest(&self) -> Option<RangeInclusive<u64>> {
        (self.stored > 0 && self.from <= self.last).then_some(self.from..=self.last)
    }

    /// Whether the window has this many messages before any that is not in it, or has all.
    pub(super) fn has_front(&self, count: usize) -> bool {
        self.rest().is_none() || self.window.range(..self.from).nth(count - 1).is_some()
    }

    pub(super) fn leave_in_store(&mut self, lookup: u64) {
        self.from = if self.rest().is_some() { self.from.min(lookup) } else { lookup };
        self.last = if self.stored > 0 { self.last.max(lookup) } else { lookup };
        self.stored += 1;
    }

    /// Whether an entry that a scan has found, and that nobody holds, is one of the `stored`.
    pub(super) fn counts_as_stored(&self, lookup: u64) -> bool {
        self.stored > 0 && lookup <= self.last && !self.window.contains_key(&lookup)
    }
}

/// Visits a window's entries and a scan's as one list. Both come in the order of `is_before`, and
/// the scan, which begins at `start`, is made only if the visit gets that far.
pub(super) fn merge<'a>(
    window: impl Iterator<Item = (&'a u64, &'a Entry)>,
    start: Option<u64>,
    is_before: impl Fn(u64, u64) -> bool,
    scan: impl FnOnce(Visit<'_>),
    visit: Visit<'_>,
) -> ControlFlow<()> {
    let mut window = window.peekable();
    let mut visit_window_before = |bound: Option<u64>, visit: Visit<'_>| {
        while let Some((lookup, entry)) =
            window.next_if(|(lookup, _)| bound.is_none_or(|bound| is_before(**lookup, bound)))
        {
            visit(*lookup, entry)?;
        }
        ControlFlow::Continue(())
    };
    if start.is_some() {
        visit_window_before(start, visit)?;
        let mut flow = ControlFlow::Continue(());
        scan(&mut |lookup, entry| {
            flow = visit_window_before(Some(lookup), visit);
            if flow.is_continue() {
                flow = visit(lookup, entry);
            }
            flow
        });
        flow?;
    }
    visit_window_before(None, visit)
}

/// What two ranges share. It may be empty.
pub(super) fn within(
    one: &RangeInclusive<u64>,
    other: &RangeInclusive<u64>,
) -> RangeInclusive<u64> {
    *one.start().max(other.start())..=*one.end().min(other.end())
}
