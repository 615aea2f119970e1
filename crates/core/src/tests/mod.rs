//! The rules, run on an in-memory cluster: as scenarios, and as a simulation with faults.

mod clock;
mod rig;
mod rules;
mod simulation;
