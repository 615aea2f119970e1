//! The commands that send, read and repair messages.

mod bulk;
mod draft;
mod outcomes;
mod outlet;
mod read;
mod receive;
mod repair;
mod send;
mod socket;
mod transfer;

use std::time::Duration;

pub(crate) use self::{
    read::Peek,
    receive::Receive,
    repair::{Move, Requeue},
    send::Send,
    transfer::{Export, Import, LINE_BYTES as EXPORTED_LINE_BYTES, exported},
};

/// The most messages fetched, written and confirmed together.
const BATCH_MESSAGES: usize = 1024;
/// How long a command has, after a signal, to finish what is under way.
const STOP_GRACE: Duration = Duration::from_secs(5);
