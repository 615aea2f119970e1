//! The rules of a computer's replicas. Electing a leader and agreeing on a log are Raft's.

mod net_effect;
mod position;
mod retention;
mod voters;

pub use self::{
    net_effect::net_effect,
    position::Position,
    retention::Retention,
    voters::{MOST_REPLICAS, MOST_VOTERS, Seat, has_majority, next_voters, successor},
};
