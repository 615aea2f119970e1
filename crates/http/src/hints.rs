//! Shows the hints of an error as the routes and fields of this API.

use postroad_model::Hint;
use schemars::JsonSchema;
use serde::Serialize;

/// A way out of a problem, for programs.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ProblemHint {
    #[serde(flatten)]
    hint: Hint,
    /// The route that does it, such as `PUT /v1/queues/{queue}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<&'static str>,
    /// The parameter or field to set: in `route` or, without one, in the request that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'static str>,
}

impl From<&Hint> for ProblemHint {
    fn from(hint: &Hint) -> Self {
        let field = match hint {
            Hint::SendTransactional => Some("transactional"),
            Hint::SendAuthenticated => Some("authenticated"),
            Hint::SendEncrypted | Hint::SendUnencrypted => Some("encrypted"),
            Hint::AskAnotherComputer => Some("computer"),
            Hint::InviteReplacement | Hint::InviteNewMember => Some("replace"),
            Hint::SetComputerQuota => Some("quota"),
            Hint::SetReportQueue => Some("report_queue"),
            _ => None,
        };
        Self { hint: hint.clone(), route: route(hint), field }
    }
}

/// There is none for what the API cannot do, such as adding a user.
fn route(hint: &Hint) -> Option<&'static str> {
    Some(match hint {
        Hint::Peek => "GET /v1/queues/{queue}/messages",
        Hint::ReceiveAll => "POST /v1/queues/{queue}/receive",
        Hint::Requeue => "POST /v1/queues/{queue}/requeue",

        Hint::CreateQueue => "PUT /v1/queues/{queue}",
        Hint::SetQueue => "PATCH /v1/queues/{queue}",
        Hint::GrantOnQueue | Hint::RevokeOnQueue => "POST /v1/queues/{queue}/permissions",
        Hint::CreateTopic => "PUT /v1/topics/{topic}",
        Hint::ShowTopic => "GET /v1/topics/{topic}",
        Hint::DeleteTopic => "DELETE /v1/topics/{topic}",
        Hint::SubscribeQueue => "PUT /v1/topics/{topic}/subscribers/{subscriber}",
        Hint::ListOutgoing => "GET /v1/outgoing",
        Hint::ResumeOutgoing => "POST /v1/outgoing/{destination}/resume",
        Hint::RedirectOutgoing => "POST /v1/outgoing/{destination}/redirect",

        Hint::ListComputers => "GET /v1/computers",
        Hint::Ping { .. } => "GET /v1/computers/{computer}/ping",
        Hint::SetComputerQuota | Hint::SetReportQueue => "PATCH /v1/computers/{computer}",
        Hint::GrantOnComputer | Hint::RevokeOnComputer => {
            "POST /v1/computers/{computer}/permissions"
        }
        Hint::InviteComputer => "POST /v1/invites",
        Hint::ListReplicas => "GET /v1/replicas",

        Hint::ListUsers => "GET /v1/users",
        Hint::ResumeUser { .. } => "POST /v1/users/{user}/resume",
        _ => return None,
    })
}
