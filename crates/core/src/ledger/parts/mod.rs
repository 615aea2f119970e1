//! The ledger's state, in parts. Each keeps its fields to itself and asserts its own invariants.
//!
//! A broken invariant panics, which stops the computer before the open batch is written. Input is
//! checked before it reaches a part, so only a bug or a damaged store can break one.

pub(super) mod batch;
pub(super) mod bodies;
pub(super) mod catalog;
pub(super) mod confirmations;
pub(super) mod deferrals;
pub(super) mod duplicate_filter;
pub(super) mod following;
pub(super) mod full_lanes;
pub(super) mod idempotency;
pub(super) mod ids;
pub(super) mod lanes;
pub(super) mod notices;
pub(super) mod outboxes;
pub(super) mod partials;
pub(super) mod plugin_states;
pub(super) mod quotas;
pub(super) mod schedules;
mod source_runs;
pub(super) mod trail;
