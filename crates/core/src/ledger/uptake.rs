//! How far a computer has got with what a peer brings.

use crate::records::Holder;

#[derive(Debug)]
pub(super) enum Uptake {
    /// It has taken charge of the message: stored it, now or before, or dealt with it.
    Done,
    /// The message was only offered, and must come. It will count toward this quota, or be refused.
    Wanted(Option<Holder>),
}
