//! Asking plugins, which happens on threads of their own and never while the ledger decides.
//!
//! A proposal reaches the ledger with the [`Answers`] to its questions. The ledger takes them only
//! if the plugins are still the same, and so is what they read of their state. Otherwise the
//! pipeline holds the proposal, and has it asked about in a [`Round`].

mod answers;
mod question;
mod round;

pub use self::{answers::Answers, round::Round};
pub(crate) use self::{
    question::{Question, Questions, Step, Which},
    round::Case,
};
