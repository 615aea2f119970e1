//! The rules, run on an in-memory cluster: as scenarios, and as a simulation with faults.

mod clock;
pub(crate) mod rig;
pub(crate) mod rules;
mod simulation;
