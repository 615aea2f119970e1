//! The actors, each around one of core's machines, and what starts them.

mod alarm;
mod computer;
mod dispatcher;
mod outgoing;
mod queue;

pub(super) use self::{
    computer::ComputerActor,
    dispatcher::{Dispatcher, Queues},
    outgoing::OutgoingHandles,
};
