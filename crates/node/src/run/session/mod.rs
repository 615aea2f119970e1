//! One client's conversation with the computer, over any byte stream.
//!
//! One half reads requests and passes them on in batches; the other writes the replies as they
//! come back from the writer thread and the queues.

mod budgets;
mod calls;
mod cluster_calls;
mod computer_calls;
mod conversation;
mod greeting;
mod plugin_calls;
mod queue_calls;
mod readers;
mod replies;
mod requests;
mod state;
mod trace_calls;
mod user_calls;

pub(super) use self::{
    calls::Calls,
    cluster_calls::ClusterCalls,
    computer_calls::ComputerCalls,
    greeting::{Entrance, serve, sign_in},
    plugin_calls::PluginCalls,
    queue_calls::QueueCalls,
    state::Sessions,
    trace_calls::TraceCalls,
    user_calls::UserCalls,
};
