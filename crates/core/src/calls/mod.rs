//! The rules of the calls that the ledger does not decide: who may make each, and what they see.
//!
//! A [`Query`] is answered here, from a view. A [`Task`] is checked here, and the running computer
//! then carries out its plan. The calls that go straight to the ledger are in its `management`.

mod authority;
mod find;
mod plugin_states;
mod queries;
mod setup;
mod tasks;
mod topics;

pub use self::plugin_states::{listed_plugin_states, shown_plugin_state};
pub use self::{
    authority::Dismissal,
    find::{Search, paused},
    queries::{Query, answer},
    tasks::{QueuePlan, RedirectPlan, Task, listed_computers, listed_outgoing},
    topics::TopicPlan,
};
