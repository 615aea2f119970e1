//! The order of a front door's session, which carries the requests of many callers.
//!
//! Those are unrelated, so one that waits for plugins must not hold up the rest. But closing a
//! reader gives its messages back, which must not overtake a commit that settles them.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use crate::{ReaderId, ledger::Proposal};

/// Tells which proposals of such a session keep its origin. The others have none.
#[derive(Debug, Default)]
pub struct Sharing {
    commits: Vec<Weak<BTreeSet<ReaderId>>>,
}

/// Keep it until its proposal is decided.
#[derive(Debug)]
pub struct InOrder {
    _readers: Arc<BTreeSet<ReaderId>>,
}

impl Sharing {
    /// `None` if the proposal may overtake all before it, and be overtaken.
    pub fn place(&mut self, proposal: &Proposal) -> Option<InOrder> {
        let readers = match proposal {
            // Work that sends nothing never waits for plugins.
            Proposal::Work(work) if !work.sends.is_empty() && !work.settlements.is_empty() => {
                let readers = Arc::new(work.settlements.iter().map(|it| it.reader).collect());
                self.commits.retain(|commit| commit.strong_count() > 0);
                self.commits.push(Arc::downgrade(&readers));
                readers
            }
            Proposal::CloseReader { reader, .. } => {
                self.commits.iter().filter_map(Weak::upgrade).find(|it| it.contains(reader))?
            }
            _ => return None,
        };
        Some(InOrder { _readers: readers })
    }
}
