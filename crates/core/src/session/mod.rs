//! The rules of one client's session: who it is, what it may read, and which messages it holds.
//!
//! [`identify`] judges the greeting. A [`Session`] then takes the client's requests, the queues'
//! answers and each new view, and returns proposals for the ledger, commands for queues, and
//! replies. Its driver only moves these, and the bytes.
//!
//! A read goes from the session to its queue, which finds lookup ids, and back. The session then
//! notes that its client holds them, and the driver loads the messages. A subscription is a client
//! that keeps such reads waiting. Cursors are kept by the queue, since they move with its messages.

mod batcher;
mod commands;
mod delivery;
mod greeting;
mod machine;
mod output;
mod readers;
mod resources;
mod sharing;

pub use self::{
    batcher::{Batcher, Submission, replies},
    commands::{Command, Found, OpenReader, PendingRead},
    delivery::{Delivery, Progress, messages},
    greeting::{Credential, Entrance, SignIn, identify},
    machine::{Ending, Session},
    output::{CREDIT, Output},
    resources::{Resources, STAGING_BYTES, StagingRoom},
    sharing::{InOrder, Sharing},
};
