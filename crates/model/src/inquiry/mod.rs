//! What plugins are asked, and what they answer. The rules and the plugins' host share these.

mod question;
mod state;
mod verdict;

pub use self::{
    question::{Hop, Interests, Interrupted, Passage, Subject},
    state::{Access, Slot, State, StateError, StateKey},
    verdict::{COPIES, CopyOrder, Edit, Refusal, ReportOrder, Routing, Tally, Verdict},
};
