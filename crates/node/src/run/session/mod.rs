//! One client's conversation with the computer, over any byte stream.
//!
//! The rules are core's `session`. One half reads requests and passes them on in batches; the other
//! writes the replies as they come back from the writer thread and the queues.

mod applicant;
mod audit_calls;
mod authority_calls;
mod budgets;
mod calls;
mod certificate_calls;
mod cluster_calls;
mod computer_calls;
mod conversation;
mod greeting;
mod holder_duties;
mod machine;
mod plugin_calls;
mod queue_calls;
mod replies;
mod requests;
mod setup_calls;
mod setup_duties;
mod trace_calls;
mod user_calls;

pub(super) use self::{
    applicant::Applicants,
    audit_calls::AuditCalls,
    calls::Calls,
    certificate_calls::CertificateCalls,
    cluster_calls::ClusterCalls,
    computer_calls::ComputerCalls,
    conversation::Conversations,
    greeting::{Sessions, serve, sign_in},
    holder_duties::do_holders_duties,
    plugin_calls::PluginCalls,
    queue_calls::QueueCalls,
    replies::ReplyHandles,
    requests::RequestHandles,
    setup_duties::follow_setup,
    trace_calls::TraceCalls,
    user_calls::UserCalls,
};
