//! Bringing a store of format 1 to the present format. Nothing else knows the old forms.
//!
//! 1. [`begin`] reads the whole store without changing it, so that damage or a lack of room is
//!    refused while the earlier release can still run. It then stores a [`Plan`] and raises the
//!    format, and from there on that release refuses the store.
//! 2. A [`Migration`] goes through the list in [`steps`]. It rewrites records in place, a piece
//!    at a time, and notes in the plan how far it is.
//! 3. The plan is removed.
//!
//! A step leaves alone what it has rewritten already. So it is safe to do a piece twice after a
//! crash, and [`migrated`] can show any record in its new form without anything being written.

mod clock;
mod format_1;
mod plan;
mod preparation;
mod progress;
mod records;
mod rewriting;
mod room;
mod srmp;
mod steps;

pub(crate) use self::{
    plan::Plan,
    preparation::{begin, preview, refuse_leftovers},
    progress::Progress,
    rewriting::{Migration, Sizes},
    steps::{Record, additions, migrated},
};
