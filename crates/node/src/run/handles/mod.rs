//! The handles by which the parts of a run reach each other. They import none of the parts, so two
//! parts that talk to each other form no cycle of imports.

mod changes;
mod failure;
mod latest;
mod loader;
mod mailboxes;
mod messages;
mod pages;
mod pending_act;
mod ticket;
mod writer;

pub(crate) use self::{
    changes::Changes,
    failure::RunFailure,
    latest::Latest,
    loader::{Loaded, Loader},
    mailboxes::{Mailboxes, ask, gather, tell},
    messages::{ComputerMessage, OutgoingMessage, QueueMessage, Routed},
    pages::StorePages,
    pending_act::{PendingAct, Progress},
    ticket::{Credit, Outbound, ReadTicket},
    writer::{Completion, Inbox, Input, Pace, Writer},
};
