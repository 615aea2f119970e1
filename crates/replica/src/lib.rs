//! Internal to Postroad: keeping a computer's store on several machines.
//!
//! The leader's ledger decides each commit, Raft puts it in the logs of a majority, and every
//! replica then writes it to its store. Followers decide nothing. The engine is openraft, whose
//! types stay in this crate and out of the bytes on disk and on the wire.
//!
//! From the bottom up:
//!
//! - `roster`, `record` and `engine` are the members, the entries, and openraft's view of both.
//!   `lineage` tells logs apart where terms cannot.
//! - `log` and `machine` are the engine's two stores, and `files` their place in a data directory.
//! - `wire`, `handshake` and `peers` connect the replicas, and `network` lends that to the engine.
//! - `group` holds what the tasks share. `contact` dials the others and `serve` answers them.
//!   `observer` publishes who leads, `steward` and `admission` change the members, and `keeper`
//!   bounds the log.
//! - `proposer` is the leader's commit log, and `relay` gets callers to the leader.
//! - [`Replica`] starts and stops all that.

mod admission;
mod contact;
mod credential;
mod damage;
mod engine;
mod files;
mod group;
mod handshake;
mod join;
mod keeper;
mod lineage;
mod log;
mod machine;
mod network;
mod observer;
mod peers;
mod planted;
mod proposer;
mod record;
mod relay;
mod replica;
mod report;
mod roster;
mod serve;
mod settings;
mod shared_store;
mod snapshot;
mod standing;
mod state;
mod steward;
#[cfg(test)]
mod tests;
mod wire;

pub use crate::{
    credential::Invitation,
    damage::{for_replica, is_damage},
    files::{Files, Found, abandon, is_own_file, is_replica},
    join::{Admission, join},
    proposer::ReplicatedLog,
    relay::{Relayed, RelayedStream},
    replica::Replica,
    report::Report,
    settings::{Settings, Site},
    shared_store::SharedStore,
    standing::Standing,
    state::{forget_group, is_in_group},
};
