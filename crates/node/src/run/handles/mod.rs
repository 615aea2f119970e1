//! The ways to the parts of a run. They stand below all the parts, so that two which talk to each
//! other need not import each other.

mod failure;
mod latest;
mod loader;
mod mailboxes;
mod messages;
mod ticket;
mod writer;

pub(crate) use self::{
    failure::RunFailure,
    latest::Latest,
    loader::{Loaded, Loader},
    mailboxes::{Mailboxes, ask, tell},
    messages::{ComputerMessage, OutgoingMessage, QueueMessage},
    ticket::{Credit, Outbound, ReadTicket},
    writer::{Completion, Inbox, Input, Pace, Writer},
};
