//! A process's replica, if it has one, and changing between that and a lone computer.

mod calls;
mod log;
mod metrics;
mod switch;

pub(crate) use self::{
    log::ComputerLog,
    switch::{Presence, Replication},
};
