//! Internal to Postroad: its rules, as synchronous state machines.
//!
//! Each machine takes events and the time, and returns what should happen. None reads a clock,
//! touches a disk or depends on the order of a hash map, so a simulation replays them exactly. A
//! machine's *driver* is the code that feeds it and carries out what it returns: `node`, or the
//! simulation. A *ticket* is a value that a driver passes in with a request and gets back with the
//! answer, so that it knows whom to reply to.
//!
//! - [`Ledger`] decides every change to stored state, one [`Commit`] at a time.
//! - [`pipeline::Pipeline`] batches its decisions, and announces them once they are durable.
//! - [`inquiry`] asks plugins, whose answers the ledger then carries out.
//! - [`Queue`] orders the messages of a queue or journal, and hands them to readers.
//! - [`Outgoing`] moves the messages for one remote queue to the next hop.
//! - [`index`] keeps the front of either kind of queue in memory, and reads the rest from the store.
//! - [`Computer`] keeps the links up and the computer's directory record current.
//! - [`dispatch::Dispatch`] starts and stops those queues, and hands them their events.
//! - [`calls`] says who may make each call, and answers those that only read.
//! - [`audit`] says what is recorded of each administrative act.
//! - [`session::Session`] knows what one client may read, and which messages it holds.
//! - [`setup`] says what each computer should have, and how far it is from that.
//! - [`replicas`] says which commits a replica applies, who votes, and how much log to keep.
//! - [`clock::Clock`] keeps the steady time that the others are given.

pub mod audit;
pub mod calls;
pub mod clock;
pub mod cluster;
pub mod dispatch;
mod event;
pub mod index;
pub mod inquiry;
pub mod ledger;
pub mod outgoing;
mod pending_removals;
pub mod pipeline;
#[cfg(test)]
mod planted;
pub mod policy;
pub mod queue;
mod recent_bodies;
mod recovery;
pub mod replicas;
mod return_tag;
pub mod search;
pub mod session;
pub mod setup;
mod span;
mod state;
mod sweeps;
#[cfg(test)]
mod tests;

pub use cluster::Computer;
pub use event::{Event, Notice, Parting, ReaderId};
pub use ledger::Ledger;
pub use outgoing::Outgoing;
pub use queue::Queue;
pub use recovery::{Machines, Recovery};
pub use span::{Journaled, Span, SpanKind};
pub use state::{
    access::Access,
    catalog::{Catalog, Rules},
    commit::{
        BANDS, Change, Commit, Disk, Due, Entry, GroupHash, Key, LastBody, QueueId, Scale, Stage,
        Stored, Table, band_of,
    },
    follow_ups::PendingFollowUps,
    overlay::Overlay,
    records::{self, Refusal},
    sequence::SequenceRecord,
    summary::{Group, Section, Summary},
    sweep::{Sweep, SweepAction},
    tokens,
    view::{LocalQueue, Place, View},
};
