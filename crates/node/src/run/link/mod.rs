//! Links: one QUIC connection to each neighbour, whichever side dialled.
//!
//! This only moves packets between the streams and the rules in `postroad_core::cluster`.
//!
//! The first two-way stream is for control: hellos, answers and pings. It never waits behind the
//! directory, which has the second, nor behind messages, which have a one-way stream for each
//! urgency. A message's *urgency* is its priority plus its queue's base priority, kept within 0 to
//! 7. Further two-way streams are tunnels.

mod components;
mod connection;
mod control;
mod dial;
mod handle;
mod linker;
mod outlet;
mod starts;
mod traffic;
mod transfers;

pub(crate) use self::{
    components::Components,
    connection::accept,
    dial::{dial, dial_websocket},
    handle::{Link, Links, Stage},
    linker::Linker,
    starts::exchange_starts,
};
